#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

#include "drover/v1/job.pb.h"

namespace drover::formats {

// Returns a message for each problem with the spec's pods, and for each pod-only field of a
// container that is in no pod.
std::vector<std::string> ValidatePods(const v1::JobSpec& spec);

// Visits every Value in a message, however deep.
void ForEachValue(google::protobuf::Message& message, absl::FunctionRef<void(v1::Value&)> visit);

}  // namespace drover::formats
