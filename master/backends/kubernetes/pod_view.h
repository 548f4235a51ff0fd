#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drover/v1/job.pb.h"
#include "master/backends/kubernetes/fields.h"

namespace drover::kubernetes {

inline constexpr char kClusterLabel[] = "drover/cluster";
// Marks a finished pod that is kept only for debugging.
inline constexpr char kFinishedLabel[] = "drover/finished";
// Marks a placeholder for a waiting task. The value is the cluster's identifier, and the pool is in
// kPoolAnnotation.
inline constexpr char kPlaceholderLabel[] = "drover/placeholder";
inline constexpr char kPoolAnnotation[] = "drover/pool";
inline constexpr char kAssignmentAnnotation[] = "drover/claim";
inline constexpr char kPrepareContainer[] = "drover-prepare";
inline constexpr char kAgentContainer[] = "drover-agent";

// What a master must know to adopt a pod. It is stored as JSON in kAssignmentAnnotation.
struct PodAssignment {
  std::string pool;
  std::string agent;
  std::string node;
  int64_t job = 0;
  // Zero for a pod that works on storage.
  int64_t attempt = 0;
  std::vector<int> slots;
  bool has_peers = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PodAssignment, pool, agent, node, job, attempt, slots, has_peers)

// The parts of a pod's state that the back end uses.
struct PodView {
  std::string key;
  // The node that the pod runs on or, for one of Drover's, is assigned to.
  std::string node;
  // Empty once the pod has finished.
  Amounts requests;
  // Set for a placeholder, whose requests do not count.
  std::string placeholder_pool;
  // The rest is only for a pod that has the cluster's label, and has not been marked finished.
  std::optional<PodAssignment> assignment;

  std::string uid;
  absl::Time start_time;
  std::string address;
  bool scheduled = false;
  // Drover's init container has started.
  bool init_started = false;
  // That init container has succeeded.
  bool prepared = false;
  // All containers have started, and the pod has an address.
  bool up = false;
  // The pod is up, and its containers have passed any readiness probes.
  bool ready = false;
  // No container runs, or ever will.
  bool finished = false;
  bool out_of_memory = false;
  // Why something other than Drover is ending the pod. Empty if nothing is.
  std::string disruption;
  // Why the pod makes no progress, for a reason that may be temporary.
  std::optional<v1::Exit> stall;
  // Why the pod has failed, if its agent will never report an exit.
  std::optional<v1::Exit> failure;
};

PodView ViewOf(const Json& pod, const std::string& cluster_id);

v1::Exit ExitOf(v1::ExitReason reason, const std::string& message);

}  // namespace drover::kubernetes
