#include "master/core/queues/scheduler_view.h"

#include <algorithm>

#include "master/core/jobs/gang.h"
#include "master/core/queues/constraints.h"
#include "master/core/queues/shapes.h"

namespace drover::core {
namespace {

template <typename Record>
scheduler::ClaimantSettings ClaimantSettingsIn(const Record& record) {
  return {.priority = record.priority(), .weight = record.weight(), .position = record.position()};
}

}  // namespace

scheduler::NodeSpec NodeSpecOf(const LiveAgent& agent) {
  using Status = scheduler::NodeSpec::Status;
  const v1::Agent& record = agent.record;
  scheduler::NodeSpec spec = NodeSpecOfInfo(record.info(), agent.pool->settings.max_aux_per_agent);
  const bool closed = record.closure().availability() != v1::AVAILABILITY_ENABLED &&
                      !record.closure().has_deadline();
  const v1::NodeHealth& health = record.health();
  spec.status = closed                                   ? Status::kClosed
                : !agent.session || !agent.stale.empty() ? Status::kDisconnected
                : !record.info().trouble().empty()       ? Status::kOutOfDisk
                : !health.hold_reason().empty() || health.probe_attempt_id() != 0
                    ? Status::kUnhealthy
                    : Status::kOnline;
  spec.on_probation = health.probation();
  spec.time_left = agent.time_left;
  if (!health.warning().empty()) spec.taints.push_back({.key = "drover/suspected", .soft = true});
  spec.slots_closed_reason = record.info().gpu_trouble();
  for (int slot = 0; slot < record.info().devices_size(); ++slot) {
    spec.slots[slot].closed = closed || !spec.slots_closed_reason.empty() ||
                              record.info().devices(slot).taken() ||
                              record.closed_slots().contains(record.info().devices(slot).uuid());
  }
  return spec;
}

scheduler::ClaimantId ClaimantOf(Reference reference) {
  return scheduler::ClaimantId{2 * reference.id + (reference.is_job() ? 0 : 1)};
}

void AddToScheduler(const LiveJob& job, JobId id) {
  const v1::JobSpec& spec = job.spec();
  const v1::Job& record = *job.record;
  scheduler::JobProperties properties = {
      .claimant =
          ClaimantOf(job.experiment != nullptr ? Reference(job.experiment->id()) : job.id()),
      .queue = job.queue->name(),
      .user = *job.owner,
      .spare = id != job.id()};
  if (!properties.spare) {
    properties.preemptible = spec.preemptible();
    properties.was_interrupted = record.interruptions() > 0;
    properties.time_limit = LongestRunOf(spec);
    properties.time_run = FromProto(record.time_run());
    properties.queue_time =
        FromProto(record.has_queue_time() ? record.queue_time() : record.create_time());
  }
  job.pool->scheduler.AddJob(id, properties, ClaimantSettingsOf(job));
  auto& labels = job.shared_spec->task_labels;
  if (!labels) labels = std::make_shared<const std::vector<scheduler::Labels>>(TaskLabelsOf(spec));
  if (!labels->empty()) job.pool->scheduler.SetLabels(id, labels);
}

void StorePastUsage(State& state, const LiveJob& job) {
  const scheduler::Scheduler& scheduler = job.pool->scheduler;
  v1::PastUsage& record = state.effects.changes.past_usage[{job.pool->settings.name, *job.owner}];
  record.Clear();
  if (const std::optional<scheduler::PastUsage> usage = scheduler.PastUsageOf(*job.owner)) {
    record.set_share(usage->share);
    *record.mutable_time() = ToProto(usage->time);
  }
  for (const auto& [size_class, counts] : scheduler.RunTimesOf(*job.owner)) {
    v1::PastUsage::RunTimes& run_times = *record.add_run_times();
    run_times.set_size_class(size_class);
    run_times.mutable_counts()->Add(counts.begin(), counts.end());
  }
}

void RestorePastUsage(Pool& pool, const std::string& owner, const v1::PastUsage& record) {
  if (record.has_time())
    pool.scheduler.SetPastUsage(owner, {record.share(), FromProto(record.time())});
  scheduler::RunTimes history;
  for (const v1::PastUsage::RunTimes& run_times : record.run_times()) {
    scheduler::Histogram& counts = history[run_times.size_class()];
    std::copy_n(run_times.counts().begin(),
                std::min<size_t>(run_times.counts_size(), counts.size()), counts.begin());
  }
  pool.scheduler.SetRunTimes(owner, history);
}

scheduler::ClaimantSettings ClaimantSettingsOf(const LiveJob& job) {
  return job.experiment != nullptr ? ClaimantSettingsOf(*job.experiment)
                                   : ClaimantSettingsIn(*job.record);
}

scheduler::ClaimantSettings ClaimantSettingsOf(const LiveExperiment& experiment) {
  scheduler::ClaimantSettings settings = ClaimantSettingsIn(*experiment.record);
  if (const v1::Experiment& record = *experiment.record;
      record.has_max_slots() || experiment.spec->has_max_slots()) {
    settings.max_slot_millis =
        std::min(record.has_max_slots() ? record.max_slots() : experiment.spec->max_slots(),
                 settings.max_slot_millis / scheduler::kWholeSlot) *
        scheduler::kWholeSlot;
  }
  return settings;
}

}  // namespace drover::core
