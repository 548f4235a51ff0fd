#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace drover {

// Where a value was written. A variable or a flag has a source and no line.
struct Position {
  std::shared_ptr<const std::string> source;
  int line = 0;
  int column = 0;
};

// Collects the errors and warnings about some input, each as "file:line:column: key: message".
class Diagnostics {
 public:
  void Error(const Position& at, absl::string_view key, absl::string_view message);
  void Warn(const Position& at, absl::string_view key, absl::string_view message);

  // Counts every error, also those beyond the limit on how many are kept.
  size_t error_count() const { return error_count_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  // OK, or INVALID_ARGUMENT with one error on each line.
  absl::Status status() const;

 private:
  size_t error_count_ = 0;
  std::vector<std::pair<int, std::string>> errors_;
  std::vector<std::string> warnings_;
  std::map<std::string, size_t> warning_counts_;
};

}  // namespace drover
