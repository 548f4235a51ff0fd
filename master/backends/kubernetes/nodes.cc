#include "master/backends/kubernetes/nodes.h"

#include <absl/status/status.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <memory>

#include "common/base/status.h"

namespace drover::kubernetes {

class Nodes::NodeSession : public backends::Session {
 public:
  NodeSession(Nodes& nodes, PodAssignment assignment)
      : nodes_(nodes), assignment_(std::move(assignment)) {}

  void Send(v1::MasterMessage message) override {
    nodes_.cluster_.Post([&nodes = nodes_, assignment = assignment_, message = std::move(message)] {
      const auto node = nodes.nodes_.find(assignment.node);
      if (node == nodes.nodes_.end() || !node->second.view) return;
      nodes.handle_command_(assignment, *node->second.view, message);
      if (message.has_start()) nodes.MarkDirty(assignment.node);
    });
  }

  // Called when a report was refused. The agents in the pods resend reports only in a new session,
  // so their sessions are closed.
  void Close(const absl::Status& reason) override {
    nodes_.cluster_.Post([&nodes = nodes_, node = assignment_.node, reason] {
      for (const ManagedPod* pod : nodes.attempts_.PodsOn(node)) {
        if (pod->session()) nodes.cluster_.master.agents.Close(*pod->session(), reason);
      }
    });
  }

 private:
  Nodes& nodes_;
  const PodAssignment assignment_;
};

void Nodes::Observe(NodeView view) {
  std::optional<NodeView>& known = nodes_[view.name].view;
  // GPUs vanish for a moment when a kubelet restarts, and their tasks run on.
  if (known && known->uid == view.uid && !attempts_.PodsOn(view.name).empty()) {
    for (const auto& [name, amount] : known->capacity)
      view.capacity[name] = std::max(view.capacity[name], amount);
  }
  if (known != view) MarkDirty(view.name);
  known = std::move(view);
}

void Nodes::Forget(const std::string& node) {
  nodes_[node].view.reset();
  MarkDirty(node);
}

void Nodes::Observe(const PodView& pod, bool adopted) {
  if (const auto before = node_of_pod_.extract(pod.key)) {
    nodes_[before.mapped()].pods.erase(pod.key);
    MarkDirty(before.mapped());
  }
  if (pod.node.empty() || (pod.requests.empty() && !pod.assignment)) return;
  Node& node = nodes_[node_of_pod_[pod.key] = pod.node];
  node.pods[pod.key] = {pod.assignment ? pod.assignment->pool : "", pod.requests};
  node.adopted = node.adopted || adopted;
  MarkDirty(pod.node);
}

void Nodes::Flush() {
  for (const std::string& name : std::exchange(dirty_, {})) {
    Node& node = nodes_[name];
    Refresh(name, node);
    if (!node.view && node.pods.empty()) nodes_.erase(name);
  }
}

std::vector<v1::AgentInfo> Nodes::AgentsOf(
    const Node& node, const std::vector<const ManagedPod*>& managed_pods) const {
  std::vector<v1::AgentInfo> all;
  if (!node.view) return all;
  for (const auto& [pool, settings] : cluster_.pools) {
    Amounts others;
    for (const auto& [key, use] : node.pods) {
      for (const auto& [resource, amount] : use.second)
        others[resource] += use.first == pool ? 0 : amount;
    }
    std::map<std::string, std::set<int>> held;
    for (const ManagedPod* pod : managed_pods) {
      if (const PodAssignment& assignment = pod->assignment(); assignment.pool == pool)
        held[assignment.agent].insert(assignment.slots.begin(), assignment.slots.end());
    }
    for (v1::AgentInfo& info : AgentsOfNode(*node.view, pool, settings, others, held))
      all.emplace_back(std::move(info)).set_boot_id(boot_id_);
  }
  return all;
}

void Nodes::Refresh(const std::string& name, Node& node) {
  const std::vector<const ManagedPod*> managed_pods = attempts_.PodsOn(name);
  // A node that Kubernetes calls not ready still counts as present while an agent in one of its
  // pods is connected.
  const bool present = (node.view && node.view->ready) ||
                       std::ranges::any_of(managed_pods, [](const ManagedPod* pod) {
                         return pod->session().has_value();
                       });
  const bool adopted = std::exchange(node.adopted, false);
  std::set<std::string> former = std::exchange(node.agents, {});
  for (const ManagedPod* pod : managed_pods) former.insert(pod->assignment().agent);
  for (v1::AgentInfo& info : AgentsOf(node, managed_pods)) {
    former.erase(*node.agents.insert(info.name()).first);
    Agent& agent = agents_[info.name()];
    const bool changed = adopted || !agent.session || DigestOf(info) != DigestOf(agent.info);
    if (info.instance() != agent.info.instance()) Disconnect(agent);
    agent.info = std::move(info);
    if (!present) Disconnect(agent);
    if (present && changed) Connect(agent, name, managed_pods);
  }
  for (const std::string& agent : former) Remove(agent);
}

void Nodes::Connect(Agent& agent, const std::string& node,
                    const std::vector<const ManagedPod*>& managed_pods) {
  const Dependencies& master = cluster_.master;
  if (!agent.session) {
    agent.session = master.agents.Add(std::make_shared<NodeSession>(
        *this, PodAssignment{agent.info.pool(), agent.info.name(), node}));
  }
  v1::Hello hello;
  *hello.mutable_info() = agent.info;
  hello.set_cluster_id(master.cluster_id);
  for (const ManagedPod* pod : managed_pods) {
    if (pod->assignment().agent == agent.info.name())
      hello.add_attempt_ids(pod->assignment().attempt);
  }
  master.engine.Post([session = *agent.session, hello = std::move(hello)](core::Core& core) {
    if (const absl::Status connected = core.Connect(session, hello); !connected.ok())
      spdlog::error("the node of {} was refused: {}", hello.info().name(), MessageOf(connected));
  });
}

void Nodes::Disconnect(Agent& agent) {
  if (!agent.session) return;
  cluster_.master.agents.Remove(*agent.session);
  cluster_.master.engine.Post(
      [session = *agent.session](core::Core& core) { core.Disconnect(session); });
  agent.session.reset();
}

void Nodes::Remove(const std::string& agent) {
  Disconnect(agents_[agent]);
  agents_.erase(agent);
  // A master that has been deposed commits nothing, and so deletes nothing.
  cluster_.master.engine.Post(
      [agent](core::Core& core) { core.ForgetAgent(agent, "its node has left the pool"); },
      [this, agent] {
        cluster_.Post([this, agent] {
          if (!agents_.contains(agent)) attempts_.Abandon(agent);
        });
      });
}

void Nodes::ForgetRemovedNodes() {
  std::set<std::string> known;
  for (const auto& entry : agents_) known.insert(entry.first);
  cluster_.master.engine.Post(
      [&pools = cluster_.pools, known = std::move(known)](core::Core& core) {
        for (const auto& [agent, pool] : core.PoolsOfAgents()) {
          if (pools.contains(pool) && !known.contains(agent))
            core.ForgetAgent(agent, "its node has left the pool");
        }
      });
}

void Nodes::Report(const std::string& agent, v1::Report report) {
  if (const auto found = agents_.find(agent); found != agents_.end() && found->second.session)
    cluster_.master.ingester.Take(*found->second.session, agent, std::move(report));
}

}  // namespace drover::kubernetes
