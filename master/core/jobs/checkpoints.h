#pragma once

#include <string>

#include "master/core/state.h"

// What a job's reports of checkpoints make of its record. docs/tasks.md has the rules by which one
// that several tasks write counts as complete.
namespace drover::core {

// Whether its tasks write checkpoints together.
bool IsSharded(const v1::JobSpec& spec, const v1::Job& job);

// The attempt's DROVER_CHECKPOINT_DIR, relative to the storage.
std::string CheckpointFolder(const State& state, const v1::JobSpec& spec, const v1::Job& job,
                             int64_t attempt);

// For a line with a checkpoint or a shard.
void RecordCheckpoint(State& state, LiveJob& job, const v1::Attempt& attempt,
                      const v1::ReportEntry& entry);
// The same for an attempt that is its job's only one, and that nothing will resume from.
void RecordOldCheckpoint(State& state, const StoredAttempt& past, const v1::ReportEntry& entry);

// No more shards will come from an attempt that has ended.
void CloseShards(State& state, LiveJob& job, const v1::Attempt& attempt);

// Asks the attempt again for the shards that it owes.
void RepeatGathers(State& state, const LiveJob& job, const v1::Attempt& attempt);

// A job's first checkpoint may hold only the shard of the one task that reported it. If another
// task has failed soon after resuming from it, the job stops resuming from it, and this returns
// true.
bool AbandonUnconfirmedCheckpoint(State& state, LiveJob& job, const v1::Attempt& failed);

}  // namespace drover::core
