#pragma once

#include <optional>
#include <vector>

#include "master/core/state.h"

// Which of a job's tasks start together.
namespace drover::core {

struct Gang {
  scheduler::Demand demand;
  // For each shape of the demand, the ranks of its tasks.
  std::vector<std::vector<int>> ranks;
  // Whether the gang replaces a task that the current run has lost. Meaningful only while the job
  // has attempts.
  bool repairs = false;
  // Whether the gang is a single task above the minimum of a running job.
  bool spare = false;
};

// Returns, for each role, whether its start conditions hold.
std::vector<bool> RolesThatMayStart(const v1::JobSpec& spec, const v1::Job& job);

// Returns the tasks that should start next, together: those that bring every startable role up to
// its minimum, or else one further task. Returns nothing if no task can start.
std::optional<Gang> NextGang(const State& state, const v1::JobSpec& spec, const v1::Job& job);

// The demands that must each fit in an idle pool for the job to be able to run.
std::vector<scheduler::Demand> MinimumDemands(const v1::JobSpec& spec);

// Returns the longest time from a job's start until its room is free again.
absl::Duration LongestRunOf(const v1::JobSpec& spec);

}  // namespace drover::core
