// Builds the pods and secrets that Drover creates. docs/internals/architecture.md describes a
// task's pod.
#pragma once

#include <string>

#include "common/net/route.h"
#include "drover/v1/agent.pb.h"
#include "master/backends/kubernetes/node_view.h"
#include "master/backends/kubernetes/pod_view.h"
#include "master/config/master_config.h"

namespace drover::kubernetes {

// The folder under which the agent's containers mount paths of the node.
inline constexpr char kHostRoot[] = "/host";
inline constexpr char kStateVolume[] = "drover-state";

struct PodPlan {
  std::string name;
  std::string cluster_id;
  PodAssignment assignment;
  const Json& manager;
  const config::PodDefaults& pool;
  const NodeView& node;
};

Json TaskPod(const PodPlan& plan, const v1::Start& start);
// Returns a pod with only an agent, which mounts `host_path` of the node unless that is empty.
Json StoragePod(const PodPlan& plan, const std::string& host_path);
// Returns the pod's secret. It has the pod's name, and holds the agent's settings and the registry
// logins.
Json SecretOf(const std::string& pod, const Route& master, const std::string& token,
              const v1::Start& start);

// Adapts a Start for the agent in the pod: host paths move under kHostRoot, and volumes that only
// the kubelet handles are removed.
v1::Start ForAgentInPod(v1::Start start);

// The volumes of a pod, which are added as its containers ask for them.
class Volumes {
 public:
  // Each returns the volume's name. `source` is such as {"emptyDir": {}}.
  std::string Add(const Json& source);
  std::string AddHost(const std::string& path, const std::string& type) {
    return Add({{"hostPath", {{"path", path}, {"type", type}}}});
  }
  std::string AddPodVolume(const v1::Volume& volume);
  const Json& all() const { return all_; }

 private:
  std::string AddNamed(const std::string& name, Json source);

  Json all_ = Json::array();
};

// Returns one of a task's containers. `part` is its index in ContainersOf(start), which also
// numbers its files in the attempt's folder. Defined in task_container.cc.
Json TaskContainer(const v1::Start& start, int part, const config::PodDefaults& pool,
                   Volumes& volumes);

}  // namespace drover::kubernetes
