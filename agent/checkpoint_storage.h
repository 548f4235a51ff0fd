#pragma once

#include <optional>
#include <string>

#include "common/archive.h"
#include "drover/v1/agent.pb.h"

// Checkpoints on a file system that the agents share. Below the storage's own path no link is
// ever followed, so a task cannot point any of this at other files.
namespace drover::agent {

// Makes the attempt's own folder, and checks that the checkpoint to resume from is there.
absl::Status PrepareCheckpoints(const v1::Start& start, std::optional<Owner> owner);
// Removes the attempt's folder if it is empty.
void TidyCheckpoints(const v1::Start& start);

// Whether the attempt has written a folder of this name.
absl::Status CheckCheckpoint(const v1::Start& start, const std::string& name);

absl::Status PackCheckpoint(const v1::CheckpointLocation& checkpoint, const ByteSink& sink);
// One that is already gone is no error.
absl::Status RemoveCheckpoint(const v1::CheckpointLocation& checkpoint);

}  // namespace drover::agent
