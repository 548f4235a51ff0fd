#include "master/core/experiments/experiment_table.h"

namespace drover::core {

LiveExperiment& ExperimentTable::Add(v1::Experiment record,
                                     std::shared_ptr<const v1::ExperimentSpec> spec) {
  const ExperimentId id{record.id()};
  LiveExperiment& experiment =
      entries_.try_emplace(id, LiveExperiment(std::move(record), std::move(spec))).first->second;
  experiment.trial_spec = SpecTable::Retain(specs_.Share(experiment.spec->trial()));
  MarkUnsettled(id);
  return experiment;
}

void ExperimentTable::Remove(LiveExperiment& experiment) {
  const ExperimentId id = experiment.id();
  specs_.Release(*experiment.trial_spec);
  MarkSettled(id);
  changes_.experiments[id] = std::move(*experiment.record);
  Erase(id);
}

void ExperimentTable::SetTrialSpec(LiveExperiment& experiment, const v1::JobSpec& trial) {
  auto spec = std::make_shared<v1::ExperimentSpec>(*experiment.spec);
  *spec->mutable_trial() = trial;
  changes_.experiment_specs[experiment.id()] = experiment.spec = std::move(spec);
  specs_.Release(*std::exchange(experiment.trial_spec, SpecTable::Retain(specs_.Share(trial))));
  Touch(experiment);
}

void ExperimentTable::FlushChanges() {
  for (const ExperimentId id : std::exchange(changed_, {}))
    changes_.experiments[id] = *at(id).record;
}

bool ExperimentTable::HasAnyIn(const std::string& pool, const std::string& queue) const {
  return std::ranges::any_of(entries_, [&](const auto& entry) {
    return entry.second.record->pool() == pool && entry.second.record->queue() == queue;
  });
}

}  // namespace drover::core
