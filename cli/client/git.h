#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "drover/v1/job.pb.h"

namespace drover::cli {

// Describes the git checkout that `folder` is in, or returns nothing if git knows of no commit
// there. The paths in `left_out` are not sent with the context, so their changes are not sent
// either.
std::optional<v1::Provenance> ReadProvenance(const fs::path& folder,
                                             const std::vector<std::string>& left_out);

}  // namespace drover::cli
