#pragma once

#include <string>

#include "master/core/state.h"

// Records the checkpoints that tasks report. docs/reference/tasks.md has the rules for when a
// sharded checkpoint, which several tasks write, counts as complete.
namespace drover::core {

// Returns whether the job's tasks write their checkpoints together, as shards.
bool IsSharded(const v1::JobSpec& spec, const v1::Job& job);

// The attempt's DROVER_CHECKPOINT_DIR, relative to the storage.
std::string CheckpointFolder(const State& state, const v1::JobSpec& spec, const v1::Job& job,
                             int64_t attempt);

// Handles a report entry that names a checkpoint or a shard.
void RecordCheckpoint(State& state, LiveJob& job, const v1::Attempt& attempt,
                      const v1::ReportEntry& entry);
// Stores an unsharded checkpoint from an attempt that is no longer live, without making it the
// checkpoint that the job resumes from.
void RecordOldCheckpoint(State& state, const StoredAttempt& stored, const v1::ReportEntry& entry);

// Stops waiting for shards from an attempt that has ended.
void CloseShards(State& state, LiveJob& job, const v1::Attempt& attempt);

// Sends the attempt's unanswered Gather commands again.
void ResendGathers(State& state, const LiveJob& job, const v1::Attempt& attempt);

// A job's first checkpoint may hold only the shard of the one task that reported it. If `failed` is
// another task that has failed soon after resuming from such a checkpoint, this makes the job stop
// resuming from it, and returns true.
bool AbandonUnconfirmedCheckpoint(State& state, LiveJob& job, const v1::Attempt& failed);

// Call it before CloseShards. A first checkpoint that one task alone has reported, and that was
// written to afterwards, lacks another task's shard.
void NoteUnsettledCheckpoints(LiveJob& job, const v1::Remains& remains);

}  // namespace drover::core
