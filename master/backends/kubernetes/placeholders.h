#pragma once

#include <absl/time/time.h>

#include <map>
#include <string>

#include "master/backends/kubernetes/cluster.h"

namespace drover::kubernetes {

// Drover creates a task's pod only once the task fits on a node, but a cluster autoscaler adds
// nodes only for pods that fit nowhere. So each waiting task gets a placeholder pod that requests
// the same resources and does nothing. Its priority is below 0, so any real pod preempts it.
class Placeholders {
 public:
  explicit Placeholders(Cluster& cluster) : cluster_(cluster) {}

  void Observe(const PodView& view);
  // Asks the core which tasks wait, and then creates and deletes placeholders to match.
  void Sweep();

 private:
  // By key.
  using Pods = std::map<std::string, Json>;

  void Reconcile(const Pods& wanted);
  void Call(const char* method, const std::string& key, Json body);

  Cluster& cluster_;
  // The existing placeholders by key, and whether each has ended.
  std::map<std::string, bool> present_;
  // The number of calls to the core and the API server that are in progress.
  int pending_calls_ = 0;
  absl::Time next_sweep_ = absl::InfinitePast();
};

}  // namespace drover::kubernetes
