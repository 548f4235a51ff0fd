#include "tests/scheduler/pool.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <optional>
#include <stdexcept>

namespace drover::scheduler {
namespace {

void Require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(std::string("broken: ") + rule);
}

double InSlots(const Resources& used) { return static_cast<double>(used.slot_millis) / kWholeSlot; }

}  // namespace

NodeSpec Node(int slots, const std::string& model) {
  return {.capacity = {0, 8000, 8 << 20, 2}, .slots = std::vector(slots, Slot{model, true})};
}

Demand Slots(double slots, int tasks) { return {{{{std::llround(slots * kWholeSlot)}, tasks}}}; }
Demand Spanning(int slots) { return {Slots(slots).shapes, true}; }
Amounts SlotQuota(int slots) { return {{"slots", slots * kWholeSlot}}; }

Pool::Pool(const Options& pool_options, const std::vector<int>& sizes)
    : options(pool_options), scheduler(pool_options) {
  scheduler.SetTime(now);
  for (const int size : sizes) Add(Node(size));
}

NodeId Pool::Add(const NodeSpec& node) {
  const auto id = NodeId(nodes.size());
  Set(id, node);
  return id;
}

void Pool::Set(NodeId id, const NodeSpec& node) { scheduler.SetNode(id, nodes[id] = node); }

void Pool::SetQueue(const std::string& name, const Quota& quota, const std::string& parent) {
  queues[name] = {parent, quota};
  scheduler.SetQueue(name, parent, quota);
}

JobId Pool::Submit(const Work& work) {
  const JobId id{++last_job_};
  jobs[id] = work;
  times[id].submitted = now;
  scheduler.AddJob(
      id,
      {ClaimantId{work.experiment != 0 ? -work.experiment : Raw(id)}, work.queue, work.user,
       work.preemptible, false, work.time_limit, work.spare},
      {work.priority, work.weight, work.max_slots * kWholeSlot, static_cast<double>(Raw(id))});
  scheduler.SetDemand(id, work.demand);
  return id;
}

void Pool::SubmitMany(int count, const Work& work) {
  for (int i = 0; i < count; ++i) Submit(work);
}

JobId Pool::Run(const Work& work) {
  const JobId id = Submit(work);
  Settle();
  return id;
}

Plan Pool::Pass() {
  Plan plan = scheduler.Schedule();
  for (const Placement& placement : plan.placements) Record(placement);
  for (const Eviction& eviction : plan.evictions) {
    const Work& victim = jobs.at(eviction.victim);
    const Work& evictor = jobs.at(eviction.beneficiary);
    Require(Runs(eviction.victim) &&
                (victim.spare || (victim.preemptible && options.preempts() && !evictor.spare)),
            "only preemptible jobs are evicted");
    Require((victim.spare && !evictor.spare) ||
                now - times.at(eviction.victim).started >= options.min_run_time,
            "a job has its minimum running time");
    Require(!eviction.moved || options.defragment, "jobs move only if they may");
    moves += eviction.moved ? 1 : 0;
    Require(stopping.insert(eviction.victim).second, "a job is evicted once");
    scheduler.SetDemand(eviction.victim, std::nullopt);
    ++evictions;
  }
  return plan;
}

void Pool::Record(const Placement& placement) {
  const Work& work = jobs.at(placement.job);
  int64_t missing = 0;
  for (const TaskShape& shape : work.demand.shapes)
    missing += work.demand.may_span ? shape.need.slot_millis : shape.count;
  for (const Grant& grant : placement.grants) {
    CheckGrant(work, grant);
    missing -= work.demand.may_span ? grant.used.slot_millis : 1;
    running[placement.job].push_back(grant);
  }
  Require(missing == 0, "a gang starts whole");
  Require(work.experiment == 0 ||
              SlotsOfExperiment(work.experiment) <= static_cast<double>(work.max_slots),
          "max_slots holds");
  Require(MeetsConstraints(work.demand, placement.grants), "constraints hold");
  started.push_back(placement.job);
  times.at(placement.job).started = now;
}

