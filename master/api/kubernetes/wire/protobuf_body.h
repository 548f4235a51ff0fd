#pragma once

#include <absl/status/statusor.h>

#include "common/config/schema.h"

namespace drover::kubernetes_api {

inline constexpr char kProtobufType[] = "application/vnd.kubernetes.protobuf";

// Converts a body in Kubernetes's binary encoding to JSON. It knows the fields that `kubectl
// create` sends for a config map, a secret, a namespace, a priority class, a job and a cron job,
// and that `kubectl run` sends for a pod. Any other field that is set is an error.
absl::StatusOr<Json> DecodeProtobufBody(absl::string_view body);

}  // namespace drover::kubernetes_api
