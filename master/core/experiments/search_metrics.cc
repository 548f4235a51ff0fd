#include "master/core/experiments/search_metrics.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <set>

#include "common/base/text.h"

namespace drover::core {
namespace {

constexpr int kMaxNamesShown = 12;

// Returns the entry's first metric names, sorted and with their group, such as: validation "loss".
std::vector<std::string> NamesIn(const v1::ReportEntry& entry) {
  std::vector<std::string> names;
  for (const auto& [group, values] :
       {std::pair("validation ", &entry.validation()), {"training ", &entry.training()}}) {
    std::set<std::string> sorted;
    for (const auto& value : *values) sorted.insert(group + Quote(value.first));
    names.insert(names.end(), sorted.begin(), sorted.end());
  }
  if (names.size() > kMaxNamesShown) names.resize(kMaxNamesShown);
  return names;
}

std::optional<double> ReportedTime(const v1::SearcherSpec& spec, const v1::ReportEntry& entry) {
  for (const auto* values : {&entry.validation(), &entry.training()}) {
    if (values->contains(spec.time_metric())) return values->at(spec.time_metric());
  }
  return std::nullopt;
}

}  // namespace

bool RecordReportedMetrics(const v1::SearcherSpec& spec, const v1::ReportEntry& entry,
                           v1::Experiment& record) {
  const bool has_metric = entry.validation().contains(spec.metric());
  bool changed = false;
  if (has_metric && !record.time_metric_seen() && ReportedTime(spec, entry)) {
    record.set_time_metric_seen(true);
    changed = true;
  }
  if (record.metric_seen()) return changed;
  if (has_metric) {
    record.set_metric_seen(true);
    record.clear_reported_instead();
    return true;
  }
  for (const std::string& name : NamesIn(entry)) {
    // Training metrics have a lower limit, so that they cannot crowd out the validation metrics.
    const int max_names = name.starts_with("validation") ? 2 * kMaxNamesShown : kMaxNamesShown;
    if (record.reported_instead_size() >= max_names ||
        absl::c_linear_search(record.reported_instead(), name))
      continue;
    record.add_reported_instead(name);
    changed = true;
  }
  return changed;
}

std::optional<double> TimeOf(const v1::SearcherSpec& spec, const v1::Trial& trial,
                             const v1::ReportEntry& entry, bool may_guess) {
  if (const std::optional<double> time = ReportedTime(spec, entry)) return time;
  static const RE2 kCountsSteps(
      R"((?i)((global|train(ing)?|total|num)_)?(steps?|batch(es)?|iter(ation)?s?|updates?)(_completed)?)");
  // A step that rises by at most one from validation to validation only counts validations, and no
  // time metric grows more slowly than that.
  const auto step = static_cast<double>(entry.step());
  if (may_guess || step <= trial.time() + 1 || RE2::FullMatch(spec.time_metric(), kCountsSteps))
    return step;
  return std::nullopt;
}

double CountValidation(int64_t attempt, int64_t step, v1::Trial& trial) {
  if (trial.counted_attempt() != 0 && trial.counted_attempt() != attempt &&
      step <= trial.counted_step())
    return trial.time();
  trial.set_counted_attempt(attempt);
  trial.set_counted_step(step);
  return trial.time() + 1;
}

std::string DescribeMissingMetric(const v1::Experiment& record, bool from_output) {
  if (from_output)
    return absl::StrCat("searcher.metric: no trial has printed or logged ", Quote(record.metric()),
                        record.reported_instead().empty()
                            ? ""
                            : ", but only " + absl::StrJoin(record.reported_instead(), ", "),
                        "; print it as ", record.metric(), "=0.31, or give a --metric-pattern");
  return absl::StrCat("searcher.metric: no trial has reported the validation metric ",
                      Quote(record.metric()),
                      record.reported_instead().empty()
                          ? ", or any other, in DROVER_REPORT"
                          : "; they reported " + absl::StrJoin(record.reported_instead(), ", "));
}

std::string DescribeMissingTime(const v1::SearcherSpec& spec, const v1::ReportEntry& entry) {
  return absl::StrCat("searcher.time_metric: trials do not report ", Quote(spec.time_metric()),
                      " with their validations, but only step ", entry.step(), " and ",
                      absl::StrJoin(NamesIn(entry), ", "),
                      "; report it there, or set time_metric to step and give max_time in steps");
}

}  // namespace drover::core
