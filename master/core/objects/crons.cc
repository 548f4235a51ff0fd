#include "master/core/objects/crons.h"

#include <algorithm>

#include "common/base/cron_schedule.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/model/object_key.h"
#include "master/core/jobs/jobs.h"
#include "master/core/objects/names.h"
#include "master/core/submit.h"

namespace drover::core {
namespace {

bool IsRunning(const v1::Firing& firing) { return firing.outcome() == v1::PHASE_UNSPECIFIED; }

absl::Status CreateFiringJob(State& state, v1::Object& record, absl::Time due) {
  const v1::Cron& cron = record.cron();
  if (cron.has_start_within() && state.now - due > FromProto(cron.start_within()))
    return absl::DeadlineExceededError("it was too late to start");
  std::vector<JobId> running;
  for (const v1::Firing& firing : record.cron_status().firings()) {
    if (IsRunning(firing)) running.emplace_back(JobId{firing.job_id()});
  }
  if (!running.empty() && (cron.concurrency() == v1::CONCURRENCY_FORBID ||
                           std::ssize(running) >= limits::kFiringsPerCron))
    return absl::AlreadyExistsError(Reference(running.front()).ToString() + " had not finished");
  v1::JobSpec spec = cron.job();
  ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(record.key()));
  spec.set_name(absl::StrCat(key.name, "-", absl::ToUnixSeconds(due) / cron.name_unit_seconds()));
  spec.mutable_origin()->set_cron(record.key());
  if (state.objects.Find(KeyOf(spec)) != nullptr)
    return absl::AlreadyExistsError("the name " + KeyOf(spec) + " was taken");
  Warnings ignored_warnings;
  RETURN_IF_ERROR(CheckClusterLimits(state, 1, 1));
  if (const auto limit = state.user_limits.find(record.owner()); limit != state.user_limits.end()) {
    if (!limit->second.storage_problem.empty())
      return absl::FailedPreconditionError(limit->second.storage_problem);
    const bool replaces = !running.empty() && cron.concurrency() == v1::CONCURRENCY_REPLACE;
    RETURN_IF_ERROR(
        CheckJobLimit(state, record.owner(), replaces ? 0 : 1, limit->second.max_unfinished_jobs));
  }
  RETURN_IF_ERROR(CheckAgainstCluster(state, spec, record.owner(), ignored_warnings));

  for (const JobId id : running) {
    if (cron.concurrency() == v1::CONCURRENCY_REPLACE)
      Advance(state, state.jobs.at(id), Trigger::kCancel, "replaced by " + KeyOf(spec));
  }
  const LiveJob& job = CreateJob(state, state.specs.Share(spec),
                                 {record.owner(), spec.pool(), spec.queue()}, nullptr, {});
  ReserveName(state, job);
  v1::Firing& firing = *record.mutable_cron_status()->add_firings();
  firing.set_job_id(job.record->id());
  firing.set_key(KeyOf(spec));
  *record.mutable_cron_status()->mutable_last_time() = ToProto(due);
  return absl::OkStatus();
}

// Frees the names of the oldest finished jobs beyond the cron's limits.
void TrimHistory(State& state, v1::Object& record) {
  const v1::Cron& cron = record.cron();
  const auto limit = [](bool has, int value) { return has ? value : limits::kFiringsPerCron; };
  int total_left = limit(cron.has_keep(), cron.keep());
  int completed_left = limit(cron.has_keep_completed(), cron.keep_completed());
  int failed_left = limit(cron.has_keep_failed(), cron.keep_failed());
  auto& firings = *record.mutable_cron_status()->mutable_firings();
  for (int i = firings.size() - 1; i >= 0; --i) {
    if (IsRunning(firings[i])) continue;
    const int left = --(firings[i].outcome() == v1::PHASE_COMPLETED ? completed_left : failed_left);
    if (left >= 0 && --total_left >= 0) continue;
    FreeNameOf(state, firings[i], "it left the history of " + record.key());
    firings.DeleteSubrange(i, 1);
  }
}

}  // namespace

absl::Time ScheduleNextFiring(v1::Object& cron, absl::Time now) {
  const v1::Cron& rules = cron.cron();
  v1::CronStatus& status = *cron.mutable_cron_status();
  status.clear_next_time();
  // A clock that is set back a little must not repeat a firing. But if the clock was far ahead, the
  // cron must not stay idle until that time comes again.
  if (FromProto(status.handled_until()) > now + absl::Hours(3))
    *status.mutable_handled_until() = ToProto(now);
  const absl::StatusOr<Schedule> schedule = Schedule::Parse(rules.schedule(), rules.time_zone());
  // Another master's machine may lack the time zone.
  if (!schedule.ok()) status.set_skipped(MessageOf(schedule.status()));
  if (!schedule.ok() || rules.suspended()) return absl::InfiniteFuture();
  const absl::Time next = schedule->Next(FromProto(status.handled_until()));
  if (next == absl::InfiniteFuture() ||
      (rules.has_end_time() && next > FromProto(rules.end_time())))
    return absl::InfiniteFuture();
  *status.mutable_next_time() = ToProto(next);
  return next;
}

void SkipDueFirings(v1::Object& cron, absl::Time now) {
  google::protobuf::Timestamp& until = *cron.mutable_cron_status()->mutable_handled_until();
  until = ToProto(std::max(FromProto(until), now));
}

void FireCron(State& state, LiveObject& cron) {
  const v1::Cron& rules = cron.record.cron();
  v1::CronStatus& status = *cron.record.mutable_cron_status();
  const absl::Time due = Schedule::Parse(rules.schedule(), rules.time_zone())
                             ->Last(FromProto(status.handled_until()), state.now);
  *status.mutable_handled_until() = ToProto(due);
  // A firing always happens slightly after it is due, so one that is due exactly at `end_time` gets
  // a second of slack.
  const bool ended =
      rules.has_end_time() && state.now > FromProto(rules.end_time()) + absl::Seconds(1);
  const absl::Status created = ended ? absl::DeadlineExceededError("its deadline had passed")
                                     : CreateFiringJob(state, cron.record, due);
  status.set_skipped(
      created.ok() ? ""
                   : absl::StrCat(absl::FormatTime(absl::RFC3339_sec, due, absl::UTCTimeZone()),
                                  ": ", created.message()));
  ObjectChanged(state, cron);
}

void FiringFinished(State& state, LiveObject& cron, const LiveJob& job) {
  for (v1::Firing& firing : *cron.record.mutable_cron_status()->mutable_firings()) {
    if (firing.job_id() == job.record->id()) firing.set_outcome(job.record->phase());
  }
  TrimHistory(state, cron.record);
  state.Touch(cron);
}

void PauseCron(State& state, LiveObject& cron, bool paused) {
  if (cron.record.cron().suspended() == paused) return;
  cron.record.mutable_cron()->set_suspended(paused);
  SkipDueFirings(cron.record, state.now);
  ObjectChanged(state, cron);
}

}  // namespace drover::core
