#pragma once

#include <optional>
#include <vector>

#include "master/core/state.h"

// Says a job's needs and an agent's offer in the scheduler's terms.
namespace drover::core {

struct Gang {
  scheduler::Demand demand;
  // For each shape of the demand, the ranks of its tasks.
  std::vector<std::vector<int>> ranks;
};

// The tasks that should start next, together: what brings every role that may start up to its
// minimum, or else one further task. Nothing if no task can start.
std::optional<Gang> NextGang(const v1::JobSpec& spec, const v1::Job& job);

// The demands that must each fit in an idle pool for the job to be able to run.
std::vector<scheduler::Demand> MinimumDemands(const v1::JobSpec& spec);

// What a running attempt holds.
scheduler::Grant GrantOf(const v1::Role& role, const v1::Attempt& attempt, scheduler::NodeId node);

scheduler::Traits TraitsOf(const v1::AgentInfo& agent);

// The container as it is for a task on slots of this kind, with no variants left.
v1::Container ForKind(const v1::Container& container, const std::string& kind);

scheduler::ClaimantId ClaimantOf(Reference reference);
scheduler::Terms TermsOf(const LiveJob& job);
scheduler::Claim ClaimOf(const LiveJob& job);
scheduler::Claim ClaimOf(const LiveExperiment& experiment);

}  // namespace drover::core
