#pragma once

#include "master/core/jobs/spec_table.h"
#include "master/core/live_table.h"
#include "master/searcher/searcher.h"

namespace drover::core {

struct LiveExperiment {
  LiveExperiment(v1::Experiment stored, std::shared_ptr<const v1::ExperimentSpec> experiment_spec)
      : record(std::move(stored)),
        spec(std::move(experiment_spec)),
        searcher_spec(spec),
        searcher(*searcher_spec) {}
  ExperimentId id() const { return ExperimentId{record->id()}; }

  Packed<v1::Experiment> record;
  std::shared_ptr<const v1::ExperimentSpec> spec;
  // What the searcher refers to, also after `spec` has been replaced.
  std::shared_ptr<const v1::ExperimentSpec> searcher_spec;
  searcher::Searcher searcher;
  SharedSpec* trial_spec = nullptr;
  // The unfinished trials.
  absl::btree_set<JobId> trials;
  // In population-based training: what each finished trial passes on, by its number. Only the
  // identifier, the latest checkpoint and the inherited files are set.
  std::map<int64_t, v1::Job> parents;
};

// The live experiments. Each holds a reference to its trials' spec in the SpecTable.
class ExperimentTable : public WorkTable<ExperimentId, LiveExperiment> {
 public:
  ExperimentTable(SpecTable& specs, Records& changes) : specs_(specs), changes_(changes) {}

  // Adds an experiment, which starts unsettled and without trials.
  LiveExperiment& Add(v1::Experiment record, std::shared_ptr<const v1::ExperimentSpec> spec);
  // Adds the experiment's final record to the changes, and removes the experiment from memory.
  void Remove(LiveExperiment& experiment);
  // Adds the experiments that were touched to the changes.
  void FlushChanges();
  // For the trials that are created from now on.
  void SetTrialSpec(LiveExperiment& experiment, const v1::JobSpec& trial);

  // Returns whether any live experiment is in this queue.
  bool HasAnyIn(const std::string& pool, const std::string& queue) const;

 private:
  SpecTable& specs_;
  Records& changes_;
};

}  // namespace drover::core
