#include "master/core/experiments/reopening.h"

#include <cmath>

#include "common/base/status.h"
#include "master/core/experiments/experiments.h"
#include "master/core/experiments/lineage.h"
#include "master/core/jobs/jobs.h"
#include "master/core/submit.h"
#include "master/searcher/methods.h"

namespace drover::core {

namespace {

// The experiment is checked as new work is, since its pool or queue may have changed or been
// removed.
absl::Status ReopenExperiment(State& state, Reopening& reopening, Warnings& warnings) {
  v1::Experiment& record = reopening.experiment;
  v1::JobSpec& trial = *reopening.spec.mutable_trial();
  // The priority and the weight were checked at submission. They are left out of this check so that
  // they cause no warning again.
  const int priority = trial.priority();
  const double weight = trial.weight();
  trial.clear_priority();
  trial.clear_weight();
  RETURN_IF_ERROR(CheckAgainstCluster(state, trial, record.owner(), warnings));
  trial.set_priority(priority);
  trial.set_weight(weight);
  record.set_phase(v1::PHASE_QUEUED);
  record.set_reason(reopening.reason);
  record.clear_end_time();
  record.clear_waits_for();
  record.set_pool(trial.pool());
  record.set_queue(trial.queue());
  record.set_priority(trial.priority());
  record.set_weight(trial.weight());
  record.set_position(static_cast<double>(state.jobs.last_id()) + 0.5);
  LiveExperiment& experiment =
      AdoptExperiment(state, std::move(record),
                      std::make_shared<const v1::ExperimentSpec>(std::move(reopening.spec)));
  state.effects.changes.experiment_specs[experiment.id()] = experiment.spec;
  for (const v1::Job& job : reopening.kept) {
    experiment.searcher.Restore(job.trial(), /*finished=*/true);
    RememberParent(experiment, job);
  }
  state.Touch(experiment);
  return absl::OkStatus();
}

void ReopenTrial(State& state, LiveExperiment& experiment, v1::Job record,
                 const std::string& reason) {
  CountTrialOutcome(*experiment.record, record, -1);
  state.Touch(experiment);
  v1::Trial& trial = *record.mutable_trial();
  // Removes the NaN that the searcher recorded for the trial's failure.
  if (auto& values = *trial.mutable_rung_values();
      record.phase() == v1::PHASE_FAILED && !values.empty() && std::isnan(*values.rbegin()))
    values.RemoveLast();
  trial.clear_stopped_early();
  trial.clear_untimed_validations();
  if (experiment.record->searcher() == "single" && !experiment.spec->trial().unmanaged())
    trial.set_hparams_json(searcher::HparamsOf(*experiment.spec, trial.number(), trial.draw()));
  experiment.searcher.Restore(trial, /*finished=*/false);

  record.set_pool(experiment.record->pool());
  record.set_queue(experiment.record->queue());
  record.set_priority(experiment.record->priority());
  record.set_weight(experiment.record->weight());
  ReopenJob(state, std::move(record), *experiment.trial_spec, &experiment, reason);
}

}  // namespace

absl::StatusOr<v1::SubmitResponse> Reopen(State& state, Reopening reopening) {
  const ExperimentId id{reopening.experiment.id()};
  v1::SubmitResponse response;
  RETURN_IF_ERROR(CheckClusterLimits(state, reopening.again.size(), 0));
  if (!state.experiments.contains(id)) {
    if (!IsFinished(reopening.experiment.phase()))
      return absl::NotFoundError("it has just finished");
    RETURN_IF_ERROR(ReopenExperiment(state, reopening, *response.mutable_warnings()));
  }
  LiveExperiment& experiment = state.experiments.at(id);
  if (!IsActive(experiment.record->phase()))
    return absl::FailedPreconditionError(Reference(id).ToString() + " is " +
                                         PhaseName(experiment.record->phase()));
  for (v1::Job& job : reopening.again) {
    if (!state.jobs.contains(JobId{job.id()}))
      ReopenTrial(state, experiment, std::move(job), reopening.reason);
  }
  response.add_references(Reference(id).ToString());
  return response;
}

}  // namespace drover::core
