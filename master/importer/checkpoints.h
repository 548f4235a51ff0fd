#pragma once

#include "master/importer/records.h"
#include "master/importer/report.h"
#include "master/importer/storage.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Brings the records of the trials' checkpoints, whose files stay where they are, and sets the one
// that each trial resumes from. The jobs must have been written.
absl::Status ImportCheckpoints(Source& source, const StorageLocator& locator, Trials& trials,
                               store::ImportWriter& writer, Report& report);

// Sets the checkpoint that the experiment's trials start from, if it has one.
absl::Status AddWarmStart(Source& source, const StorageLocator& locator, int64_t experiment,
                          const Json& config, v1::ExperimentSpec& spec, Report& report);

}  // namespace drover::importer
