#include "master/scheduler/costs.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace drover::scheduler {
namespace {

// These three were tuned together on the Philly trace, with the commands in
// docs/internals/performance.md. The wait that halves a job's cost.
constexpr absl::Duration kAgingHalfLife = absl::Hours(30);
// What a preemptible job is taken to use, and so about how long it runs before a new job of its
// size may preempt it.
constexpr absl::Duration kQuantum = absl::Minutes(5);
// The part of a user's recent usage that is their debt. At 1, users would simply get equal shares.
constexpr double kDebtPart = 0.1;

double SlotSeconds(absl::Duration time, int64_t slot_millis) {
  return absl::ToDoubleSeconds(time) * static_cast<double>(ServiceRate(slot_millis)) / kWholeSlot;
}

double HalfLives(absl::Duration time) {
  return absl::ToDoubleSeconds(time) / absl::ToDoubleSeconds(kAgingHalfLife);
}

double KeyOf(double cost, const Job& job) {
  return std::log2(cost) + HalfLives(job.waiting_since() - absl::UnixEpoch());
}

}  // namespace

int64_t ServiceRate(int64_t slot_millis) { return std::max<int64_t>(slot_millis, kWholeSlot / 20); }

double Costs::Attained(const Claimant& claimant) const {
  const int64_t rate = claimant.holdings ? claimant.holdings->service_rate : 0;
  const absl::Duration service = claimant.service + (now_ - absl::UnixEpoch()) * rate;
  return std::max(absl::ToDoubleSeconds(service) / kWholeSlot, 0.0);
}

double Costs::KeyInLane(const Job& job) const {
  return KeyOf(Attained(*job.claimant) + SlotSeconds(kQuantum, job.slot_millis), job);
}

double Costs::Key(const Job& job) const {
  if (job.preemptible) return KeyInLane(job);
  const absl::Duration expected =
      std::clamp(run_times_.Mean(*job.claimant->history, job.slot_millis), absl::Seconds(1),
                 std::max(job.time_limit, absl::Seconds(1)));
  return KeyOf(Attained(*job.claimant) + SlotSeconds(expected, job.slot_millis), job);
}

double Costs::OfKey(double key) const {
  return std::exp2(key - HalfLives(shares_.aged_at() - absl::UnixEpoch()));
}

double Costs::AttainedWithMinimum(const Claimant& claimant) const {
  const Job& job = *claimant.holdings->evictable.begin()->second;
  return Attained(claimant) + SlotSeconds(kQuantum, job.slot_millis);
}

double Costs::OfRunning(const Claimant& claimant) const {
  const Job& job = *claimant.holdings->evictable.begin()->second;
  return std::exp2(std::floor(std::log2(AttainedWithMinimum(claimant))) -
                   HalfLives(job.run->start - job.waiting_since()));
}

absl::Time Costs::NextStep(const Claimant& claimant) const {
  const double attained = AttainedWithMinimum(claimant);
  const double missing = std::exp2(std::floor(std::log2(attained)) + 1) - attained;
  const auto rate = static_cast<double>(claimant.holdings->service_rate) / kWholeSlot;
  return now_ + absl::Seconds(std::max(std::ceil(missing / rate), 1.0));
}

double Costs::Debt(double level) const {
  // A decayed average times the mean age of what it covers is a decayed sum.
  return kDebtPart * level *
         SlotSeconds(usage_half_life_ / std::numbers::ln2, shares_.total().slot_millis);
}

}  // namespace drover::scheduler
