#pragma once

#include "master/core/state.h"

// Says where live jobs and agents stand in the scheduler's terms.
namespace drover::core {

scheduler::NodeSpec NodeSpecOf(const LiveAgent& agent);

scheduler::ClaimantId ClaimantOf(Reference reference);
scheduler::Terms TermsOf(const LiveJob& job);
// A trial has its experiment's claim.
scheduler::Claim ClaimOf(const LiveJob& job);
scheduler::Claim ClaimOf(const LiveExperiment& experiment);

}  // namespace drover::core
