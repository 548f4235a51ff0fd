#pragma once

#include "master/core/state.h"

// Translates live jobs and agents into the scheduler's types.
namespace drover::core {

scheduler::NodeSpec NodeSpecOf(const LiveAgent& agent);

scheduler::ClaimantId ClaimantOf(Reference reference);
scheduler::JobProperties PropertiesOf(const LiveJob& job);
// A trial has its experiment's settings.
scheduler::ClaimantSettings ClaimantSettingsOf(const LiveJob& job);
scheduler::ClaimantSettings ClaimantSettingsOf(const LiveExperiment& experiment);

}  // namespace drover::core
