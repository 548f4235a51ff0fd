#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace drover::importer {

// What an import has brought, and what it has changed or left behind.
class Report {
 public:
  // Each is a problem and its subject.
  using Findings = std::vector<std::pair<std::string, std::string>>;

  // `earlier` are the findings of runs that were interrupted.
  explicit Report(const Findings& earlier);

  // Subjects with the same problem are listed together, so its text should not name them.
  void Add(const std::string& subject, const std::string& problem);
  // Returns the findings that were added since the last call.
  Findings TakeNew() { return std::exchange(new_, {}); }

  // `noun` is singular.
  void Count(const std::string& noun, int64_t more = 1);
  void ExpectTrials(int64_t trials) { expected_trials_ = trials; }
  // Logs the counts, unless that was done in the last few seconds.
  void ShowProgress();

  // With `all_subjects`, no list is cut short.
  void Print(bool dry_run, bool all_subjects, std::ostream& out) const;

 private:
  int64_t CountOf(const std::string& noun) const;

  // Shorter names first, which puts numbers in order.
  using Subjects = std::set<std::pair<size_t, std::string>>;
  std::map<std::string, Subjects> findings_;
  Findings new_;
  // In the order of their first mention.
  std::vector<std::pair<std::string, int64_t>> counts_;
  int64_t expected_trials_ = 0;
  absl::Time progress_time_ = absl::InfinitePast();
};

}  // namespace drover::importer
