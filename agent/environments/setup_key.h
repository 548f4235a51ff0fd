#pragma once

#include <string>

#include "common/os/file.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// Returns a digest of all that a setup's result depends on: its owner, its image, its text, and
// whatever that text names in `context`, directly or through another small file.
std::string SetupKey(const v1::Start& start, const std::string& image_id, const Fd& context);

}  // namespace drover::agent
