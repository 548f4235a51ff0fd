#pragma once

#include <absl/time/time.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "master/backends/kubernetes/managed_pod.h"

namespace drover::kubernetes {

// Helper pods, which run only an agent, to read and delete checkpoints. An idle one is kept for a
// while, for the next request about the same storage on the same node.
class Helpers {
 public:
  explicit Helpers(Cluster& cluster) : cluster_(cluster) {}

  // Sends a storage request to a suitable helper pod, which is created if there is none.
  void Ask(const PodAssignment& assignment, const NodeView& node, v1::MasterMessage request);
  void Observe(const PodView& view);
  void Join(const std::string& pod, SessionId session);
  void Sweep();
  // Returns the pod of that name, or null.
  ManagedPod* Find(const std::string& pod);

 private:
  struct Helper {
    std::shared_ptr<ManagedPod> pod;
    // The pool, node and host path that the pod serves. Empty once it takes no more requests.
    std::string purpose;
    std::vector<v1::MasterMessage> unsent;
    std::set<std::string> requests;
    absl::Time last_use = absl::InfinitePast();
  };

  void Reconcile(Helper& helper);

  Cluster& cluster_;
  // By the pod's name.
  std::map<std::string, Helper> helpers_;
};

}  // namespace drover::kubernetes
