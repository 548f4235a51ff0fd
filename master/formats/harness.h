#pragma once

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

// Trials that use Determined's Python package, which it calls the harness.
namespace drover::formats {

// Whether it is a trial class, or runs one of the package's modules.
bool ShowsHarness(const Node& entrypoint);

// `file` as its schema has read it, with all that the package looks for and without secrets.
Json PublicConfig(Json file, const Cursor& document);

// Has the job's task start through harness.sh.
absl::Status AddHarness(Json config, v1::JobSpec& job);

}  // namespace drover::formats
