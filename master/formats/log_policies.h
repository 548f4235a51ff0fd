#pragma once

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

namespace drover::formats {

// `log_policies`, which experiments and the master's settings have.

using LogPolicies = google::protobuf::RepeatedPtrField<v1::LogPolicy>;

Schema LogPoliciesSchema();
LogPolicies TranslateLogPolicies(const Json& section);

// Determined's default policies. They have no action, and only mark the trial.
LogPolicies DefaultLogPolicies();

// A policy replaces the default of the same name. With an action and no pattern it keeps the
// default's pattern, and with neither it turns the default off.
void InheritLogPolicies(const LogPolicies& defaults, LogPolicies& policies);

}  // namespace drover::formats
