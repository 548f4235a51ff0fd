#include "master/core/experiments/experiments.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/core/experiments/lineage.h"
#include "master/core/experiments/search_metrics.h"
#include "master/core/jobs/dependencies.h"
#include "master/core/jobs/jobs.h"
#include "master/searcher/space.h"

namespace drover::core {
namespace {

// A trial at `max_time` is usually about to save its last checkpoint and exit. An immediate SIGTERM
// could lose that checkpoint, so the trial first gets this long to finish.
constexpr absl::Duration kTimeToFinish = absl::Seconds(10);

void CreateTrials(State& state, LiveExperiment& experiment) {
  // At the limit on live jobs, an experiment goes on with one trial at a time.
  while (experiment.trials.empty() || state.jobs.size() < limits::kLiveJobs) {
    if (experiment.searcher.gains_by_waiting() && !experiment.trials.empty()) {
      const v1::Job& newest = *state.jobs.at(*experiment.trials.rbegin()).record;
      if (newest.phase() == v1::PHASE_QUEUED && !newest.has_start_time()) return;
    }
    std::optional<v1::Trial> trial = experiment.searcher.Next();
    if (!trial) return;
    CreateTrial(state, experiment, *std::move(trial));
  }
}

void UpdateBestValue(State& state, LiveJob& job, int64_t step, double value) {
  const v1::SearcherSpec& spec = job.experiment->spec->searcher();
  const auto improves_on = [&](const auto& best) {
    return !std::isnan(value) &&
           (!best.has_best_value() ||
            searcher::Loss(spec, value) < searcher::Loss(spec, best.best_value()));
  };
  if (v1::Trial& trial = *job.record->mutable_trial(); improves_on(trial)) {
    trial.set_best_value(value);
    trial.set_best_step(step);
  }
  if (v1::Experiment& record = *job.experiment->record; improves_on(record)) {
    record.set_best_value(value);
    record.set_best_job_id(job.record->id());
    state.Touch(*job.experiment);
  }
}

// Fails the experiment and cancels its trials, whose results could not be used.
void FailSearch(State& state, LiveExperiment& experiment, const std::string& reason) {
  Advance(state, experiment, Trigger::kFail, reason);
  experiment.record->clear_best_value();
  experiment.record->clear_best_job_id();
  for (const JobId id : experiment.trials)
    Advance(state, state.jobs.at(id), Trigger::kCancel, "its experiment failed");
}

// Handles a validation without the time metric. A trial's first is tolerated, since it may be a
// sanity check before training. A second fails the search, unless some trial has reported the time
// metric.
void HandleUntimedValidation(State& state, LiveJob& job, const v1::ReportEntry& entry) {
  v1::Trial& trial = *job.record->mutable_trial();
  trial.set_untimed_validations(trial.untimed_validations() + 1);
  state.Touch(job);
  LiveExperiment& experiment = *job.experiment;
  if (trial.untimed_validations() > 1 && !experiment.record->time_metric_seen() &&
      !IsEnding(experiment.record->phase()))
    FailSearch(state, experiment, DescribeMissingTime(experiment.spec->searcher(), entry));
}

// Fails the search if trials complete and none has reported the metric. One such trial may just
// have rejected its hyperparameters, so it takes two, unless all trials have finished.
void FailIfMetricMissing(State& state, LiveExperiment& experiment, bool all_trials_finished) {
  const v1::Experiment& record = *experiment.record;
  if (record.metric_seen() || record.has_best_value() || record.searcher() == "single" ||
      experiment.spec->trial().unmanaged() || IsEnding(record.phase()) ||
      record.trials_completed() < (all_trials_finished ? 1 : 2))
    return;
  // A grid search whose trials report no metric at all is allowed, as a way to run a batch of
  // scripts.
  const bool from_output = experiment.spec->trial().metric_collection().from_output();
  if (from_output || !record.reported_instead().empty() || record.searcher() != "grid")
    FailSearch(state, experiment, DescribeMissingMetric(record, from_output));
}

// Sets the outcome once all trials have finished. The search succeeds if any trial did.
void DecideOutcome(State& state, LiveExperiment& experiment) {
  const v1::Experiment& record = *experiment.record;
  if (record.trials_completed() > 0) {
    Advance(state, experiment, Trigger::kComplete,
            record.trials_failed() > 0 ? Count(record.trials_failed(), "trial") + " failed" : "");
  } else if (record.trials_failed() > 0) {
    Advance(state, experiment, Trigger::kFail, "no trial completed; " + record.reason());
  } else {
    Advance(state, experiment, Trigger::kCancel, "every trial was canceled");
  }
}

bool IsDrained(const State& state, const LiveExperiment& experiment) {
  const v1::Phase phase = experiment.record->phase();
  if (phase != v1::PHASE_PAUSING) return phase == v1::PHASE_RESTARTING || experiment.trials.empty();
  return std::ranges::all_of(experiment.trials, [&](JobId id) {
    return state.jobs.at(id).record->phase() == v1::PHASE_PAUSED;
  });
}

}  // namespace

LiveExperiment& CreateExperiment(State& state, v1::ExperimentSpec spec, const std::string& owner,
                                 const References& waits_for) {
  v1::Experiment record;
  record.set_id(state.experiments.NewId());
  record.set_name(spec.trial().name());
  record.set_owner(owner);
  record.set_workspace(spec.trial().workspace());
  record.set_project(spec.project());
  record.set_pool(spec.trial().pool());
  record.set_queue(spec.trial().queue());
  record.set_position(static_cast<double>(state.jobs.last_id()) + 0.5);
  *record.mutable_waits_for() = waits_for;
  record.set_phase(v1::PHASE_QUEUED);
  record.set_priority(spec.trial().priority());
  record.set_weight(spec.trial().weight());
  record.set_searcher(spec.searcher().name());
  record.set_metric(spec.searcher().metric());
  *record.mutable_create_time() = ToProto(state.now);
  LiveExperiment& experiment = AdoptExperiment(
      state, std::move(record), std::make_shared<const v1::ExperimentSpec>(std::move(spec)));
  if (!experiment.spec->trial().unmanaged())
    experiment.record->set_trials_planned(experiment.searcher.planned());
  state.effects.changes.experiment_specs[experiment.id()] = experiment.spec;
  if (experiment.spec->start_paused())
    Advance(state, experiment, Trigger::kPause, "it was submitted paused");
  state.Touch(experiment);
  return experiment;
}

LiveJob& CreateTrial(State& state, LiveExperiment& experiment, v1::Trial trial) {
  v1::Experiment& record = *experiment.record;
  trial.set_experiment_id(record.id());
  LiveJob& job = CreateJob(state, *experiment.trial_spec,
                           {record.owner(), record.pool(), record.queue()}, &experiment, {});
  job.record->set_seed(searcher::Mix(~experiment.spec->seed(), trial.number()) >> 33);
  *job.record->mutable_trial() = std::move(trial);
  InheritFromParent(experiment, *job.record);
  record.set_trials_created(record.trials_created() + 1);
  state.Touch(experiment);
  return job;
}

void GiveUp(State& state, LiveJob& job, const std::string& reason) {
  if (IsEnding(job.record->phase())) return;
  if (job.experiment != nullptr && job.experiment->searcher.CanReplace(job.record->trial()))
    job.record->mutable_trial()->set_replaced(true);
  Advance(state, job, Trigger::kCancel, reason);
}

LiveExperiment& AdoptExperiment(State& state, v1::Experiment record,
                                std::shared_ptr<const v1::ExperimentSpec> spec) {
  LiveExperiment& experiment = state.experiments.Add(std::move(record), std::move(spec));
  AddDependencies(state, experiment.id(), experiment.record->waits_for());
  return experiment;
}

void Advance(State& state, LiveExperiment& experiment, Trigger trigger, const std::string& reason) {
  v1::Experiment& record = *experiment.record;
  if (const v1::Phase next = Next(record.phase(), trigger); next != record.phase()) {
    record.set_phase(next);
    record.set_reason(reason);
    state.Touch(experiment);
  }
  if (trigger == Trigger::kPause || trigger == Trigger::kResume || trigger == Trigger::kCancel) {
    for (const JobId id : experiment.trials) Advance(state, state.jobs.at(id), trigger, reason);
  }
}

void ObserveTrial(State& state, LiveJob& job, int64_t attempt, const v1::ReportEntry& entry) {
  const v1::SearcherSpec& spec = job.experiment->spec->searcher();
  const auto& values = entry.validation();
  // A failed search must not get a best trial.
  if (job.experiment->record->phase() == v1::PHASE_FAILING) return;
  if (RecordReportedMetrics(spec, entry, *job.experiment->record)) state.Touch(*job.experiment);
  v1::Trial& trial = *job.record->mutable_trial();
  const bool stops_early = job.experiment->searcher.stops_early() && !job.spec().unmanaged();
  const auto metric = values.find(spec.metric());
  const bool counts_validations = stops_early && spec.time_metric().empty();
  std::optional<double> time;
  if (counts_validations && metric != values.end())
    time = CountValidation(attempt, entry.step(), trial);
  if (!counts_validations && !values.empty())
    time = TimeOf(spec, trial, entry, /*may_guess=*/!stops_early);
  if (metric == values.end()) {
    // A trial that reaches `max_time` must be ended here, since without the metric the searcher
    // never sees it.
    if (stops_early && spec.max_time() > 0 && time >= spec.max_time() &&
        !job.experiment->record->metric_seen() && !job.record->has_complete_by()) {
      *job.record->mutable_complete_by() = ToProto(state.now + kTimeToFinish);
      state.Touch(job);
    }
    return;
  }
  UpdateBestValue(state, job, entry.step(), metric->second);
  trial.set_last_value(metric->second);
  if (!time) return HandleUntimedValidation(state, job, entry);
  trial.set_time(*time);
  state.Touch(job);
  if (IsEnding(job.record->phase()) || job.spec().unmanaged()) return;
  switch (job.experiment->searcher.Observe(trial, *time, metric->second)) {
    case searcher::Verdict::kContinue:
      break;
    case searcher::Verdict::kStopEarly:
      // A script that saves its model only at its end must get there if it holds the best value.
      if (spec.min_time() > 0 && job.experiment->record->best_job_id() == job.record->id() &&
          !std::isnan(metric->second))
        break;
      trial.set_stopped_early(true);
      Advance(state, job, Trigger::kComplete,
              absl::StrCat("stopped early at rung ", trial.rung_values_size()));
      break;
    case searcher::Verdict::kFullTime:
      // A trial that validates again after `max_time` is not about to exit, so it is completed at
      // once.
      *job.record->mutable_complete_by() =
          ToProto(job.record->has_complete_by() ? state.now : state.now + kTimeToFinish);
      break;
  }
}

void CountTrialOutcome(v1::Experiment& record, const v1::Job& trial, int change) {
  const v1::Phase phase = trial.phase();
  if (phase == v1::PHASE_COMPLETED) record.set_trials_completed(record.trials_completed() + change);
  if (phase == v1::PHASE_CANCELED) record.set_trials_canceled(record.trials_canceled() + change);
  if (phase == v1::PHASE_FAILED) record.set_trials_failed(record.trials_failed() + change);
  if (trial.trial().stopped_early())
    record.set_trials_stopped_early(record.trials_stopped_early() + change);
}

void TrialFinished(State& state, LiveJob& job) {
  LiveExperiment& experiment = *job.experiment;
  v1::Experiment& record = *experiment.record;
  const v1::Phase phase = job.record->phase();
  experiment.searcher.Close(*job.record->mutable_trial(), phase == v1::PHASE_FAILED);
  experiment.trials.erase(job.id());
  RememberParent(experiment, *job.record);
  CountTrialOutcome(record, *job.record, 1);
  if (job.record->trial().replaced()) record.set_trials_planned(record.trials_planned() + 1);
  if (phase == v1::PHASE_FAILED && !IsEnding(record.phase()))
    record.set_reason(
        absl::StrCat(Reference(job.id()).ToString(), " failed: ", job.record->reason()));
  state.Touch(experiment);
}

void Reconcile(State& state, LiveExperiment& experiment) {
  const ExperimentId id = experiment.id();
  v1::Experiment& record = *experiment.record;
  const bool all_trials_finished = experiment.trials.empty() && record.trials_created() > 0 &&
                                   record.trials_created() == record.trials_planned();
  FailIfMetricMissing(state, experiment, all_trials_finished);
  if (all_trials_finished) DecideOutcome(state, experiment);
  if (IsDraining(record.phase()) && IsDrained(state, experiment)) {
    Advance(state, experiment, Trigger::kDrained, record.reason());
  }
  if (IsActive(record.phase()) && record.waits_for().empty() &&
      !experiment.spec->trial().unmanaged())
    CreateTrials(state, experiment);
  state.experiments.MarkSettled(id);
  if (!IsFinished(record.phase())) return;

  *record.mutable_end_time() = ToProto(state.now);
  EndDependencies(state, id, record.phase(), record.waits_for());
  state.experiments.Remove(experiment);
}

}  // namespace drover::core
