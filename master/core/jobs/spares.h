#pragma once

#include "master/core/jobs/gang.h"

// The scheduler treats each task above a job's minimum as a separate "spare" job, with a negative
// identifier.
namespace drover::core {

inline bool IsSpare(JobId id) { return Raw(id) < 0; }
// Returns the real job behind a scheduler's job identifier, which may be a spare's.
JobId RealJobOf(JobId id);
// Returns the identifier under which the scheduler accounts for the attempt's resources.
JobId SchedulerJobOf(const v1::Attempt& attempt);

// Asks the scheduler to place the gang's single task as a spare. Null withdraws the request.
void SetSpareDemand(LiveJob& job, const Gang* gang);
// Stops the task of a spare that the scheduler has evicted.
void StopSpare(State& state, JobId spare, const std::string& reason);

}  // namespace drover::core
