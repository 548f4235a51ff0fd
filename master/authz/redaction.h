#pragma once

#include <google/protobuf/message.h>

#include "drover/v1/job.pb.h"
#include "master/auth/rights.h"

namespace drover::authz {

// Whether the caller may see a job's variables, context and working directory: its owner, an admin,
// or its own task.
bool MaySeePrivateData(const auth::Caller& caller, const v1::Job& job);
bool MaySeePrivateData(const auth::Caller& caller, const std::string& owner);

// Hides the values of a manifest's variables, and whatever repeats them.
void HideInManifest(std::string& json);

// Removes from a response whatever this caller may not see. Specs are found by their type, at any
// depth. A spec whose owner is unknown is treated as another user's.
void Redact(const auth::Caller& caller, google::protobuf::Message& response);

}  // namespace drover::authz
