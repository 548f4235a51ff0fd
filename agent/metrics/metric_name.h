#pragma once

#include <absl/strings/string_view.h>

#include <set>
#include <string>

namespace drover::agent {

// A metric's name as its words, so that val_loss, eval/loss, Loss/valid and "Validation Loss" are
// all the same metric.
struct MetricName {
  enum class Split { kNone, kTraining, kValidation, kTest };

  explicit MetricName(absl::string_view text);
  bool is_held_out() const { return split == Split::kValidation || split == Split::kTest; }
  bool operator==(const MetricName&) const = default;

  // In lower case, without the one that gave `split`. "epoch" is left out unless it is the only
  // one.
  std::set<std::string> words;
  Split split = Split::kNone;
};

}  // namespace drover::agent
