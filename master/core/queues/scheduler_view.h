#pragma once

#include "master/core/state.h"

// Translates live jobs and agents into the scheduler's types.
namespace drover::core {

scheduler::NodeSpec NodeSpecOf(const LiveAgent& agent);

scheduler::ClaimantId ClaimantOf(Reference reference);
// `id` is the job's own, or that of one of its spare tasks.
void AddToScheduler(const LiveJob& job, JobId id);
// A trial has its experiment's settings.
scheduler::ClaimantSettings ClaimantSettingsOf(const LiveJob& job);
scheduler::ClaimantSettings ClaimantSettingsOf(const LiveExperiment& experiment);

// Stores what the scheduler remembers of the job's owner. That is needed only when the owner's
// share changes or a job finishes, since later values follow from the last record.
void StorePastUsage(State& state, const LiveJob& job);
void RestorePastUsage(Pool& pool, const std::string& owner, const v1::PastUsage& record);

}  // namespace drover::core
