#include "master/importer/metrics.h"

#include <cmath>

#include "common/base/limits.h"
#include "master/searcher/searcher.h"

namespace drover::importer {
namespace {

constexpr int64_t kValuesPerWrite = 50'000;

// An archived row is from work that a restart has undone. Determined does not show it either.
constexpr char kMetrics[] = R"(
  SELECT trial_id, total_batches, partition_type, metric_group,
    (date_part('epoch', end_time) * 1e6)::bigint,
    (metrics -> CASE partition_type WHEN 'VALIDATION' THEN 'validation_metrics' ELSE 'avg_metrics' END)::text
  FROM metrics WHERE trial_id = ANY($1::integer[]) AND NOT archived AND total_batches IS NOT NULL
    AND partition_type IN ('TRAINING', 'VALIDATION', 'GENERIC')
  ORDER BY trial_id, total_batches, trial_run_id)";

std::optional<double> NumberOf(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (value == "NaN") return NAN;
  if (value == "Infinity") return INFINITY;
  if (value == "-Infinity") return -INFINITY;
  return std::nullopt;
}

struct Sample {
  double value = 0;
  int64_t unix_micros = 0;
};
using Samples = std::map<std::string, Sample>;

// Does to the records what the core would have done on hearing of this validation.
void Observe(int64_t step, const Samples& validation, Trial& trial) {
  const v1::SearcherSpec& spec = trial.experiment->spec->searcher();
  const auto metric = validation.find(spec.metric());
  if (metric == validation.end()) return;
  const double value = metric->second.value;
  v1::Trial& record = *trial.job.mutable_trial();
  v1::Experiment& experiment = trial.experiment->record;
  const auto improves_on = [&](const auto& best) {
    return !std::isnan(value) &&
           (!best.has_best_value() ||
            searcher::Loss(spec, value) < searcher::Loss(spec, best.best_value()));
  };
  if (improves_on(record)) {
    record.set_best_value(value);
    record.set_best_step(step);
  }
  if (improves_on(experiment)) {
    experiment.set_best_value(value);
    experiment.set_best_job_id(trial.job.id());
  }
  record.set_last_value(value);
  experiment.set_metric_seen(true);

  const auto time = validation.find(spec.time_metric());
  if (time != validation.end()) experiment.set_time_metric_seen(true);
  // Before 0.38 trials reported no time, but their steps were batches.
  if (time == validation.end() && !trial.rungs.empty() && spec.time_metric() != "batches" &&
      spec.time_metric() != "step")
    return;
  record.set_time(time != validation.end() ? time->second.value : static_cast<double>(step));
  while (record.rung_values_size() < std::ssize(trial.rungs) &&
         record.time() >= static_cast<double>(trial.rungs[record.rung_values_size()]))
    record.add_rung_values(value);
}

// Gathers the rows of one step at a time, since a later run of a trial may repeat a value.
class MetricCopier {
 public:
  MetricCopier(Trials& trials, store::ImportWriter& writer, Report& report)
      : trials_(trials), writer_(writer), report_(report) {}

  absl::Status Add(const store::Row& row) {
    if (trial_ == nullptr || row.Integer(0) != trial_->job.id() || row.Integer(1) != step_) {
      EndStep();
      if (pending_.value_count() >= kValuesPerWrite) RETURN_IF_ERROR(Flush());
      trial_ = &trials_.at(row.Integer(0));
      step_ = row.Integer(1);
    }
    const Json values = Json::parse(row.Text(5), nullptr, /*allow_exceptions=*/false);
    if (!values.is_object()) return absl::OkStatus();
    Samples& samples = row.Text(2) == "VALIDATION" ? validation_ : training_;
    const std::string prefix = row.Text(2) == "GENERIC" ? "[" + row.Text(3) + "] " : "";
    for (const auto& [name, value] : values.get_ref<const Json::object_t&>()) {
      const std::optional<double> number = NumberOf(value);
      if (number && prefix.size() + name.size() <= limits::kMetricNameBytes) {
        samples[prefix + name] = {*number, row.Integer(4)};
      } else if (!value.is_null() && std::exchange(reported_, trial_) != trial_) {
        report_.Add(trial_->experiment->reference(),
                    "metrics that are not numbers, or have names over 256 bytes, are not brought");
      }
    }
    return absl::OkStatus();
  }

  absl::Status Finish() {
    EndStep();
    return Flush();
  }

 private:
  void EndStep() {
    if (trial_ == nullptr) return;
    Observe(step_, validation_, *trial_);
    Append("training", TrainingOffset(step_), training_);
    Append("validation", ValidationOffset(step_), validation_);
  }

  void Append(const std::string& kind, int64_t offset, Samples& samples) {
    store::MetricLine line = {offset, step_};
    for (const auto& [name, sample] : samples) {
      line.values.emplace_back(name, sample.value);
      line.unix_micros = std::max(line.unix_micros, sample.unix_micros);
    }
    pending_.Add(trial_->job.id(), kind, trial_->attempt.id(), std::move(line));
    samples.clear();
  }

  absl::Status Flush() {
    report_.Count("metric value", pending_.value_count());
    report_.ShowProgress();
    return writer_.WriteMetrics(std::exchange(pending_, {}));
  }

  Trials& trials_;
  store::ImportWriter& writer_;
  Report& report_;
  Trial* trial_ = nullptr;
  // The last trial that lost a value.
  Trial* reported_ = nullptr;
  int64_t step_ = 0;
  Samples training_;
  Samples validation_;
  store::MetricBatch pending_;
};

}  // namespace

absl::Status ImportMetrics(Source& source, Trials& trials, store::ImportWriter& writer,
                           Report& report) {
  MetricCopier copier(trials, writer, report);
  const std::vector<int64_t> numbers = NumbersOf(trials);
  RETURN_IF_ERROR(source.ForEachRow(kMetrics, {store::NumbersParam(numbers)},
                                    [&](const store::Row& row) { return copier.Add(row); }));
  return copier.Finish();
}

}  // namespace drover::importer
