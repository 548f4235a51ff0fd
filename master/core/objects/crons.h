#pragma once

#include "master/core/state.h"

// Jobs on a schedule. A firing's job and the cron's record of it are in one commit, so each firing
// happens once.
namespace drover::core {

// Sets a cron's `next_time`, and returns it. Infinite if it will not fire.
absl::Time ScheduleNextFiring(v1::Object& cron, absl::Time now);
// Skips the firings that were due up to `now`.
void SkipDueFirings(v1::Object& cron, absl::Time now);
// Fires a cron that is due. If several firings were missed, only the last one creates a job.
void FireCron(State& state, LiveObject& cron);
// Records the outcome of a job that the cron created, and trims the cron's history.
void FiringFinished(State& state, LiveObject& cron, const LiveJob& job);
// Pauses or resumes the cron. Firings that were due while it was paused are skipped.
void PauseCron(State& state, LiveObject& cron, bool paused);

}  // namespace drover::core
