#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/os/file.h"
#include "drover/v1/agent.pb.h"

// A job's own VXLAN network, which docs/internals/architecture.md describes. All of it is inside
// the pod's network namespace and disappears with that namespace. Every call is idempotent.
namespace drover::agent {

// How Docker has connected the namespace. The address is empty if it has not.
struct Uplink {
  std::string address;
  int prefix_length = 0;
  std::string gateway;
};

// Creates the pod's VXLAN link, and gives the pod its address. ABORTED means that a new attempt of
// the task may succeed.
absl::Status JoinOverlay(const Fd& network, const v1::Surroundings& pod_environment,
                         const Uplink& uplink);
// Writes each peer's current location into the namespace, as static neighbour and forwarding
// entries.
absl::Status UpdatePeers(const Fd& network, const v1::Surroundings& pod_environment);

// The content of /etc/hosts, for all the job's names.
std::string HostsFile(const v1::Surroundings& pod_environment, const v1::Pod& pod);
// One line of /etc/hosts, with all of the peer's names.
std::string HostsLine(std::string address, const v1::Peer& peer, const std::string& workspace);

}  // namespace drover::agent
