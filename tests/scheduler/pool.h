#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "master/scheduler/scheduler.h"

namespace drover::scheduler {

// A node with 8 CPUs, 8 MiB and room for two tasks without slots.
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
  bool spare = false;
};

// A scheduler together with a stand-in for its caller. The pool keeps its own record of what runs,
// and checks every plan against that: nothing is oversubscribed, gangs are whole, and filters,
// constraints, caps and the minimum running time hold. An evicted job keeps running until Stop, and
// then queues again.
class Pool {
 public:
  explicit Pool(const Options& pool_options, const std::vector<int>& sizes = {});

  NodeId Add(const NodeSpec& node);
  void Set(NodeId id, const NodeSpec& node);
  void SetQueue(const std::string& name, const Quota& quota = {}, const std::string& parent = "");
  void Wait(absl::Duration time) { scheduler.SetTime(now += time); }

  JobId Submit(const Work& work = {});
  void SubmitMany(int count, const Work& work);
  // Calls Submit and then Settle.
  JobId Run(const Work& work = {});

  // Asks the scheduler for a plan, checks it and records it.
  Plan Pass();
  // Stops evicted jobs and schedules again until no job is stopping. Throws if preemption never
  // ends.
  void Settle();
  void Stop(JobId id);
  // Ends a job for good, whether it runs or waits.
  void Finish(JobId id);

  bool Runs(JobId id) const { return running.contains(id); }
  std::string Why(JobId id) { return Explain(id).cause; }
  Explanation Explain(JobId id);
  // The number of slots in use by an experiment, a queue's subtree or a user.
  double SlotsOfExperiment(int experiment) const;
  double SlotsOfQueue(const std::string& queue) const;
  double SlotsOfUser(const std::string& user) const;
  // Node and number of slots, for each task.
  using Places = std::multimap<int64_t, int64_t>;
  Places Where(JobId id) const;

  // These read the pool's own record, and not the scheduler's state.
  bool IsWithin(std::string queue, const std::string& ancestor) const;
  Resources UsedBy(const std::function<bool(const Work&)>& chosen) const;
  // Whether the job's queues and its user have room under their caps for this much more.
  bool WithinCaps(const Work& work, const Resources& more) const;
  // What is free on each slot of the node, and on the node as a whole.
  std::pair<std::vector<int64_t>, Resources> FreeOn(NodeId node) const;

  // Whether tasks, each a shape and a node, meet all of the demand's required constraints.
  bool MeetsConstraints(const Demand& demand, const std::vector<Grant>& grants) const;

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
  int64_t moves = 0;
  struct Times {
    absl::Time submitted;
    absl::Time started;
    // Of the runs that have ended.
    absl::Duration run;
  };
  std::map<JobId, Times> times;

 private:
  void Record(const Placement& placement);
  bool Meets(const Demand& demand, const Constraint& rule, const std::vector<Grant>& grants) const;
  void CheckGrant(const Work& work, const Grant& grant) const;

  int64_t last_job_ = 0;
};

inline const Options kPriority = {.policy = Policy::kPriority};
inline const Options kPreempting = {.policy = Policy::kPriority, .priority_preemption = true};
inline const Options kShortestFirst = {.policy = Policy::kShortestFirst};
inline const Options kRoundRobin = {.policy = Policy::kRoundRobin};

}  // namespace drover::scheduler
