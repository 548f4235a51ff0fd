#pragma once

#include <algorithm>

#include "drover/v1/job.pb.h"

namespace drover {

// Returns the job's endpoint with this port, or null.
inline const v1::Endpoint* FindEndpoint(const v1::JobSpec& spec, int port) {
  const auto found =
      std::find_if(spec.endpoints().begin(), spec.endpoints().end(),
                   [&](const v1::Endpoint& endpoint) { return endpoint.port() == port; });
  return found == spec.endpoints().end() ? nullptr : &*found;
}

// Whether the job has an endpoint with port 0, for which its task is assigned a port in
// DROVER_PORT.
inline bool NeedsAssignedPort(const v1::JobSpec& spec) { return FindEndpoint(spec, 0) != nullptr; }

}  // namespace drover
