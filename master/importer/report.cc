#include "master/importer/report.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::importer {
namespace {

constexpr absl::Duration kProgressInterval = absl::Seconds(5);
constexpr size_t kSubjectsShown = 10;

}  // namespace

Report::Report(const Findings& earlier) {
  for (const auto& [problem, subject] : earlier) Add(subject, problem);
  new_.clear();
}

void Report::Add(const std::string& subject, const std::string& problem) {
  if (findings_[problem].emplace(subject.size(), subject).second)
    new_.emplace_back(problem, subject);
}

void Report::Count(const std::string& noun, int64_t more) {
  const auto known = std::ranges::find(counts_, noun, &std::pair<std::string, int64_t>::first);
  (known == counts_.end() ? counts_.emplace_back(noun, 0) : *known).second += more;
}

int64_t Report::CountOf(const std::string& noun) const {
  const auto known = std::ranges::find(counts_, noun, &std::pair<std::string, int64_t>::first);
  return known == counts_.end() ? 0 : known->second;
}

void Report::ShowProgress() {
  if (SteadyNow() - progress_time_ < kProgressInterval) return;
  progress_time_ = SteadyNow();
  spdlog::info("{} of {} trials, {} metric values, {} log lines", CountOf("trial"),
               expected_trials_, CountOf("metric value"), CountOf("log line"));
}

void Report::Print(bool dry_run, bool all_subjects, std::ostream& out) const {
  out << (dry_run ? "This was a dry run. An import would bring:\n" : "Imported:\n");
  bool any = false;
  for (const auto& [noun, count] : counts_) {
    if (count > 0) out << "  " << drover::Count(count, noun) << '\n';
    any = any || count > 0;
  }
  if (!any) out << "  nothing new\n";
  if (!findings_.empty()) out << "\nChanged or left behind:\n";
  for (const auto& [problem, subjects] : findings_) {
    size_t shown = 0;
    for (const auto& subject : subjects) {
      if (shown == kSubjectsShown && !all_subjects) break;
      out << (shown++ == 0 ? "  " : ", ") << subject.second;
    }
    if (shown < subjects.size())
      out << " and " << subjects.size() - shown << " more, which --log-level debug lists";
    out << ": " << problem << '\n';
  }
}

}  // namespace drover::importer