bool Pool::MeetsConstraints(const Demand& demand, const std::vector<Grant>& grants) const {
  return std::ranges::all_of(demand.constraints, [&](const Constraint& rule) {
    return rule.weight > 0 || Meets(demand, rule, grants);
  });
}

bool Pool::Meets(const Demand& demand, const Constraint& rule,
                 const std::vector<Grant>& grants) const {
  using enum Constraint::Kind;
  // It is empty for a node without the label.
  const auto domain_of = [&](NodeId id) -> std::string {
    Labels labels = nodes.at(id).labels;
    if (rule.level == kHostLevel) return std::to_string(Raw(id));
    if (!labels.contains(rule.level)) return "";
    return labels["block"] + "/" + (rule.level == "rack" ? labels["rack"] : "");
  };
  const auto has = [](const std::vector<int>& shapes, int shape) {
    return std::ranges::count(shapes, shape) > 0;
  };
  std::map<std::string, int> peers;
  std::set<std::string> anchors;
  std::set<std::string> subjects;
  bool own_peers = false;
  for (const NodeId node : rule.placed) ++peers[*anchors.insert(domain_of(node)).first];
  for (const Grant& task : grants) {
    const bool subject = has(rule.subjects, task.shape);
    if (subject) subjects.insert(domain_of(task.node));
    if (!has(rule.peers, task.shape)) continue;
    ++peers[domain_of(task.node)];
    own_peers = own_peers || subject;
    if (!subject && rule.kind == kAffinity) anchors.insert(domain_of(task.node));
  }
  if (rule.kind == kAntiAffinity) {
    return std::ranges::all_of(grants, [&](const Grant& task) {
      return !has(rule.subjects, task.shape) || domain_of(task.node).empty() ||
             peers[domain_of(task.node)] == (has(rule.peers, task.shape) ? 1 : 0);
    });
  }
  if (subjects.contains("")) return false;
  if (rule.kind == kAffinity && !anchors.empty()) return std::ranges::includes(anchors, subjects);
  if (rule.kind == kAffinity) return own_peers && subjects.size() == 1;
  if (rule.kind == kTopology) {
    anchors.erase("");
    return subjects.size() == 1 && (anchors.empty() || std::ranges::includes(anchors, subjects));
  }
  int fewest = INT_MAX;
  for (const auto& [id, node] : nodes) {
    for (const int index : rule.subjects) {
      TaskShape shape = demand.shapes[index];
      const bool spans = demand.may_span && grants.size() > 1;
      if (spans) shape.need = grants[0].used;
      const int64_t slots = std::ranges::count_if(node.slots, [&](const Slot& slot) {
        return !slot.closed && shape.selector.Accepts(slot);
      });
      if (spans && std::ssize(node.slots) * kWholeSlot != shape.need.slot_millis) continue;
      if (!domain_of(id).empty() && node.status == NodeSpec::Status::kOnline &&
          ApplySelector(shape.selector, node).mismatch == Mismatch::kNone &&
          node.capacity.Plus({slots * kWholeSlot}).Covers(shape.need))
        fewest = std::min(fewest, peers[domain_of(id)]);
    }
  }
  return std::ranges::all_of(
      subjects, [&](const std::string& domain) { return peers[domain] - fewest <= rule.max_skew; });
}

Explanation Pool::Explain(JobId id) {
  return scheduler.Explain(id, [](JobId other) { return "job/" + std::to_string(Raw(other)); });
}

