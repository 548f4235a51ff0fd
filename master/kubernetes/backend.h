// Runs the attempts of Kubernetes pools as pods. To the core, the nodes are agents like any other.
#pragma once

#include "master/backends/pod_host.h"
#include "master/service/parts.h"

namespace drover::kubernetes {

// Whether a resource manager's credentials can be read. Its server need not be up.
absl::Status CheckAccess(const Json& manager);

// One for each cluster. They run until the process ends, and must not be destroyed.
std::vector<std::unique_ptr<backends::PodHost>> StartBackends(const service::Parts& parts);

}  // namespace drover::kubernetes
