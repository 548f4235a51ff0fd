#include "master/core/queues/reordering.h"

#include <algorithm>

#include "common/base/status.h"
#include "master/core/jobs/jobs.h"
#include "master/core/queues/queues.h"
#include "master/core/queues/scheduler_view.h"
#include "master/core/submit.h"

namespace drover::core {
namespace {

// How far from its anchor a moved entry is put. It is less than the gap between neighbours, and a
// double still adds it exactly to an identifier in the billions.
constexpr double kPositionStep = 1.0 / (1 << 20);

// Where a job or an experiment is queued, in one form for both.
struct QueueEntry {
  Pool* pool;
  std::string queue;
  std::string owner;
  const v1::JobSpec* spec;
  std::vector<LiveJob*> jobs;
  int priority;
  double position;
};

QueueEntry QueueEntryOf(State& /*state*/, LiveJob& job) {
  return {job.pool,
          job.queue->name(),
          *job.owner,
          &job.spec(),
          {&job},
          job.record->priority(),
          job.record->position()};
}

QueueEntry QueueEntryOf(State& state, LiveExperiment& experiment) {
  const v1::Experiment& record = *experiment.record;
  QueueEntry entry = {&state.pools.at(record.pool()),
                      record.queue(),
                      record.owner(),
                      &experiment.spec->trial(),
                      {},
                      record.priority(),
                      record.position()};
  for (const JobId id : experiment.trials) entry.jobs.push_back(&state.jobs.at(id));
  return entry;
}

absl::StatusOr<QueueEntry> FindQueueEntry(State& state, Reference target) {
  return WithTarget(state, target, [&](auto& live) -> absl::StatusOr<QueueEntry> {
    if (const LiveExperiment* parent = ParentOf(live)) {
      return absl::FailedPreconditionError(
          absl::StrCat(target.ToString(), " is a trial, and stands where ",
                       Reference(parent->id()).ToString(), " does; use that"));
    }
    return QueueEntryOf(state, live);
  });
}

void SetPoolAndQueue(LiveJob& /*job*/, const QueueEntry& /*place*/) {}
void SetPoolAndQueue(LiveExperiment& experiment, const QueueEntry& entry) {
  experiment.record->set_pool(entry.pool->settings.name);
  experiment.record->set_queue(entry.queue);
}

absl::Status ApplyQueueEntry(State& state, Reference target, const QueueEntry& entry,
                             std::optional<double> weight) {
  return WithTarget(state, target, [&](auto& live) {
    live.record->set_priority(entry.priority);
    live.record->set_position(entry.position);
    if (weight) live.record->set_weight(*weight);
    SetPoolAndQueue(live, entry);
    state.Touch(live);
    // A trial's record shows its experiment's priority and weight.
    for (LiveJob* job : entry.jobs) {
      job->record->set_priority(live.record->priority());
      job->record->set_weight(live.record->weight());
      state.Touch(*job);
    }
    entry.pool->scheduler.SetClaimantSettings(ClaimantOf(target), ClaimantSettingsOf(live));
    return absl::OkStatus();
  });
}

absl::Status ChoosePoolAndQueue(State& state, const v1::MoveRequest& request, QueueEntry& entry,
                                v1::UpdateResponse& response) {
  Pool* pool = entry.pool;
  if (!request.pool().empty()) {
    ASSIGN_OR_RETURN(pool, FindPool(state, request.pool()));
  }
  std::string queue = request.queue();
  if (queue.empty())
    queue = pool->queues.contains(entry.queue) ? entry.queue : scheduler::kDefaultQueue;
  if (pool == entry.pool && queue == entry.queue) return absl::OkStatus();
  if (std::ranges::any_of(entry.jobs, [](const LiveJob* job) { return job->attempts > 0; })) {
    return absl::FailedPreconditionError(request.reference() +
                                         " has running tasks; pause it, move it and resume it");
  }
  RETURN_IF_ERROR(
      CheckCanRun(state, *pool, queue, entry.owner, *entry.spec, *response.mutable_warnings()));
  entry.pool = pool;
  entry.queue = queue;
  return absl::OkStatus();
}

absl::Status ChoosePosition(State& state, const v1::MoveRequest& request, QueueEntry& entry) {
  if (request.front()) entry.position = -absl::ToDoubleSeconds(state.now - absl::UnixEpoch());
  if (request.back())
    entry.position = static_cast<double>(state.jobs.last_id()) + 1 - kPositionStep;
  if (!request.has_before() && !request.has_after()) return absl::OkStatus();

  ASSIGN_OR_RETURN(const Reference anchor,
                   Reference::Parse(request.has_before() ? request.before() : request.after()));
  const absl::StatusOr<QueueEntry> other = FindQueueEntry(state, anchor);
  if (!other.ok()) return absl::FailedPreconditionError(other.status().message());
  if (other->pool != entry.pool || other->queue != entry.queue) {
    return absl::FailedPreconditionError(absl::StrCat(
        anchor.ToString(), " is in queue ", other->queue, " of pool ", other->pool->settings.name));
  }
  entry.position = other->pool->scheduler.PositionOf(ClaimantOf(anchor)).value_or(other->position) +
                   (request.has_before() ? -kPositionStep : kPositionStep);
  if (entry.pool->settings.scheduler.rules().by_priority) entry.priority = other->priority;
  return absl::OkStatus();
}

void WarnOfLimitedReordering(State& state, const v1::MoveRequest& request, const QueueEntry& entry,
                             v1::UpdateResponse& response) {
  const scheduler::Options& options = entry.pool->settings.scheduler;
  if (!request.front() && !request.back() && !request.has_before() && !request.has_after()) return;
  if (options.rules().by_cost) {
    response.add_warnings(absl::StrCat("warning: a position has no effect in pool ",
                                       entry.pool->settings.name, ", whose scheduler is ",
                                       options.rules().name));
  } else if (options.share_by_user && state.jobs.owners().size() > 1) {
    response.add_warnings(absl::StrCat("warning: this orders it only among ", entry.owner,
                                       "'s jobs, since users have shares in pool ",
                                       entry.pool->settings.name));
  }
}

}  // namespace

absl::Status LimitSlots(State& state, Reference target, int64_t slots) {
  if (target.is_job()) return Invalid("max_slots: is for experiments");
  RETURN_IF_ERROR(FindQueueEntry(state, target).status());
  LiveExperiment& experiment = state.experiments.at(ExperimentId{target.id});
  if (static_cast<double>(slots) < experiment.spec->trial().roles(0).resources().slots())
    return Invalid("max_slots: is less than one trial needs");
  experiment.record->set_max_slots(slots);
  return absl::OkStatus();
}

absl::StatusOr<v1::UpdateResponse> ChangePriority(State& state, Reference target,
                                                  std::optional<int> priority,
                                                  std::optional<double> weight) {
  ASSIGN_OR_RETURN(QueueEntry entry, FindQueueEntry(state, target));
  entry.priority = priority.value_or(entry.priority);
  RETURN_IF_ERROR(ApplyQueueEntry(state, target, entry, weight));
  v1::UpdateResponse response;
  WarnOfIgnoredSettings(*entry.pool, priority.has_value(), weight.has_value(),
                        *response.mutable_warnings());
  return response;
}

absl::StatusOr<v1::UpdateResponse> MoveWork(State& state, Reference target,
                                            const v1::MoveRequest& request) {
  ASSIGN_OR_RETURN(QueueEntry entry, FindQueueEntry(state, target));
  v1::UpdateResponse response;
  RETURN_IF_ERROR(ChoosePoolAndQueue(state, request, entry, response));
  RETURN_IF_ERROR(ChoosePosition(state, request, entry));
  WarnOfLimitedReordering(state, request, entry, response);
  // A claimant has one queue, so all of its jobs leave before any comes back.
  std::vector<LiveJob*> moving;
  for (LiveJob* job : entry.jobs) {
    if (job->queue == &entry.pool->queues.at(entry.queue)) continue;
    moving.emplace_back(job)->pool->scheduler.RemoveJob(job->id());
  }
  for (LiveJob* job : moving) Enqueue(*job, *entry.pool, entry.queue);
  RETURN_IF_ERROR(ApplyQueueEntry(state, target, entry, std::nullopt));
  return response;
}

}  // namespace drover::core
