#pragma once

#include "drover/v1/container.pb.h"

namespace drover {

// Whether the container has a probe that must pass before its task counts as ready.
inline bool DelaysReadiness(const v1::Container* container) {
  return container->has_startup() || container->has_readiness();
}

}  // namespace drover
