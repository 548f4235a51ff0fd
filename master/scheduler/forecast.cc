#include "master/scheduler/forecast.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "master/scheduler/holds.h"
#include "master/scheduler/queue_order.h"
#include "master/scheduler/reservation.h"

namespace drover::scheduler {
namespace {

constexpr size_t kMaxJobsAhead = 2000;

absl::Duration TimeLeft(const State& state, const Job& job) {
  if (job.leaving || job.spare) return absl::ZeroDuration();
  const absl::Duration this_run = job.run ? state.now - job.run->start : absl::ZeroDuration();
  const absl::Duration usual =
      state.run_times.MedianLeft(*job.claimant->history, job.slot_millis, job.time_run + this_run);
  return std::max(std::min(usual, job.time_limit - this_run), absl::ZeroDuration());
}

// Some slots, without regard to their nodes, that jobs take in turn.
class SlotTimeline {
 public:
  explicit SlotTimeline(int64_t free) : free_(free) {}

  void AddRunning(absl::Duration left, int64_t slot_millis) { ends_.emplace(left, slot_millis); }

  // Returns how long from now until the job starts.
  absl::Duration Start(absl::Duration length, int64_t slot_millis) {
    for (; free_ < slot_millis && !ends_.empty(); ends_.pop()) {
      clock_ = ends_.top().first;
      free_ += ends_.top().second;
    }
    free_ -= slot_millis;
    ends_.emplace(clock_ + length, slot_millis);
    return clock_;
  }

 private:
  using End = std::pair<absl::Duration, int64_t>;

  int64_t free_;
  absl::Duration clock_;
  std::priority_queue<End, std::vector<End>, std::greater<>> ends_;
};

}  // namespace

std::optional<absl::Time> ForecastStart(State& state, Job& job) {
  if (job.lane == nullptr || job.nominated() || job.spare || !state.run_times.has_history() ||
      !state.IsPossible(*job.lane, job.claimant->account) || job.patient || WaitsInVain(state, job))
    return std::nullopt;
  const std::optional<std::vector<const Job*>> ahead = JobsAhead(state, job, kMaxJobsAhead);
  if (!ahead) return std::nullopt;

  // Under a cap, only the jobs within it matter.
  const Resources& need = job.lane->request.total;
  const std::optional<Shares::Excess> excess = Access(state, job).Exceeds(need, /*soon=*/true);
  const auto competes = [&](const Job& other) { return !excess || IsUnder(other, *excess->scope); };
  SlotTimeline slots(excess ? std::max<int64_t>(need.slot_millis - excess->amount, 0)
                            : state.nodes.free_slot_millis());
  for (const NodeUse& use : state.uses) {
    for (const NodeUse::Occupant& task : use.occupants) {
      if (competes(*task.job))
        slots.AddRunning(TimeLeft(state, *task.job), task.grant.used.slot_millis);
    }
  }
  for (const Job* other : *ahead) {
    if (competes(*other) && state.IsPossible(*other->lane, other->claimant->account))
      slots.Start(TimeLeft(state, *other), other->lane->request.total.slot_millis);
  }
  absl::Duration wait = slots.Start(absl::ZeroDuration(), need.slot_millis);
  if (job.hold) {
    for (const Job* other : AwaitedJobs(state, job)) wait = std::max(wait, TimeLeft(state, *other));
  }
  return state.now + wait;
}

}  // namespace drover::scheduler
