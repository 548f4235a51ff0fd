#include "common/model/findings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/base/time.h"
#include "common/net/pki.h"

namespace drover {

void Checklist::Add(v1::Verdict verdict, const char* subject, absl::string_view text,
                    absl::string_view remedy) {
  v1::Finding& finding = *findings_.add_findings();
  finding.set_where(where_);
  finding.set_subject(subject);
  finding.set_verdict(verdict);
  finding.set_text(ToText(text));
  finding.set_remedy(ToText(remedy));
}

void Checklist::CheckClock(absl::string_view whose, absl::Duration ahead) {
  if (absl::AbsDuration(ahead) < absl::Seconds(3))
    return Pass("clock", absl::StrCat(whose, " agrees"));
  Fail("clock",
       absl::StrCat(whose, " is ", RoughDuration(absl::AbsDuration(ahead)),
                    ahead > absl::ZeroDuration() ? " ahead of" : " behind", " the master's"),
       "run an NTP client on both machines, as with timedatectl set-ntp true");
}

void Checklist::CheckCertificate(absl::string_view name, const std::string& pem,
                                 absl::string_view remedy) {
  constexpr char kSubject[] = "certificates";
  const absl::StatusOr<pki::Certificate> certificate = pki::Parse(pem);
  if (!certificate.ok())
    return Fail(kSubject, absl::StrCat(name, ": ", certificate.status().message()), remedy);
  const std::string text = absl::StrCat(
      name, absl::FormatTime(" is valid until %Y-%m-%d", certificate->end, absl::UTCTimeZone()));
  const absl::Duration left = certificate->end - absl::Now();
  if (left < absl::ZeroDuration())
    return Fail(kSubject, absl::StrCat(name, " has expired"), remedy);
  left < std::min(absl::Hours(24 * 14), (certificate->end - certificate->start) / 4)
      ? Warn(kSubject, text, remedy)
      : Pass(kSubject, text);
}

int ExitCodeFor(const v1::Findings& findings) {
  return std::any_of(
             findings.findings().begin(), findings.findings().end(),
             [](const v1::Finding& finding) { return finding.verdict() == v1::VERDICT_PROBLEM; })
             ? 1
             : 0;
}

int PrintFindings(const v1::Findings& findings, std::ostream& out) {
  for (const v1::Finding& finding : findings.findings()) {
    std::string line = absl::StrFormat("%-8s %s: %s: %s",
                                       finding.verdict() == v1::VERDICT_OK        ? "ok"
                                       : finding.verdict() == v1::VERDICT_WARNING ? "warning"
                                                                                  : "PROBLEM",
                                       finding.where(), finding.subject(), finding.text());
    if (!finding.remedy().empty()) absl::StrAppend(&line, ". To fix it, ", finding.remedy(), ".");
    std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
    out << line << '\n';
  }
  return ExitCodeFor(findings);
}

}  // namespace drover
