#include "master/core/jobs/gang.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "common/base/time.h"
#include "master/core/jobs/tasks.h"
#include "master/core/queues/constraints.h"

namespace drover::core {
namespace {

void AddRunningTasks(const State& state, const v1::Job& job, DemandBuilder& demand) {
  for (const v1::Task& task : job.tasks()) {
    if (const v1::Attempt* attempt = state.attempts.Find(AttemptId{task.attempt_id()}))
      demand.AddRunningTask(task.role(), task.replica(), state.agents.at(attempt->agent()).node);
  }
}

// Forbids the job's excluded and unfit agents, and prefers to avoid those on which its tasks have
// failed. The most recent of these weighs most, and each outweighs the job's own preferences.
void AvoidFailedAgents(const v1::Job& job, scheduler::Demand& demand) {
  auto excluded = job.troubles().excluded_agents();
  if (job.troubles().has_unfit_until()) excluded.MergeFrom(job.troubles().unfit_agents());
  for (scheduler::TaskShape& shape : demand.shapes) {
    if (!excluded.empty())
      shape.selector.required.push_back(
          {"agent", scheduler::Requirement::Operator::kNotIn, {excluded.begin(), excluded.end()}});
  }
  int weight = 1000;
  for (const std::string& agent : job.troubles().suspects()) {
    for (scheduler::TaskShape& shape : demand.shapes) {
      shape.selector.preferred.push_back(
          {weight, {{"agent", scheduler::Requirement::Operator::kNotIn, {agent}}}});
    }
    weight *= 2;
  }
}

// Returns for how long a job's tasks need their nodes. It is rounded up by as much as a twentieth,
// since the scheduler evaluates every node for each distinct value.
double RunSecondsOf(const v1::JobSpec& spec) {
  constexpr double kStep = 1.05;
  if (spec.preemptible()) return 0;
  return std::pow(kStep,
                  std::ceil(std::log(absl::ToDoubleSeconds(LongestRunOf(spec))) / std::log(kStep)));
}

}  // namespace

absl::Duration LongestRunOf(const v1::JobSpec& spec) {
  return spec.has_time_limit() ? FromProto(spec.time_limit()) + FromProto(spec.grace_period())
                               : absl::InfiniteDuration();
}

std::vector<bool> RolesThatMayStart(const v1::JobSpec& spec, const v1::Job& job) {
  const auto holds = [&](const v1::StartCondition& condition) {
    const auto role = std::find_if(
        spec.roles().begin(), spec.roles().end(),
        [&](const v1::Role& candidate) { return candidate.name() == condition.role(); });
    const auto counts = [&](const v1::Task& task) {
      return task.role() == role - spec.roles().begin() &&
             (task.state() == v1::TASK_STATE_SUCCEEDED ||
              (!condition.completed() && task.state() == v1::TASK_STATE_RUNNING &&
               !task.unready()));
    };
    return std::count_if(job.tasks().begin(), job.tasks().end(), counts) >=
           (condition.has_tasks() ? condition.tasks() : role->min_replicas());
  };
  std::vector<bool> may_start;
  for (const v1::Role& role : spec.roles()) {
    const auto& conditions = role.start_after();
    const auto met = std::count_if(conditions.begin(), conditions.end(), holds);
    may_start.push_back(met == conditions.size() || (met > 0 && role.start_after_any()));
  }
  return may_start;
}

std::optional<Gang> NextGang(const State& state, const v1::JobSpec& spec, const v1::Job& job) {
  struct RoleTasks {
    std::vector<int> pending;
    // The tasks that count towards the role's minimum.
    int placed = 0;
  };
  std::vector<RoleTasks> role_tasks(spec.roles_size());
  bool has_live_task = false;
  for (int rank = 0; rank < job.tasks_size(); ++rank) {
    const v1::Task& task = job.tasks(rank);
    if (task.state() == v1::TASK_STATE_PENDING) {
      role_tasks[task.role()].pending.push_back(rank);
    } else if (task.state() != v1::TASK_STATE_REMOVED && !task.spare()) {
      ++role_tasks[task.role()].placed;
      has_live_task = has_live_task || IsLive(task);
    }
  }

  const std::vector<bool> may_start = RolesThatMayStart(spec, job);
  Gang gang;
  DemandBuilder demand(spec);
  const auto add = [&](int rank) {
    gang.ranks.resize(demand.AddTask(job.tasks(rank).role(), job.tasks(rank).replica()) + 1);
    gang.ranks.back().push_back(rank);
  };
  std::optional<int> role_with_extra_task;
  for (int i = 0; i < spec.roles_size(); ++i) {
    const v1::Role& role = spec.roles(i);
    const std::vector<int>& pending = role_tasks[i].pending;
    if (pending.empty() || !may_start[i]) continue;
    if (const int missing =
            std::min(role.min_replicas() - role_tasks[i].placed, static_cast<int>(pending.size()));
        missing > 0) {
      for (const int rank : std::span(pending).first(missing)) {
        add(rank);
        gang.repairs = gang.repairs || job.tasks(rank).attempt_id() >= job.run_first_attempt();
      }
    } else if (!role_with_extra_task) {
      role_with_extra_task = i;
    }
  }
  if (gang.ranks.empty()) {
    if (!role_with_extra_task) return std::nullopt;
    add(role_tasks[*role_with_extra_task].pending.front());
    // One task is never spare, or the remaining tasks of a job could starve at the lowest priority.
    gang.spare = has_live_task;
  }
  if (HasConstraints(spec)) AddRunningTasks(state, job, demand);
  gang.demand = std::move(demand).Build();
  AvoidFailedAgents(job, gang.demand);
  for (scheduler::TaskShape& shape : gang.demand.shapes)
    shape.selector.run_seconds = RunSecondsOf(spec);
  return gang;
}

std::vector<scheduler::Demand> MinimumDemands(const v1::JobSpec& spec) {
  std::vector<DemandBuilder> gangs(1, DemandBuilder(spec));
  for (int index = 0; index < spec.roles_size(); ++index) {
    const v1::Role& role = spec.roles(index);
    if (role.replicas() == 0) continue;
    const bool at_once = role.start_after().empty() && role.min_replicas() > 0;
    DemandBuilder& gang = at_once ? gangs.front() : gangs.emplace_back(spec);
    for (int replica = 0; replica < std::max(role.min_replicas(), 1); ++replica)
      gang.AddTask(index, replica);
  }
  std::vector<scheduler::Demand> demands;
  for (DemandBuilder& gang : gangs) {
    if (!gang.empty()) demands.push_back(std::move(gang).Build());
  }
  return demands;
}

}  // namespace drover::core
