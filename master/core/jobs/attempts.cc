#include "master/core/jobs/attempts.h"

#include <absl/strings/str_cat.h>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/model/collected_metrics.h"
#include "common/model/endpoints.h"
#include "common/model/pod.h"
#include "common/model/reference.h"
#include "master/core/experiments/experiments.h"
#include "master/core/jobs/checkpoints.h"
#include "master/core/jobs/failure_attribution.h"
#include "master/core/jobs/files.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/launch.h"
#include "master/core/jobs/liveness.h"
#include "master/core/jobs/log_policies.h"
#include "master/core/jobs/pods.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/spares.h"
#include "master/core/jobs/time_limits.h"
#include "master/core/jobs/waste.h"
#include "master/core/nodes/quarantine.h"
#include "master/core/queues/scheduler_view.h"
#include "master/core/queues/shapes.h"

namespace drover::core {
namespace {

// Below the kernel's ephemeral ports, and clear of the 29400 and 29500 that PyTorch defaults to.
constexpr int kFirstPort = 27000;
constexpr int kPorts = 2000;
constexpr int kMaxGivenUpAttempts = 256;

// Agents that share a host do not know each other's ports, so the search starts from a number
// that is unique in the cluster.
int PickFreePort(const State& state, const LiveAgent& agent, int64_t attempt_id) {
  absl::btree_set<int> taken;
  for (const AttemptId id : agent.attempts) taken.insert(state.attempts.at(id).port());
  int port = 0;
  for (int step = 0; step < kPorts && (port == 0 || taken.contains(port) ||
                                       state.settings.reserved_ports.contains(port));
       ++step) {
    port = kFirstPort + static_cast<int>((attempt_id + step) % kPorts);
  }
  return port;
}

// Splits the single task of a job with `may_span` into one task for each grant.
void SplitSpanningTask(v1::Job& job, Gang& gang, size_t task_count) {
  while (gang.ranks.front().size() < task_count) {
    const int rank = job.tasks_size();
    gang.ranks.front().push_back(rank);
    v1::Task task = job.tasks(0);
    task.set_replica(rank);
    *job.add_tasks() = std::move(task);
  }
}

const v1::Attempt& CreateAttempt(State& state, LiveJob& job, int rank,
                                 const scheduler::Grant& grant, bool spare) {
  const LiveAgent& agent = state.agents.at(grant.node);
  v1::Attempt record = NewAttempt(state, job, rank);
  job.record->mutable_tasks(rank)->set_spare(spare);
  record.set_agent(agent.name());
  record.set_spare(spare);
  record.mutable_slots()->Add(grant.slots.begin(), grant.slots.end());
  record.set_slot_millis(static_cast<int>(grant.used.slot_millis));
  record.set_on_gpus(!grant.slots.empty() &&
                     agent.record.info().devices(grant.slots[0]).kind() != "cpu");
  const v1::Role& role = job.RoleOf(rank);
  if (role.has_pod() || job.record->tasks_size() > 1)
    record.set_host(agent.record.info().address());
  if (HasPlainNetwork(job)) record.set_hostname(PodIdentity(job, rank).at("DROVER_HOSTNAME"));
  if (role.has_pod()) {
    if (NeedsPort(role.pod())) record.set_port(PickFreePort(state, agent, record.id()));
  } else if (rank == 0 && job.record->tasks_size() > 1) {
    record.set_port(PickFreePort(state, agent, record.id()));
    job.record->set_chief_address(HasPlainNetwork(job) ? record.hostname() : record.host());
    job.record->set_chief_port(record.port());
  } else if (NeedsAssignedPort(job.spec()) || (rank == 0 && !grant.slots.empty())) {
    record.set_port(PickFreePort(state, agent, record.id()));
  }
  state.Touch(record);
  return AdoptAttempt(state, std::move(record));
}

void ReleaseSlots(State& state, LiveJob& job, const v1::Attempt& attempt) {
  job.pool->scheduler.Release(
      SchedulerJobOf(attempt),
      GrantOf(job.RoleOf(attempt.rank()), attempt, state.agents.at(attempt.agent()).node));
  StorePastUsage(state, job);
}

void ReleaseResources(State& state, LiveJob& job, const v1::Attempt& attempt) {
  LiveAgent& agent = state.agents.at(attempt.agent());
  agent.attempts.erase(AttemptId{attempt.id()});
  agent.free_since = state.now;
  if (!attempt.released()) ReleaseSlots(state, job, attempt);
  if (attempt.spare()) job.pool->scheduler.RemoveJob(SchedulerJobOf(attempt));
  // Withdraw the request for a spare task now, since a job without attempts may be moved or finish
  // before it is next reconciled.
  if (job.attempts == 0) SetSpareDemand(job, nullptr);
}

}  // namespace

v1::Attempt NewAttempt(State& state, LiveJob& job, int rank) {
  v1::Task& task = *job.record->mutable_tasks(rank);
  task.set_state(v1::TASK_STATE_STARTING);
  task.set_unready(HasProbes(job.RoleOf(rank)));
  task.clear_succeeded();
  // After the clock is set back, the loss time is in the future, and would excuse every failure of
  // the new attempt.
  if (job.record->troubles().has_loss_time() &&
      FromProto(job.record->troubles().loss_time()) > state.now)
    job.record->mutable_troubles()->clear_loss_time();
  task.set_attempts(task.attempts() + 1);
  task.set_attempt_id(state.attempts.NewId());

  v1::Attempt record;
  record.set_id(task.attempt_id());
  record.set_job_id(job.record->id());
  record.set_role(job.RoleOf(rank).name());
  record.set_rank(rank);
  record.set_number(task.attempts());
  record.set_owner(*job.owner);
  record.set_pool(job.pool->settings.name);
  record.set_queue(job.queue->name());
  *record.mutable_create_time() = ToProto(state.now);
  if (job.record->has_latest_checkpoint()) {
    *record.mutable_resume_from() = job.record->latest_checkpoint();
  } else if (job.experiment != nullptr && job.experiment->spec->has_warm_start()) {
    *record.mutable_resume_from() = job.experiment->spec->warm_start();
  }
  return record;
}

void MarkRunning(State& state, LiveJob& job) {
  if (!job.record->has_start_time()) *job.record->mutable_start_time() = ToProto(state.now);
  Advance(state, job, Trigger::kStart, job.record->reason());
  state.Touch(job);
  if (job.experiment != nullptr) Advance(state, *job.experiment, Trigger::kStart, "");
}

void StartAttempts(State& state, const scheduler::Placement& placement) {
  LiveJob& job = state.jobs.at(RealJobOf(placement.job));
  // NextGang still returns the gang that the job asked for, since any change is reconciled before
  // the scheduler runs.
  Gang gang = NextGang(state, job.spec(), *job.record).value();
  if (gang.demand.may_span) SplitSpanningTask(*job.record, gang, placement.grants.size());

  if (gang.spare) job.next_spare = -1;
  if (job.attempts > 0) MarkPodsStale(state, job);
  if (job.attempts == 0) {
    *job.record->mutable_run_start_time() = ToProto(state.now);
    job.record->set_run_first_attempt(state.attempts.last_id() + 1);
    if (job.record->has_sharded_checkpoints())
      job.record->mutable_sharded_checkpoints()->clear_recent();
  }
  StorePastUsage(state, job);

  std::vector<size_t> next_index(gang.ranks.size());
  std::vector<const v1::Attempt*> created;
  created.reserve(placement.grants.size());
  for (const scheduler::Grant& grant : placement.grants) {
    created.push_back(&CreateAttempt(
        state, job, gang.ranks[grant.shape].at(next_index[grant.shape]++), grant, gang.spare));
  }
  // A Start includes the peers' addresses, so all attempts must be created first.
  SendStarts(state, job, created);
  for (const v1::Attempt* attempt : created) RecordStart(state, *attempt);
  MarkRunning(state, job);
}

v1::Attempt& AdoptAttempt(State& state, v1::Attempt record) {
  const AttemptId id{record.id()};
  LiveJob& job = state.jobs.at(JobId{record.job_id()});
  ++job.attempts;
  // After a restart, the jobs that run must have their turns before any other asks for one.
  if (job.spec().array_limit() > 0 && job.record->has_array_index() && !job.record->has_end_time())
    state.arrays.TakeTurn(JobId{ArrayOf(*job.record)}, job.id(), SIZE_MAX);
  if (record.has_kill_time()) ++job.stopping;
  if (!job.spec().unmanaged()) state.agents.at(record.agent()).attempts.insert(id);
  return state.attempts.Add(std::move(record));
}

void StopAttempt(State& state, LiveJob& job, AttemptId id, const std::string& reason,
                 absl::Duration grace) {
  v1::Attempt& attempt = state.attempts.at(id);
  if (!attempt.has_kill_time()) {
    ++job.stopping;
    attempt.set_stop_reason(reason);
    if (attempt.spare()) job.pool->scheduler.MarkLeaving(SchedulerJobOf(attempt));
  } else if (FromProto(attempt.kill_time()) <= state.now + grace) {
    return;
  }
  *attempt.mutable_kill_time() = ToProto(state.now + grace);
  state.Touch(attempt);
  job.spec().unmanaged()
      ? GiveUpAttempt(state, id, v1::EXIT_REASON_STOPPED, "it is no longer recorded")
      : SendStop(state, attempt);
}

void SendStop(State& state, const v1::Attempt& attempt) {
  v1::MasterMessage message;
  message.mutable_stop()->set_attempt_id(attempt.id());
  *message.mutable_stop()->mutable_grace() =
      ToProto(std::max(FromProto(attempt.kill_time()) - state.now, absl::ZeroDuration()));
  state.Send(state.agents.at(attempt.agent()), std::move(message));
}

bool AdvanceOffset(const v1::ReportEntry& entry, v1::Attempt& attempt) {
  const bool collected = entry.offset() < 0;
  const int64_t offset = entry.offset() - (collected ? kCollectedOffsetBase : 0);
  if (offset <= (collected ? attempt.collected_offset() : attempt.report_offset())) return false;
  collected ? attempt.set_collected_offset(offset) : attempt.set_report_offset(offset);
  return true;
}

void ApplyEntry(State& state, LiveJob& job, const v1::Attempt& attempt,
                const v1::ReportEntry& entry) {
  if (!entry.checkpoint().empty() || !entry.shard().empty())
    RecordCheckpoint(state, job, attempt, entry);
  if (job.experiment != nullptr) ObserveTrial(state, job, attempt.id(), entry);
}

void ApplyReport(State& state, v1::Attempt& attempt, const v1::Report& report) {
  LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
  const bool starts = report.started() && !attempt.has_start_time();
  if (ApplyReportedTimes(state, report, attempt)) {
    state.Touch(attempt);
    state.jobs.MarkUnsettled(job.id());
  }
  if (starts) {
    attempt.clear_waiting_for();
    attempt.set_image_digest(report.image_digest().substr(0, limits::kNameBytes));
    TaskStarted(state, job, attempt.rank());
    AskToConfirm(state, job, attempt);
  }
  if (report.has_waiting_for() && !attempt.has_start_time()) {
    attempt.set_waiting_for(report.waiting_for());
    state.Touch(attempt);
  }
  if (report.confirmed()) {
    state.attempts.Confirm(AttemptId{attempt.id()}, state.now);
    state.jobs.MarkUnsettled(job.id());
  }
  if (report.has_liveness()) RecordLiveness(state, job, report);
  if (report.released() && attempt.has_end_time() && !attempt.released()) {
    ReleaseSlots(state, job, attempt);
    attempt.set_released(true);
    state.Touch(attempt);
  }
  if (report.ready() && job.record->tasks(attempt.rank()).unready()) {
    job.record->mutable_tasks(attempt.rank())->clear_unready();
    state.Touch(job);
  }
  for (const int index : report.matches()) HandleLogMatch(state, job, attempt, index);
  for (const v1::ReportEntry& entry : report.entries()) {
    if (!AdvanceOffset(entry, attempt)) continue;
    state.Touch(attempt);
    ApplyEntry(state, job, attempt, entry);
  }
  if (!report.has_exit()) return;
  attempt.set_log_bytes(report.log_offset());
  ApplyRemains(state, job.spec(), *job.record, attempt, report.remains());
  NoteUnsettledCheckpoints(job, report.remains());
  if (attempt.has_end_time()) EnforceTimeLimitsAtEnd(state, job, attempt);
  const v1::Exit exit = RequeueIfWarned(state, job, attempt, report.exit());
  EndAttempt(state, AttemptId{attempt.id()}, exit);
}

bool ApplyReportedTimes(const State& state, const v1::Report& report, v1::Attempt& attempt) {
  const bool starts = report.started() && !attempt.has_start_time();
  const bool ends = report.has_since_end() && !attempt.has_end_time();
  if (!starts && !ends) return false;
  // A report may be delayed, which makes the start that it implies too late. So the earliest
  // estimate of the start is kept, and the end is computed from it.
  absl::Time start = FromProto(attempt.create_time());
  absl::Time end = state.now - FromProto(report.since_end());
  if (starts || attempt.has_start_time()) {
    const absl::Time earliest = start;
    start = starts ? state.now : FromProto(attempt.start_time());
    if (report.has_since_start()) {
      start = std::min(start, std::max(state.now - FromProto(report.since_start()), earliest));
      end = start + FromProto(report.since_start()) - FromProto(report.since_end());
    }
    *attempt.mutable_start_time() = ToProto(start);
  }
  if (ends) *attempt.mutable_end_time() = ToProto(std::min(std::max(end, start), state.now));
  return true;
}

void ApplyRemains(State& state, const v1::JobSpec& spec, v1::Job& job, const v1::Attempt& attempt,
                  const v1::Remains& remains) {
  for (const v1::SavedFiles& replaced : AddRemains(job, attempt, remains, state.now)) {
    Trash& trash =
        state.effects.changes.trash.emplace_back(TrashOf(state.cluster_id, spec, job, replaced));
    trash.first_reader = replaced.attempt_id() + 1;
    trash.last_reader = state.attempts.last_id();
  }
}

void EndAttempt(State& state, AttemptId id, const v1::Exit& exit) {
  v1::Attempt& attempt = state.attempts.Remove(id);
  *attempt.mutable_exit() = exit;
  if (!attempt.has_end_time()) *attempt.mutable_end_time() = ToProto(state.now);

  if (exit.reason() == v1::EXIT_REASON_STOPPED && !attempt.has_kill_time()) {
    attempt.mutable_exit()->set_message(
        absl::StrCat("it was stopped on its node, ", attempt.agent()));
  }

  LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
  --job.attempts;
  if (attempt.has_kill_time()) --job.stopping;
  if (!job.spec().unmanaged()) ReleaseResources(state, job, attempt);
  job.last_end = std::max(job.last_end, FromProto(attempt.end_time()));
  job.last_end_report_nanos = absl::ToUnixNanos(state.now);
  if (job.attempts == 0 && job.record->has_run_start_time()) {
    *job.record->mutable_time_run() = ToProto(
        FromProto(job.record->time_run()) +
        std::max(state.now - FromProto(job.record->run_start_time()), absl::ZeroDuration()));
  }
  job.record->mutable_tasks(attempt.rank())
      ->set_succeeded(OutcomeOf(exit) == v1::EVENT_TASK_COMPLETED);
  CloseShards(state, job, attempt);
  CloseWaste(job, attempt);
  HandleAttemptEnd(state, job, attempt);
  // A probe that has ended in any other way than success or failure makes room for the next.
  if (LiveAgent* agent = state.agents.Find(attempt.agent());
      agent != nullptr && agent->record.health().probe_attempt_id() == Raw(id))
    state.agents.SetReviewTime(*agent, state.now);
}

void GiveUpAttempt(State& state, AttemptId id, v1::ExitReason reason, const std::string& message) {
  v1::Exit exit;
  exit.set_reason(reason);
  exit.set_code(kNoExitCode);
  exit.set_message(message);
  v1::Attempt& attempt = state.attempts.at(id);
  attempt.set_given_up(true);
  if (reason == v1::EXIT_REASON_AGENT_LOST) {
    auto& given_up = *state.jobs.at(JobId{attempt.job_id()})
                          .record->mutable_troubles()
                          ->mutable_given_up_attempts();
    if (given_up.size() == kMaxGivenUpAttempts) given_up.erase(given_up.begin());
    given_up.Add(attempt.id());
  }
  EndAttempt(state, id, exit);
}

}  // namespace drover::core
