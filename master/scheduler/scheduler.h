#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "master/scheduler/types.h"

namespace drover::scheduler {

struct State;

// Decides what runs where in one pool. It is deterministic, and not thread-safe. The caller says
// what changed, and then asks for a plan. README.md describes the stages.
class Scheduler {
 public:
  explicit Scheduler(const Options& options);
  ~Scheduler();

  void SetTime(absl::Time now);
  // When to ask for a plan although nothing else has changed.
  absl::Time wake_time() const;

  // Adds or changes a node. What runs there stays, so it must still have those slots.
  void SetNode(NodeId id, NodeSpec spec);
  // Every grant on the node must have been released.
  void RemoveNode(NodeId id);

  // The queue kDefaultQueue is always there. A parent must exist, and is the root if empty. A queue
  // may change its parent only while it has no jobs, and be removed only if it has no queues
  // either.
  void SetQueue(const std::string& name, const std::string& parent, const Quota& quota);
  void RemoveQueue(const std::string& name);

  // A job is known from AddJob until RemoveJob, by when all its grants must have been released.
  void AddJob(JobId id, const JobProperties& properties, const ClaimantSettings& settings);
  void RemoveJob(JobId id);
  // Gives the labels of each role, which constraints' selectors test.
  void SetLabels(JobId id, std::shared_ptr<const std::vector<Labels>> labels);
  // Learns from the job's running time, however it ended. It must have no grants.
  void NoteFinished(JobId id);
  // Changes JobProperties::queue_time, for a job that has no demand.
  void SetQueueTime(JobId id, absl::Time time);
  // Does nothing for a claimant without jobs.
  void SetClaimantSettings(ClaimantId id, const ClaimantSettings& settings);

  // Changes JobProperties::time_limit, and clears the job's demand.
  void SetTimeLimit(JobId id, absl::Duration limit);
  // Whether a waiting job has reserved room on one of this job's nodes.
  bool IsAwaited(JobId id) const;

  // Sets or clears the job's demand. A placement meets the demand and clears it.
  void SetDemand(JobId id, const std::optional<Demand>& demand,
                 DemandKind demand_kind = DemandKind::kStart);
  // Records a grant from before a restart, of a job that has run since `start`. The job can be
  // moved only if `selector` says where else the task may go.
  void Restore(JobId id, const Grant& grant, absl::Time start,
               const std::optional<Selector>& selector = std::nullopt);
  void Release(JobId id, const Grant& grant);
  // Notes that all of the job's grants will soon be released. A plan implies this for its victims.
  void MarkLeaving(JobId id);
  // Notes that the job has just saved its work, which makes it cheaper to preempt.
  void NoteCheckpoint(JobId id);

  // Returns what to start and evict. The plan's grants count as in use from now on. Costs nothing
  // if nothing changed. A plan gives free room to one spare job at most, so ask again after that.
  Plan Schedule();

  // Returns up to `limit` waiting jobs that `wanted` accepts, in queue order: the next job of each
  // claimant, with sibling queues and users taking turns.
  std::vector<JobId> QueueOrder(size_t limit, absl::FunctionRef<bool(JobId)> wanted) const;
  // Why a job that has a demand is still waiting.
  Explanation Explain(
      JobId id, const NameJob& name = [](JobId /*id*/) { return "another job"; });
  // These two are for a waiting job too, and may look at every running task.
  Advice Advise(JobId id);
  // When it may start, going by how long earlier jobs ran.
  std::optional<absl::Time> GuessStart(JobId id);
  // Why the demand could not be met even if the pool were idle, or nothing if it could.
  std::optional<std::string> NeverFits(const Demand& demand,
                                       const std::string& queue = kDefaultQueue,
                                       const std::string& user = "");

  // Returns a level of the demand's constraints that no node has as a label, if there is one.
  std::optional<std::string> UnknownLevelOf(const Demand& demand) const;

  // How many of the nodes of `growth` the waiting jobs could use, within their selectors and
  // quotas.
  int NodesWanted(const Growth& growth);
  // Whether the demand could be met on the nodes of `growth` alone.
  bool FitsOnNewNodes(const Growth& growth, const Demand& demand, const std::string& queue,
                      const std::string& user);
  // Returns the demands of the first `limit` waiting jobs that their quotas would let start in a
  // larger pool.
  std::vector<Demand> Backlog(size_t limit);

  // Where a claimant stands among equally ranked ones, in the units of ClaimantSettings::position.
  // Nothing for a claimant without jobs.
  std::optional<double> PositionOf(ClaimantId id) const;
  // PastUsageOf returns nothing unless past usage counts. Call SetPastUsage after the user's grants
  // are restored.
  std::optional<PastUsage> PastUsageOf(const std::string& user) const;
  void SetPastUsage(const std::string& user, const PastUsage& past);
  const RunTimes& RunTimesOf(const std::string& user) const;
  void SetRunTimes(const std::string& user, const RunTimes& run_times);

  // Returns the usage and job counts of a queue, or of the whole pool if `queue` is empty.
  QueueLoad LoadOf(const std::string& queue = "") const;
  // The total resources of the pool's nodes, without closed slots.
  const Resources& capacity() const;
  int64_t node_count() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace drover::scheduler
