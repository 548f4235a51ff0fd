#include "master/core/jobs/waste.h"

#include "master/core/jobs/lifecycle.h"
#include "master/core/jobs/tasks.h"

namespace drover::core {
namespace {

// Adds the current period to its total, and returns when that began.
absl::Time EndCurrentWaste(v1::Waste& waste, absl::Time end) {
  if (waste.current_case() == v1::Waste::CURRENT_NOT_SET) return end;
  const bool idle = waste.has_idle_since();
  const absl::Time since =
      std::min(FromProto(idle ? waste.idle_since() : waste.stalled_since()), end);
  google::protobuf::Duration& total = idle ? *waste.mutable_idle() : *waste.mutable_stalled();
  total = ToProto(FromProto(total) + (end - since));
  waste.clear_current();
  *waste.mutable_counted_until() = ToProto(end);
  return since;
}

// Whether the work since the job's last checkpoint must be done again. A job that reports no
// checkpoints is taken to have saved its work if it was asked to stop and has left files.
bool UndoesWork(const LiveJob& job, const v1::Attempt& attempt) {
  const v1::Job& record = *job.record;
  if (OutcomeOf(attempt.exit()) == v1::EVENT_TASK_COMPLETED || !attempt.has_start_time() ||
      job.spec().has_interactive())
    return false;
  if (!attempt.has_kill_time()) return true;
  if (record.phase() == v1::PHASE_COMPLETING || record.phase() == v1::PHASE_CANCELING ||
      record.lingering())
    return false;
  return record.has_checkpoint_time() ||
         (record.saved_files().empty() && record.output_bytes() == 0);
}

}  // namespace

void UpdateWaste(State& state, const LiveJob& job) {
  const v1::Job& record = *job.record;
  const v1::Waste::CurrentCase wanted = record.has_stall()      ? v1::Waste::kStalledSince
                                        : record.has_idleness() ? v1::Waste::kIdleSince
                                                                : v1::Waste::CURRENT_NOT_SET;
  for (const v1::Task& task : record.tasks()) {
    if (!IsLive(task)) continue;
    v1::Attempt& attempt = state.attempts.at(AttemptId{task.attempt_id()});
    if (!attempt.has_start_time() || attempt.has_end_time() ||
        attempt.waste().current_case() == wanted)
      continue;
    v1::Waste& waste = *attempt.mutable_waste();
    EndCurrentWaste(waste, state.now);
    state.Touch(attempt);
    if (wanted == v1::Waste::CURRENT_NOT_SET) continue;
    const absl::Time since =
        FromProto(record.has_stall() ? record.stall().since() : record.idleness().since());
    *(record.has_stall() ? waste.mutable_stalled_since() : waste.mutable_idle_since()) = ToProto(
        std::max({since, FromProto(attempt.start_time()), FromProto(waste.counted_until())}));
  }
}

void CloseWaste(const LiveJob& job, v1::Attempt& attempt) {
  const bool undoes_work = UndoesWork(job, attempt);
  if (!attempt.has_waste() && !undoes_work) return;
  v1::Waste& waste = *attempt.mutable_waste();
  const absl::Time start = FromProto(attempt.start_time());
  const absl::Time end = FromProto(attempt.end_time());
  const absl::Time last_work = EndCurrentWaste(waste, end);
  if (!undoes_work) return;
  const absl::Duration worked = end - start - FromProto(waste.idle()) - FromProto(waste.stalled());
  const absl::Duration unsaved =
      last_work - std::max(start, FromProto(job.record->checkpoint_time()));
  *waste.mutable_lost() = ToProto(std::max(std::min(unsaved, worked), absl::ZeroDuration()));
}

}  // namespace drover::core
