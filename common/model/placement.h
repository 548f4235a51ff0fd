#pragma once

#include <absl/status/statusor.h>

#include "drover/v1/job.pb.h"

// The short forms in which people write label tests, taints and named resources.
namespace drover {

// KEY=A|B, KEY!=A|B, KEY, !KEY, KEY>N or KEY<N.
absl::StatusOr<v1::Requirement> ParseRequirement(const std::string& text);
std::string FormatRequirement(const v1::Requirement& requirement);
// KEY[=VALUE][:NoSchedule|:PreferNoSchedule]. The key * stands for every key, in a toleration.
absl::StatusOr<v1::Taint> ParseTaint(const std::string& text);

// LEVEL[:ROLE] or LEVEL[:KEY=VALUE] for an affinity or anti-affinity, LEVEL[:SKEW] or
// LEVEL[:KEY=VALUE] for a spread, and LEVEL[:WAIT] for a preferred topology.
absl::StatusOr<v1::Constraint> ParseConstraint(v1::ConstraintKind kind, bool preferred,
                                               const std::string& text);
// Whether a constraint's level makes each agent a domain.
bool IsHostLevel(const std::string& level);

absl::Status CheckNamedResource(const std::string& name, int64_t amount);

// Returns this machine's CPU architecture as Kubernetes and registries name it, such as "amd64".
std::string HostArchitecture();

}  // namespace drover
