#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/config/schema.h"
#include "drover/v1/experiment.pb.h"

namespace drover::formats {

// The part of an experiment that its file determines. Admission completes it from the cluster's
// settings.
struct ExperimentDraft {
  v1::ExperimentSpec spec;
  bool has_seed = false;
  // The file's own `checkpoint_storage`, or null.
  Json storage;
  std::optional<int64_t> source_trial;
  std::string source_checkpoint;
};

// Translates a Determined experiment into the job model. Returns nothing after an error.
// With `harness`, or if its entry point shows it, trials start as Determined's package expects.
std::optional<ExperimentDraft> ReadExperiment(const Cursor& document, bool harness = false);

// Marks an experiment whose trials run outside Drover, and so need no resources or restarts.
void MakeUnmanaged(ExperimentDraft& draft);

}  // namespace drover::formats
