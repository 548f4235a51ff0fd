#include "master/scheduler/state.h"

#include <algorithm>

#include "master/scheduler/fit.h"

namespace drover::scheduler {
namespace {

// How long room is kept for a moved job once it has stopped. It may be saving its files, or paused.
constexpr absl::Duration kTimeToReturn = absl::Minutes(2);

}  // namespace

void State::Occupy(Job& job, const Grant& grant, std::shared_ptr<const Match> match) {
  if (!job.run) job.run = std::make_unique<Job::Run>(Job::Run{.start = now, .saved = now});
  if (job.spare) running_spares.insert(job.id);
  if (job.preemptible || job.spare) {
    if (const absl::Time end = entitlement.ProtectedUntil(job); end > now)
      timers.emplace(end, job.id);
  }
  job.run->used.Add(grant.used);
  job.run->nodes.push_back(grant.node);
  use(grant.node).occupants.push_back({&job, grant, std::move(match)});
  // An affinity may have waited for this task.
  if (labels.contains(job.id)) NoteRoom(grant.node);
  nodes.Take(grant);
}

void State::Vacate(Job& job, const Grant& grant) {
  std::vector<NodeUse::Occupant>& occupants = use(grant.node).occupants;
  occupants.erase(std::ranges::find_if(occupants, [&](const NodeUse::Occupant& occupant) {
    return occupant.job == &job && occupant.grant.slots == grant.slots &&
           occupant.grant.used == grant.used;
  }));
  nodes.Release(grant);
  if (const auto move = moves.find(job.id); move != moves.end())
    move->second.second = now + kTimeToReturn;
  NoteRoom(grant.node);
  Update(job, [&] {
    Job::Run& run = *job.run;
    run.used.Add(grant.used, -1);
    *std::ranges::find(run.nodes, grant.node) = run.nodes.back();
    run.nodes.pop_back();
    if (!run.nodes.empty()) return;
    running_spares.erase(job.id);
    job.time_run += std::max(now - run.start, absl::ZeroDuration());
    job.run.reset();
    job.leaving = false;
  });
}

void State::SetLeaving(Job& job, bool leaving) {
  Update(job, [&] { job.leaving = leaving; });
}

void State::NoteRoom(NodeId id) {
  constexpr size_t kMaxFreedNodes = 256;
  freed.push_back(id);
  if (freed.size() > kMaxFreedNodes) freed.pop_front();
  ++freed_count;
  for (const NodeUse::HeldTask& held_task : use(id).held_tasks) {
    held_task.hold->start.reset();
    if (held_task.hold->nominated) ready_nominations[held_task.hold->serial] = held_task.hold->job;
  }
  changed = true;
}

std::vector<const NodeUse::Occupant*> State::TasksSelectedBy(const Constraint& constraint) const {
  std::vector<const NodeUse::Occupant*> tasks;
  if (!constraint.selector) return tasks;
  for (const NodeUse& node : uses) {
    for (const NodeUse::Occupant& task : node.occupants) {
      const auto known = labels.find(task.job->id);
      if (known != labels.end() && Holds(*constraint.selector, known->second->at(task.grant.role)))
        tasks.push_back(&task);
    }
  }
  return tasks;
}

Peers State::PeersOf(const Request& request) const {
  Peers peers;
  for (const Constraint& constraint : request.constraints) {
    std::vector<NodeId>& found = peers.emplace_back(constraint.placed);
    for (const NodeUse::Occupant* task : TasksSelectedBy(constraint)) {
      if (!task->job->leaving || constraint.kind == Constraint::Kind::kAntiAffinity)
        found.push_back(task->grant.node);
    }
  }
  return peers;
}

bool State::NeedsAsPeer(const Job& job, const Job& other) const {
  return std::ranges::any_of(job.lane->request.constraints, [&](const Constraint& constraint) {
    if (constraint.weight > 0 || constraint.kind == Constraint::Kind::kAntiAffinity) return false;
    if (!constraint.selector)
      return !constraint.placed.empty() && other.spare && other.claimant == job.claimant;
    const auto known = labels.find(other.id);
    return known != labels.end() && std::ranges::any_of(*known->second, [&](const Labels& of_role) {
             return Holds(*constraint.selector, of_role);
           });
  });
}

bool State::MayNominate(const Job& job) const {
  constexpr int kMaxNominations = 3;
  const auto count = nominations_in_plan.find(job.id);
  return count == nominations_in_plan.end() || count->second < kMaxNominations;
}

bool State::IsPossible(Lane& lane, Branch* account) {
  if (lane.possible_at != config_version) {
    lane.possible_at = config_version;
    lane.possible = !ExceedsAlone(*lane.group, account, lane.request.total) &&
                    !Fit(idle, lane.request, options).empty();
  }
  return lane.possible;
}

std::optional<Shares::Excess> State::ExceedsAlone(Branch& group, Branch* account,
                                                  const Resources& need) const {
  return shares.Exceeds(group, account, need, [](const Branch& /*scope*/) { return Resources(); });
}

}  // namespace drover::scheduler