void Pool::CheckGrant(const Work& work, const Grant& grant) const {
  const NodeSpec& node = nodes.at(grant.node);
  const Selector& selector = work.demand.shapes.at(grant.shape).selector;
  Require(node.status == NodeSpec::Status::kOnline &&
              ApplySelector(selector, node).mismatch == Mismatch::kNone,
          "a node passes the filters");
  Require(std::ssize(std::set(grant.slots.begin(), grant.slots.end())) ==
              (grant.used.slot_millis + kWholeSlot - 1) / kWholeSlot,
          "a task has its slots");
  const auto [slots, rest] = FreeOn(grant.node);
  for (const int slot : grant.slots) {
    Require(!node.slots.at(slot).closed && selector.Accepts(node.slots[slot]),
            "a slot passes the filters");
    Require(slots[slot] >= std::min(grant.used.slot_millis, kWholeSlot),
            "no slot is oversubscribed");
  }
  Require(rest.Covers(grant.used), "no node is oversubscribed");
  Require(WithinCaps(work, grant.used), "caps hold");
}

void Pool::Settle() {
  Pass();
  for (int round = 0; !stopping.empty(); ++round) {
    Require(round < 1000, "preemption comes to rest");
    Stop(*stopping.begin());
    Pass();
  }
}

void Pool::Stop(JobId id) {
  for (const Grant& grant : running.at(id)) scheduler.Release(id, grant);
  times.at(id).run += now - times.at(id).started;
  running.erase(id);
  stopping.erase(id);
  scheduler.SetDemand(id, jobs.at(id).demand);
}

void Pool::Finish(JobId id) {
  for (const Grant& grant : running[id]) scheduler.Release(id, grant);
  scheduler.NoteFinished(id);
  scheduler.RemoveJob(id);
  running.erase(id);
  stopping.erase(id);
  jobs.erase(id);
}

double Pool::SlotsOfExperiment(int experiment) const {
  return InSlots(UsedBy([&](const Work& work) { return work.experiment == experiment; }));
}

double Pool::SlotsOfQueue(const std::string& queue) const {
  return InSlots(UsedBy([&](const Work& work) { return IsWithin(work.queue, queue); }));
}

double Pool::SlotsOfUser(const std::string& user) const {
  return InSlots(UsedBy([&](const Work& work) { return work.user == user; }));
}

Pool::Places Pool::Where(JobId id) const {
  Places places;
  for (const Grant& grant : running.at(id))
    places.emplace(Raw(grant.node), std::ssize(grant.slots));
  return places;
}

bool Pool::IsWithin(std::string queue, const std::string& ancestor) const {
  while (!queue.empty() && queue != ancestor) queue = queues.at(queue).parent;
  return queue == ancestor;
}

Resources Pool::UsedBy(const std::function<bool(const Work&)>& chosen) const {
  Resources used;
  for (const auto& [id, grants] : running) {
    if (!chosen(jobs.at(id))) continue;
    for (const Grant& grant : grants) used.Add(grant.used);
  }
  return used;
}

bool Pool::WithinCaps(const Work& work, const Resources& more) const {
  const auto within = [&](const Amounts& cap, const std::function<bool(const Work&)>& counts) {
    return std::ranges::all_of(cap, [&](const auto& limit) {
      return more.Of(limit.first) == 0 || UsedBy(counts).Plus(more).Of(limit.first) <= limit.second;
    });
  };
  for (std::string name = work.queue; !name.empty(); name = queues.at(name).parent) {
    if (!within(queues.at(name).quota.cap,
                [&](const Work& other) { return IsWithin(other.queue, name); }))
      return false;
  }
  return within(
      (options.users.contains(work.user) ? options.users.at(work.user) : options.any_user).cap,
      [&](const Work& other) { return other.user == work.user; });
}

std::pair<std::vector<int64_t>, Resources> Pool::FreeOn(NodeId node) const {
  std::vector<int64_t> slots(nodes.at(node).slots.size(), kWholeSlot);
  Resources rest = nodes.at(node).capacity.Plus({std::ssize(slots) * kWholeSlot});
  for (const auto& [id, grants] : running) {
    for (const Grant& grant : grants) {
      if (grant.node != node) continue;
      rest.Add(grant.used, -1);
      for (const int slot : grant.slots)
        slots[slot] -= std::min(grant.used.slot_millis, kWholeSlot);
    }
  }
  return {slots, rest};
}

}  // namespace drover::scheduler
