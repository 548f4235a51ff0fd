#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/base/blocking_queue.h"
#include "common/base/thread_pool.h"
#include "common/net/route.h"
#include "master/backends/kubernetes/backend.h"
#include "master/backends/kubernetes/client.h"
#include "master/backends/kubernetes/pod_request.h"

namespace drover::kubernetes {

// What the parts of one cluster's back end share. They all run on one thread, which takes its work
// from `inbox` and never blocks.
struct Cluster {
  // `index` is an index into MasterConfig::clusters.
  Cluster(const Dependencies& master, size_t index);

  // Queues work for the back end's thread. Thread-safe.
  void Post(std::function<void()> work) { inbox.Put(std::move(work)); }
  // Calls the API server on another thread, and `then` on this one.
  void Call(const char* method, std::string path, Json body,
            std::function<void(const absl::StatusOr<Json>&)> then);

  // Answers a request on an agent's behalf, through AgentSessions::AnswerStorage.
  void Answer(const std::string& id, const absl::StatusOr<std::string>& result);

  // Returns a pod name that no other Drover cluster uses.
  std::string PodName(const std::string& suffix) const;
  PodPlan PlanOf(const std::string& pod, const PodAssignment& assignment,
                 const NodeView& node) const;
  // How pods reach the master, and the same for its HTTP port.
  Route RouteToMaster() const;
  std::vector<std::string> UrlsOfMaster() const;

  const Dependencies master;
  const Json manager;
  std::map<std::string, config::PodDefaults> pools;
  // Empty if pods use the master's `addresses`.
  std::string master_host;
  // When a pod that is no placeholder was last refused for a ResourceQuota.
  absl::Time over_quota_time = absl::InfinitePast();
  // When the master was last not serving, and so no pod's agent could have connected.
  absl::Time last_outage = absl::InfinitePast();
  Client client;
  BlockingQueue<std::function<void()>> inbox;
  ThreadPool callers{16};
};

}  // namespace drover::kubernetes
