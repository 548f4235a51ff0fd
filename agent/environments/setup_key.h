#pragma once

#include <functional>
#include <string>

#include "common/os/file.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// Returns a digest of what a setup's result is known beforehand to depend on: its owner, its image,
// its text, and whatever that text names in `context`, directly or through another small file.
std::string SetupKey(const v1::Start& start, const std::string& image_id, const Fd& context);

// Returns a digest of those files of `context` whose paths count.
std::string DigestOfFiles(const Fd& context, const std::function<bool(const std::string&)>& counts);

}  // namespace drover::agent
