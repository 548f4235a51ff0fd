#include "master/core/standing.h"

#include <algorithm>

#include "common/status.h"
#include "master/core/jobs.h"
#include "master/core/queues.h"
#include "master/core/submit.h"
#include "master/core/terms.h"

namespace drover::core {
namespace {

// Between neighbours, and still exact for identifiers in the billions.
constexpr double kStep = 1.0 / (1 << 20);

// What jobs and experiments have in common here.
struct Standing {
  Pool* pool;
  std::string queue;
  std::string owner;
  const v1::JobSpec* spec;
  std::vector<LiveJob*> jobs;
  int priority;
  double position;
};

Standing Describe(State& /*state*/, LiveJob& job) {
  return {job.pool, job.queue->name(),     *job.owner,           &job.spec(),
          {&job},   job.record.priority(), job.record.position()};
}

Standing Describe(State& state, LiveExperiment& experiment) {
  const v1::Experiment& record = experiment.record;
  Standing standing = {&state.pools.at(record.pool()),
                       record.queue(),
                       record.owner(),
                       &experiment.spec->trial(),
                       {},
                       record.priority(),
                       record.position()};
  for (const JobId id : experiment.trials) standing.jobs.push_back(&state.jobs.at(id));
  return standing;
}

absl::StatusOr<Standing> StandingOf(State& state, Reference target) {
  return WithTarget(state, target, [&](auto& live) -> absl::StatusOr<Standing> {
    if (const LiveExperiment* parent = ParentOf(live)) {
      return absl::FailedPreconditionError(
          absl::StrCat(target.ToString(), " is a trial, and stands where ",
                       Reference(parent->id()).ToString(), " does; use that"));
    }
    return Describe(state, live);
  });
}

void NoteHome(LiveJob& /*job*/, const Standing& /*standing*/) {}
void NoteHome(LiveExperiment& experiment, const Standing& standing) {
  experiment.record.set_pool(standing.pool->settings.name);
  experiment.record.set_queue(standing.queue);
}

absl::Status Store(State& state, Reference target, const Standing& standing,
                   std::optional<double> weight) {
  return WithTarget(state, target, [&](auto& live) {
    live.record.set_priority(standing.priority);
    live.record.set_position(standing.position);
    if (weight) live.record.set_weight(*weight);
    NoteHome(live, standing);
    state.Touch(live);
    // Trials show their experiment's claim.
    for (LiveJob* job : standing.jobs) {
      job->record.set_priority(live.record.priority());
      job->record.set_weight(live.record.weight());
      state.Touch(*job);
    }
    standing.pool->scheduler.SetClaim(ClaimantOf(target), ClaimOf(live));
    return absl::OkStatus();
  });
}

absl::Status ChooseHome(State& state, const v1::MoveRequest& request, Standing& standing,
                        v1::UpdateResponse& response) {
  Pool* pool = standing.pool;
  if (!request.pool().empty()) {
    ASSIGN_OR_RETURN(pool, FindPool(state, request.pool()));
  }
  std::string queue = request.queue();
  if (queue.empty())
    queue = pool->queues.contains(standing.queue) ? standing.queue : scheduler::kDefaultQueue;
  if (pool == standing.pool && queue == standing.queue) return absl::OkStatus();
  if (std::ranges::any_of(standing.jobs, [](const LiveJob* job) { return job->attempts > 0; })) {
    return absl::FailedPreconditionError(request.reference() +
                                         " has running tasks; pause it, move it and resume it");
  }
  RETURN_IF_ERROR(
      CheckHome(state, *pool, queue, standing.owner, *standing.spec, *response.mutable_warnings()));
  standing.pool = pool;
  standing.queue = queue;
  return absl::OkStatus();
}

absl::Status ChoosePlace(State& state, const v1::MoveRequest& request, Standing& standing) {
  if (request.front()) standing.position = -absl::ToDoubleSeconds(state.now - absl::UnixEpoch());
  if (request.back()) standing.position = static_cast<double>(state.counters.job) + 1 - kStep;
  if (!request.has_before() && !request.has_after()) return absl::OkStatus();

  ASSIGN_OR_RETURN(const Reference anchor,
                   Reference::Parse(request.has_before() ? request.before() : request.after()));
  const absl::StatusOr<Standing> other = StandingOf(state, anchor);
  if (!other.ok()) return absl::FailedPreconditionError(other.status().message());
  if (other->pool != standing.pool || other->queue != standing.queue) {
    return absl::FailedPreconditionError(absl::StrCat(
        anchor.ToString(), " is in queue ", other->queue, " of pool ", other->pool->settings.name));
  }
  standing.position =
      other->pool->scheduler.PositionOf(ClaimantOf(anchor)).value_or(other->position) +
      (request.has_before() ? -kStep : kStep);
  if (standing.pool->settings.scheduler.rules().by_priority) standing.priority = other->priority;
  return absl::OkStatus();
}

}  // namespace

absl::Status LimitSlots(State& state, Reference target, int64_t slots) {
  if (target.is_job()) return Invalid("max_slots: is for experiments");
  RETURN_IF_ERROR(StandingOf(state, target).status());
  LiveExperiment& experiment = state.experiments.at(ExperimentId{target.id});
  if (static_cast<double>(slots) < experiment.spec->trial().roles(0).resources().slots())
    return Invalid("max_slots: is less than one trial needs");
  experiment.record.set_max_slots(slots);
  return absl::OkStatus();
}

absl::StatusOr<v1::UpdateResponse> ChangeClaim(State& state, Reference target,
                                               std::optional<int> priority,
                                               std::optional<double> weight) {
  ASSIGN_OR_RETURN(Standing standing, StandingOf(state, target));
  standing.priority = priority.value_or(standing.priority);
  RETURN_IF_ERROR(Store(state, target, standing, weight));
  v1::UpdateResponse response;
  WarnOfIdleClaims(*standing.pool, priority.has_value(), weight.has_value(),
                   *response.mutable_warnings());
  return response;
}

absl::StatusOr<v1::UpdateResponse> MoveWork(State& state, Reference target,
                                            const v1::MoveRequest& request) {
  ASSIGN_OR_RETURN(Standing standing, StandingOf(state, target));
  v1::UpdateResponse response;
  RETURN_IF_ERROR(ChooseHome(state, request, standing, response));
  RETURN_IF_ERROR(ChoosePlace(state, request, standing));
  // A claimant has one queue, so all of its jobs leave before any comes back.
  std::vector<LiveJob*> moving;
  for (LiveJob* job : standing.jobs) {
    if (job->queue == &standing.pool->queues.at(standing.queue)) continue;
    moving.emplace_back(job)->pool->scheduler.RemoveJob(job->id());
  }
  for (LiveJob* job : moving) Enqueue(*job, *standing.pool, standing.queue);
  RETURN_IF_ERROR(Store(state, target, standing, std::nullopt));
  return response;
}

}  // namespace drover::core
