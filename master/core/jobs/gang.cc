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

// The most tasks that the role needs at once.
int MinimumOf(const v1::Role& role) {
  return role.max_running() > 0 ? std::min(role.min_replicas(), role.max_running())
                                : role.min_replicas();
}

struct RoleTasks {
  std::vector<int> pending;
  // These two leave out spare tasks, which do not count towards the role's minimum.
  int live = 0;
  int ended = 0;
  // The tasks that count towards `max_running`. One whose failure has yet to be judged is among
  // them, so that nothing starts in its place if the job is about to fail.
  int occupied = 0;
  bool any_has_ended = false;
};

std::vector<RoleTasks> TasksByRole(const v1::JobSpec& spec, const v1::Job& job) {
  std::vector<RoleTasks> roles(spec.roles_size());
  for (int rank = 0; rank < job.tasks_size(); ++rank) {
    const v1::Task& task = job.tasks(rank);
    RoleTasks& tasks = roles[task.role()];
    if (task.state() == v1::TASK_STATE_PENDING) {
      tasks.pending.push_back(rank);
    } else if (task.state() != v1::TASK_STATE_REMOVED && !task.spare()) {
      ++(IsLive(task) ? tasks.live : tasks.ended);
    }
    tasks.occupied += IsLive(task) ? 1 : 0;
    tasks.any_has_ended = tasks.any_has_ended || HasEnded(task);
  }
  for (const v1::Attempt& attempt : job.troubles().unjudged())
    ++roles[job.tasks(attempt.rank()).role()].occupied;
  return roles;
}

// Returns how many of the role's tasks must start together to bring it up to its minimum. Under
// `max_running`, a task that ends leaves its place in the minimum to the next, and those that
// follow the first gang need not wait for each other.
int MissingTasks(const v1::Role& role, const RoleTasks& tasks) {
  const int pending = static_cast<int>(tasks.pending.size());
  if (role.max_running() == 0)
    return std::min(role.min_replicas() - tasks.live - tasks.ended, pending);
  return std::min({MinimumOf(role) - tasks.live, role.max_running() - tasks.occupied,
                   tasks.any_has_ended ? 1 : pending});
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
           (condition.has_tasks()   ? condition.tasks()
            : condition.completed() ? role->min_replicas()
                                    : MinimumOf(*role));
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
  const std::vector<RoleTasks> role_tasks = TasksByRole(spec, job);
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
    const bool limited = role.max_running() > 0;
    if (pending.empty() || !may_start[i] ||
        (limited && role_tasks[i].occupied >= role.max_running()))
      continue;
    if (const int missing = MissingTasks(role, role_tasks[i]); missing > 0) {
      for (const int rank : std::span(pending).first(missing)) {
        add(rank);
        // Tasks that take turns cannot depend on each other, so the rest run on while one waits.
        if (!limited)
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
    gang.spare =
        std::ranges::any_of(role_tasks, [](const RoleTasks& tasks) { return tasks.live > 0; });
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
    for (int replica = 0; replica < std::max(MinimumOf(role), 1); ++replica)
      gang.AddTask(index, replica);
  }
  std::vector<scheduler::Demand> demands;
  for (DemandBuilder& gang : gangs) {
    if (!gang.empty()) demands.push_back(std::move(gang).Build());
  }
  return demands;
}

}  // namespace drover::core
