#pragma once

#include <optional>
#include <string>

#include "drover/v1/experiment.pb.h"

// Checks whether trials report the metrics that their searcher needs, and words the errors if they
// do not.
namespace drover::core {

// Records in `record` whether the entry has the searcher's metrics and, until the main one is seen,
// which other names it has. Returns whether `record` has changed.
bool RecordReportedMetrics(const v1::SearcherSpec& spec, const v1::ReportEntry& entry,
                           v1::Experiment& record);

// Returns how long the trial has trained at this validation: the value of the time metric. If the
// entry lacks it, returns the step, provided that `may_guess` is set or the step cannot overstate
// the time. Otherwise returns nothing.
std::optional<double> TimeOf(const v1::SearcherSpec& spec, const v1::Trial& trial,
                             const v1::ReportEntry& entry, bool may_guess);

std::string DescribeMissingMetric(const v1::Experiment& record, bool from_output);
std::string DescribeMissingTime(const v1::SearcherSpec& spec, const v1::ReportEntry& entry);

// Returns the trial's time, as the number of its validations with this one. An attempt's
// validations do not count until it has passed the step of the last that did: it may have started
// over, or be one of several tasks.
double CountValidation(int64_t attempt, int64_t step, v1::Trial& trial);

}  // namespace drover::core
