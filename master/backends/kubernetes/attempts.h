#pragma once

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/ids.h"
#include "master/backends/kubernetes/managed_pod.h"

namespace drover::kubernetes {

// Gives each attempt a pod, and relays messages between the core and the agent in that pod. Where
// the pod has no working agent, this class reports to the core instead.
class Attempts {
 public:
  // Sends the core a report on behalf of the named node agent.
  using ReportSink = std::function<void(const std::string& agent, v1::Report)>;

  Attempts(Cluster& cluster, ReportSink sink) : cluster_(cluster), sink_(std::move(sink)) {}

  // Commands from the core. `assignment` has only the pool, agent and node, and Start fills in the
  // rest.
  void Start(PodAssignment assignment, const NodeView& node, v1::Start start);
  void HandleCommand(const std::string& agent, const v1::MasterMessage& message);
  // Deletes the pods of an agent that the core has forgotten, and so will send no commands for.
  void Abandon(const std::string& agent);

  // Takes a pod's state from the API server. Returns true if the pod has just been adopted, so that
  // the core must be told of its attempt.
  bool Observe(const PodView& view);

  // Calls from the agents in the pods.
  void Join(const std::string& pod, SessionId session, const v1::Hello& hello);
  void Report(const std::string& pod, SessionId session, v1::Report report);

  // Lets the gangs whose pods are all up start their commands. Call it after a batch of the calls
  // above.
  void Flush();
  // Handles timeouts and retries, and forgets finished attempts whose pods are gone. Call it
  // periodically.
  void Sweep();

  // Returns the pod of that name, or null.
  ManagedPod* Find(const std::string& pod);
  // Returns the node's pods whose exit the core has not acknowledged.
  std::vector<const ManagedPod*> PodsOn(const std::string& node) const;

 private:
  struct Attempt {
    std::shared_ptr<ManagedPod> pod;
    // The Start command, kept until the pod's init container has carried it out.
    std::optional<v1::Start> start;
    // The latest pod environment from the core, and the digest of those last sent to the pod.
    std::optional<v1::Surroundings> pod_environment;
    std::string sent_digest;
    // The whole gang was up, so the pod is told to run its command.
    bool released = false;
    // The command may have started, perhaps because an earlier master released the gang.
    bool may_run = false;
    bool ready_acknowledged = false;
    absl::Time kill_time = absl::InfiniteFuture();
    bool discarded = false;
    // The task has ended, and its agent may still be saving files.
    bool ended = false;
    // The agent's exit report, held back until Kubernetes tells the cause.
    std::optional<v1::Report> held_exit_report;
    // The sequence number of the exit report, or zero, and when that report came.
    int64_t exit_sequence = 0;
    absl::Time exit_report_time = absl::InfinitePast();
    // An exit that the back end reports itself, because the pod's agent cannot.
    std::optional<v1::Exit> synthetic_exit;
    absl::Time next_report = absl::InfinitePast();
    // The core has acknowledged the exit, or has forgotten the agent.
    bool finished = false;
  };

  std::string PodNameOf(int64_t attempt) const { return cluster_.PodName(absl::StrCat(attempt)); }
  Attempt& Add(std::shared_ptr<ManagedPod> pod);
  void Stop(Attempt& attempt, const v1::Stop& stop);
  void ForwardStop(Attempt& attempt);
  void Acknowledge(Attempt& attempt, const v1::Ack& ack);
  void Finish(Attempt& attempt);
  void Reconcile(Attempt& attempt);
  void ForwardExitReport(Attempt& attempt);
  void ReleaseGang(const std::set<Attempt*>& job);

  Cluster& cluster_;
  const ReportSink sink_;
  // By the pod's name.
  std::map<std::string, Attempt> attempts_;
  // The attempts that are not finished.
  std::map<int64_t, std::set<Attempt*>> by_job_;
  std::map<std::string, std::set<Attempt*>> by_node_;
  std::set<int64_t> dirty_jobs_;
};

}  // namespace drover::kubernetes
