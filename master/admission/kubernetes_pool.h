#pragma once

#include "master/config/master_config.h"

namespace drover::admission {

// Adapts a role, with its defaults applied, to a Kubernetes pool. Refuses what a pod there cannot
// do, and adds the node constraints from its pod specs to its placement.
absl::Status FitToKubernetes(const config::PodDefaults& pool, v1::Role& role);

}  // namespace drover::admission
