#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/digest.h"
#include "common/base/ids.h"
#include "master/backends/kubernetes/attempts.h"

namespace drover::kubernetes {

// Presents Kubernetes nodes to the core as agents. It holds a session for each such agent, and
// sends Hello again whenever the agent's resources change.
class Nodes {
 public:
  // Handles a command from the core to the agent that the assignment names.
  using HandleCommand =
      std::function<void(const PodAssignment&, const NodeView&, v1::MasterMessage)>;

  Nodes(Cluster& cluster, Attempts& attempts, HandleCommand handle_command)
      : cluster_(cluster), attempts_(attempts), handle_command_(std::move(handle_command)) {}

  void Observe(NodeView view);
  void Forget(const std::string& node);
  // Counts the pod's requests against its node. With `adopted`, the core is told of its attempt.
  void Observe(const PodView& pod, bool adopted);
  // Makes the next Flush look at the node again.
  void MarkDirty(const std::string& node) { dirty_.insert(node); }

  // Tells the core what has changed on the dirty nodes. Do not call it until all nodes and pods
  // have been listed.
  void Flush();
  // Has the core forget the agents of nodes that were removed while no master was running.
  void ForgetRemovedNodes();
  // Passes a report to the core. It is dropped while the agent has no session.
  void Report(const std::string& agent, v1::Report report);

 private:
  class NodeSession;
  struct Agent {
    v1::AgentInfo info;
    std::optional<SessionId> session;
  };
  struct Node {
    std::optional<NodeView> view;
    // By the pod's key: its pool, or empty if the pod is not Drover's, and its requests.
    std::map<std::string, std::pair<std::string, Amounts>> pods;
    std::set<std::string> agents;
    bool adopted = false;
  };

  void Refresh(const std::string& name, Node& node);
  std::vector<v1::AgentInfo> AgentsOf(const Node& node,
                                      const std::vector<const ManagedPod*>& managed_pods) const;
  void Connect(Agent& agent, const std::string& node,
               const std::vector<const ManagedPod*>& managed_pods);
  void Disconnect(Agent& agent);
  void Remove(const std::string& agent);

  Cluster& cluster_;
  Attempts& attempts_;
  const HandleCommand handle_command_;
  // New at each start of the master. The core then takes an attempt that has no pod as lost, and
  // never starts it a second time.
  const std::string boot_id_ = RandomHex(8);
  std::map<std::string, Node> nodes_;
  std::map<std::string, std::string> node_of_pod_;
  std::map<std::string, Agent> agents_;
  std::set<std::string> dirty_;
};

}  // namespace drover::kubernetes
