#pragma once

#include <absl/status/status.h>

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

// Trials that use Determined's Python package, which it calls the harness.
namespace drover::formats {

// Whether the entrypoint names a trial class, or runs one of the package's modules.
bool UsesHarness(const Node& entrypoint);

// Returns the config that the package reads: `file`, as its schema has read it, with the package's
// defaults added and the secrets removed.
Json PublicConfig(Json file, const Cursor& document);

// Makes the job's task start through harness.sh, which is given `config`.
absl::Status AddHarness(Json config, v1::JobSpec& job);

}  // namespace drover::formats
