#include "master/core/gang.h"

#include <algorithm>

#include "master/core/shapes.h"

namespace drover::core {
namespace {

void AddShape(scheduler::Demand& demand, const v1::Role& role, int count) {
  demand.shapes.push_back(ShapeOf(role, count));
  demand.may_span = role.may_span() && role.resources().slots() > 1;
}

}  // namespace

std::optional<Gang> NextGang(const v1::JobSpec& spec, const v1::Job& job) {
  struct Tally {
    std::vector<int> pending;
    int placed = 0;
    int started = 0;
  };
  std::vector<Tally> tallies(spec.roles_size());
  for (int rank = 0; rank < job.tasks_size(); ++rank) {
    const v1::Task& task = job.tasks(rank);
    Tally& tally = tallies[task.role()];
    if (task.state() == v1::TASK_STATE_PENDING) {
      tally.pending.push_back(rank);
    } else {
      ++tally.placed;
      if (task.state() != v1::TASK_STATE_STARTING) ++tally.started;
    }
  }
  const auto has_started = [&](const std::string& name) {
    const auto role = std::find_if(spec.roles().begin(), spec.roles().end(),
                                   [&](const v1::Role& each) { return each.name() == name; });
    return tallies[role - spec.roles().begin()].started >= role->min_replicas();
  };

  Gang gang;
  std::optional<int> with_spare_task;
  for (int i = 0; i < spec.roles_size(); ++i) {
    const v1::Role& role = spec.roles(i);
    const std::vector<int>& pending = tallies[i].pending;
    if (pending.empty() ||
        !std::all_of(role.start_after().begin(), role.start_after().end(), has_started)) {
      continue;
    }
    if (const int missing = role.min_replicas() - tallies[i].placed; missing > 0) {
      AddShape(gang.demand, role, missing);
      gang.ranks.emplace_back(pending.begin(), pending.begin() + missing);
      gang.repairs = gang.repairs || std::ranges::any_of(pending, [&](int rank) {
                       return job.tasks(rank).attempt_id() >= job.run_first_attempt();
                     });
    } else if (!with_spare_task) {
      with_spare_task = i;
    }
  }
  if (gang.ranks.empty()) {
    if (!with_spare_task) return std::nullopt;
    AddShape(gang.demand, spec.roles(*with_spare_task), 1);
    gang.ranks.push_back({tallies[*with_spare_task].pending.front()});
  }
  return gang;
}

std::vector<scheduler::Demand> MinimumDemands(const v1::JobSpec& spec) {
  std::vector<scheduler::Demand> demands(1);
  for (const v1::Role& role : spec.roles()) {
    AddShape(role.start_after().empty() ? demands.front() : demands.emplace_back(), role,
             role.min_replicas());
  }
  return demands;
}

}  // namespace drover::core
