#pragma once

#include "drover/v1/cluster.pb.h"
#include "drover/v1/job.pb.h"
#include "master/scheduler/types.h"

// Translates a role's needs and an agent's capacity into the scheduler's types.
namespace drover::core {

scheduler::Term TermOf(const google::protobuf::RepeatedPtrField<v1::Requirement>& requirements);
scheduler::TaskShape ShapeOf(const v1::Role& role, int count);
// Returns the resources that a live attempt holds.
scheduler::Grant GrantOf(const v1::Role& role, const v1::Attempt& attempt, scheduler::NodeId node);
// Returns the agent as a scheduler's node that is online, with every slot open.
scheduler::NodeSpec NodeSpecOfInfo(const v1::AgentInfo& info, int64_t max_aux);

}  // namespace drover::core
