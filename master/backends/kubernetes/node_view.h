// A Kubernetes node as the core sees it: one agent, or several if max_slots_per_pod divides it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "drover/v1/cluster.pb.h"
#include "master/backends/kubernetes/fields.h"
#include "master/config/master_config.h"

namespace drover::kubernetes {

struct NodeView {
  bool operator==(const NodeView&) const = default;

  std::string name;
  std::string uid;
  std::string address;
  bool ready = false;
  std::map<std::string, std::string> labels;
  Json taints;
  Amounts capacity;
  Amounts allocatable;
};

NodeView NodeViewOf(const Json& node);

// Returns the agents that stand for the node in a pool. `others` is the sum of the requests of the
// node's pods from outside the pool. `held` has the slots that the pool's own pods use, by agent. A
// node that the pool's pod specs rule out has no agents, unless it still runs such pods.
std::vector<v1::AgentInfo> AgentsOfNode(const NodeView& node, const std::string& pool,
                                        const config::PodDefaults& settings, const Amounts& others,
                                        const std::map<std::string, std::set<int>>& held);

}  // namespace drover::kubernetes
