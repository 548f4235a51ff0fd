#include "master/scheduler/state.h"

#include <algorithm>

#include "master/scheduler/fit.h"

namespace drover::scheduler {

void State::Occupy(Job& job, const Grant& grant) {
  if (!job.run) job.run = std::make_unique<Job::Run>(Job::Run{.start = now, .saved = now});
  if (job.spare) running_spares.insert(job.id);
  job.run->used.Add(grant.used);
  job.run->nodes.push_back(grant.node);
  use(grant.node).occupants.push_back({&job, grant});
  nodes.Take(grant);
}

void State::Vacate(Job& job, const Grant& grant) {
  std::vector<NodeUse::Occupant>& occupants = use(grant.node).occupants;
  occupants.erase(std::ranges::find_if(occupants, [&](const NodeUse::Occupant& occupant) {
    return occupant.job == &job && occupant.grant.slots == grant.slots &&
           occupant.grant.used == grant.used;
  }));
  nodes.Release(grant);
  NoteRoom(grant.node);
  Update(job, [&] {
    Job::Run& run = *job.run;
    run.used.Add(grant.used, -1);
    *std::ranges::find(run.nodes, grant.node) = run.nodes.back();
    run.nodes.pop_back();
    if (!run.nodes.empty()) return;
    running_spares.erase(job.id);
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
