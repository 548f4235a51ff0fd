#pragma once

#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include <ostream>
#include <string>

#include "drover/v1/operations.pb.h"

namespace drover {

// Records the findings of a check-up for one place, such as the master or a node.
class Checklist {
 public:
  Checklist(std::string where, v1::Findings& findings)
      : where_(std::move(where)), findings_(findings) {}

  void Pass(const char* subject, absl::string_view text) { Add(v1::VERDICT_OK, subject, text, ""); }
  void Warn(const char* subject, absl::string_view text, absl::string_view remedy) {
    Add(v1::VERDICT_WARNING, subject, text, remedy);
  }
  void Fail(const char* subject, absl::string_view text, absl::string_view remedy) {
    Add(v1::VERDICT_PROBLEM, subject, text, remedy);
  }

  // Records whether a clock agrees with the master's. `ahead` is how far it is ahead of the
  // master's.
  void CheckClock(absl::string_view whose, absl::Duration ahead);
  // Judges a certificate in PEM by the time that it has left.
  void CheckCertificate(absl::string_view name, const std::string& pem, absl::string_view remedy);

 private:
  void Add(v1::Verdict verdict, const char* subject, absl::string_view text,
           absl::string_view remedy);

  std::string where_;
  v1::Findings& findings_;
};

// Returns the exit code for the findings: 1 if any is a problem, and otherwise 0.
int ExitCodeFor(const v1::Findings& findings);
// Prints one line for each finding, and returns ExitCodeFor(findings).
int PrintFindings(const v1::Findings& findings, std::ostream& out);

}  // namespace drover
