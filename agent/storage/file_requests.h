#pragma once

#include "common/os/file_tree.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// Serves the master's request to send or delete a checkpoint or a job's files. The reply's data
// goes to `sink`.
absl::Status AnswerStorageRequest(const v1::StorageRequest& request, const fs::path& state_dir,
                                  const ByteSink& sink);

// Copies another job's files into `target`, and makes them read-only.
absl::Status CopyInput(const v1::LocateInputResponse& input, const fs::path& state_dir,
                       const Fd& target, std::optional<Owner> owner);

}  // namespace drover::agent
