#pragma once

#include <map>
#include <set>

#include "master/scheduler/scheduler.h"

namespace drover::scheduler {

// With 8 CPUs, 8 MiB and room for two tasks without slots.
NodeSpec Node(int slots, const std::string& model = "A100");
Demand Slots(double slots, int tasks = 1);
Demand Spanning(int slots);
Amounts SlotQuota(int slots);

struct Work {
  Demand demand = Slots(1);
  int priority = 42;
  double weight = 1;
  int64_t max_slots = 1'000'000;
  bool preemptible = true;
  // Jobs with the same number are one claimant. Without one, a job is its own.
  int experiment = 0;
  std::string queue = kDefaultQueue;
  std::string user;
  absl::Duration time_limit = absl::InfiniteDuration();
};

// A scheduler with its caller. It keeps its own books, and every pass checks the plan against
// them: nothing is oversubscribed, gangs are whole, and filters and caps hold. Evicted jobs stop
// when told to, and then queue again.
class Pool {
 public:
  explicit Pool(const Options& given, const std::vector<int>& sizes = {});

  NodeId Add(const NodeSpec& node);
  void Set(NodeId id, const NodeSpec& node);
  void SetQueue(const std::string& name, const Quota& quota = {}, const std::string& parent = "");
  void Wait(absl::Duration time) { scheduler.SetTime(now += time); }

  JobId Submit(const Work& work = {});
  void SubmitMany(int count, const Work& work);
  // Submits, and settles.
  JobId Run(const Work& work = {});

  Plan Pass();
  // Passes until nothing is stopping. Churn would never get there.
  void Settle();
  void Stop(JobId id);
  // Ends a job for good, whether it runs or waits.
  void Finish(JobId id);

  bool Runs(JobId id) const { return running.contains(id); }
  std::string Why(JobId id) { return scheduler.Explain(id).cause; }
  // Slots.
  double Held(int experiment) const;
  double HeldIn(const std::string& queue) const;
  double HeldBy(const std::string& user) const;
  // Node and number of slots, for each task.
  using Places = std::multimap<int64_t, int64_t>;
  Places Where(JobId id) const;

  // The books.
  bool IsWithin(std::string queue, const std::string& ancestor) const;
  Resources UsedBy(const std::function<bool(const Work&)>& chosen) const;
  // Whether the job's queues and its user have room under their caps for this much more.
  bool WithinCaps(const Work& work, const Resources& more) const;
  // What is free on each slot, and of the rest.
  std::pair<std::vector<int64_t>, Resources> FreeOn(NodeId node) const;

  Options options;
  Scheduler scheduler;
  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  std::map<NodeId, NodeSpec> nodes;
  struct Queue {
    std::string parent;
    Quota quota;
  };
  std::map<std::string, Queue> queues = {{kDefaultQueue, {}}};
  std::map<JobId, Work> jobs;
  std::map<JobId, std::vector<Grant>> running;
  std::set<JobId> stopping;
  std::vector<JobId> started;
  int64_t evictions = 0;

 private:
  void Book(const Placement& placement);
  void CheckGrant(const Work& work, const Grant& grant) const;

  int64_t last_job_ = 0;
};

inline const Options kPriority = {.policy = Policy::kPriority};
inline const Options kPreempting = {.policy = Policy::kPriority, .priority_preemption = true};
inline const Options kRoundRobin = {.policy = Policy::kRoundRobin};

}  // namespace drover::scheduler
