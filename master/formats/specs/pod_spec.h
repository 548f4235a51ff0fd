#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

#include "drover/v1/job.pb.h"

namespace drover::formats {

// What is wrong with a spec's pods, or with the fields of a container that only a pod has.
std::vector<std::string> ProblemsOfPods(const v1::JobSpec& spec);

// Visits every Value in a message, however deep.
void ForEachValue(google::protobuf::Message& message, absl::FunctionRef<void(v1::Value&)> visit);

}  // namespace drover::formats
