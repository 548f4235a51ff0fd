#pragma once

#include <re2/re2.h>

#include <optional>
#include <string>

#include "agent/metrics/metric_name.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// Finds a search's metric in the lines that a script prints. docs/guides/sweeps.md has the forms.
class OutputParser {
 public:
  explicit OutputParser(const v1::MetricCollection& collection);

  // Returns the line's numbers. They include the metric, as a validation value, only if the line
  // gives a new value of it. `redrawn` means that the line ends in a carriage return.
  v1::ReportEntry Parse(std::string line, bool redrawn, v1::OutputState& state) const;

 private:
  // Adds the line's named numbers to `entry`, and returns the metric's if it is among them.
  std::optional<double> ParseNamedNumbers(const std::string& line, v1::ReportEntry& entry) const;
  std::optional<double> ParseByPattern(const std::string& line,
                                       std::optional<double>& counter) const;

  const std::string metric_;
  const MetricName metric_name_;
  const std::string time_metric_;
  std::optional<RE2> pattern_;
};

}  // namespace drover::agent
