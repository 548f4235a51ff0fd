#include <absl/time/clock.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "bench/measures.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "master/core/queues/shapes.h"
#include "master/scheduler/scheduler.h"

namespace drover::bench {
namespace {

constexpr double kLoad = 0.9;
constexpr int kTurnovers = 200'000;

// Jobs of 54 shapes, from a quarter of a GPU to a whole node.
class Workload {
 public:
  Workload(scheduler::Fitting fitting, int nodes)
      : nodes_(nodes), scheduler_({.fitting = fitting}) {
    for (int node = 0; node < nodes_; ++node)
      scheduler_.SetNode(scheduler::NodeId{node}, core::NodeSpecOfInfo(GpuAgent(node), 100));
    for (const double slots : {0.25, 0.5, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 4.0, 8.0}) {
      for (const double cpus : {4, 8, 12}) {
        for (const double gib : {16, 48, 96}) {
          v1::Role role = ShellJob(":").roles(0);
          role.mutable_resources()->set_slots(slots);
          role.mutable_resources()->set_cpu_millis(std::llround(1000 * cpus * slots));
          role.mutable_resources()->set_memory_bytes(std::llround(gib * slots) * limits::kGiB);
          demands_.emplace_back(scheduler::Demand{{core::ShapeOf(role, 1)}});
        }
      }
    }
  }

  bool full() const {
    return static_cast<double>(requested_slot_millis_) >=
           kLoad * nodes_ * 8 * scheduler::kWholeSlot;
  }
  int64_t placed() const { return placed_; }

  void Submit() {
    const std::optional<scheduler::Demand>& demand = demands_[random_() % demands_.size()];
    const JobId id{++last_job_};
    scheduler_.AddJob(id, {scheduler::ClaimantId{last_job_}},
                      {.position = static_cast<double>(last_job_)});
    scheduler_.SetDemand(id, demand);
    requested_slot_millis_ += demand->shapes[0].need.slot_millis;
  }

  void FinishOne() {
    std::swap(running_[random_() % running_.size()], running_.back());
    const auto& [id, grants] = running_.back();
    scheduler_.Release(id, grants[0]);
    scheduler_.RemoveJob(id);
    requested_slot_millis_ -= grants[0].used.slot_millis;
    running_.pop_back();
  }

  void Schedule() {
    for (scheduler::Placement& placement : scheduler_.Schedule().placements) {
      running_.push_back(std::move(placement));
      ++placed_;
    }
  }

 private:
  int nodes_;
  scheduler::Scheduler scheduler_;
  std::vector<std::optional<scheduler::Demand>> demands_;
  std::vector<scheduler::Placement> running_;
  std::mt19937 random_{1};  // The same work in every run.
  int64_t last_job_ = 0;
  int64_t requested_slot_millis_ = 0;
  int64_t placed_ = 0;
};

}  // namespace

Results MeasurePlacements(const std::string& fitting, int nodes) {
  const auto* name = std::ranges::find(scheduler::kFittingNames, fitting);
  if (name == scheduler::kFittingNames.end()) return Invalid("there is no policy ", fitting);
  Workload work(static_cast<scheduler::Fitting>(name - scheduler::kFittingNames.begin()), nodes);

  absl::Time start_time = absl::Now();
  while (!work.full()) work.Submit();
  work.Schedule();
  const int64_t backlog = work.placed();
  const double from_backlog = static_cast<double>(backlog) / SecondsSince(start_time);

  start_time = absl::Now();
  while (work.placed() < backlog + kTurnovers) {
    work.full() ? work.FinishOne() : work.Submit();
    work.Schedule();
  }
  return nlohmann::json{{"from_backlog", from_backlog},
                        {"in_turnover", kTurnovers / SecondsSince(start_time)}};
}

}  // namespace drover::bench
