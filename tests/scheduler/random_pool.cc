#include "tests/scheduler/random_pool.h"

#include <absl/strings/numbers.h>
#include <absl/time/time.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace drover::scheduler {
namespace {

constexpr std::array kModels = {"A100", "T4"};
constexpr std::array kUsers = {"ann", "bob", "cho"};

TaskShape RandomShape(test::Dice& dice) {
  constexpr std::array<int64_t, 10> kSizes = {0, 250, 500, 700, 1000, 1000, 1000, 2000, 4000, 8000};
  TaskShape shape = {{dice.Pick(kSizes)}, dice.OneIn(4) ? 2 + dice.Below(3) : 1};
  shape.need.aux = shape.need.slot_millis == 0 ? 1 : 0;
  if (dice.OneIn(3)) shape.need.cpu_millis = 1000 + 1000 * dice.Below(4);
  if (dice.OneIn(5)) shape.need.memory_bytes = (1 + dice.Below(4)) << 20;
  if (dice.OneIn(10)) shape.need.named = {{"rdma", 1}};
  if (dice.OneIn(5)) shape.selector.models = {dice.Pick(kModels)};
  if (dice.OneIn(4)) shape.selector.tolerations = {{"reserved"}};
  if (dice.OneIn(10))
    shape.selector.preferred = {{1, {{"rack", Requirement::Operator::kIn, {"0"}}}}};
  return shape;
}

}  // namespace

int Seeds(int default_count) {
  const char* asked = getenv("DROVER_SIMULATION_SEEDS");
  int seeds = 0;
  return asked != nullptr && absl::SimpleAtoi(asked, &seeds) ? seeds : default_count;
}

Options RandomOptions(test::Dice& dice) {
  Options options = {.policy = Policy(dice.Below(4)),
                     .fitting = Fitting(dice.Below(3)),
                     .priority_preemption = !dice.OneIn(3),
                     .heterogeneous_fits = dice.OneIn(2),
                     .share_by_user = !dice.OneIn(3),
                     .usage_half_life = absl::Hours(dice.Below(3)),
                     .min_run_time = absl::Minutes(dice.OneIn(4) ? 20 : 0),
                     .defragment = !dice.OneIn(5)};
  options.share_by_user = options.share_by_user || options.rules().by_cost;
  if (dice.OneIn(4)) options.any_user.cap = SlotQuota(4 + dice.Below(12));
  if (dice.OneIn(4)) options.users["ann"].weight = 2;
  return options;
}

std::unique_ptr<Pool> RandomPool(test::Dice& dice, const Options& options, bool guarantees) {
  auto pool = std::make_unique<Pool>(options);
  for (int left = 1 + dice.Below(6); left > 0; --left) {
    NodeSpec node = Node(1 << dice.Below(4), dice.Pick(kModels));
    if (dice.OneIn(6)) node.slots[0].model = dice.Pick(kModels);
    for (int slot = 0; slot < std::ssize(node.slots); ++slot)
      node.slots[slot].link = left % 3 == 0 ? 1 + slot / 2 : 0;
    if (dice.OneIn(2)) node.labels["rack"] = std::to_string(dice.Below(2));
    if (dice.OneIn(2)) node.labels["block"] = std::to_string(dice.Below(2));
    if (dice.OneIn(2)) node.capacity.named = {{"rdma", 2}};
    if (dice.OneIn(8)) node.taints = {{"reserved", "", dice.OneIn(2)}};
    pool->Add(node);
  }
  for (int left = dice.Below(5); left > 0; --left) {
    Quota quota = {.weight = 1.0 + dice.Below(3), .reclaimable = !dice.OneIn(6)};
    if (guarantees && dice.OneIn(4)) quota.guarantee = SlotQuota(1 + dice.Below(2));
    if (dice.OneIn(2)) quota.deserved = SlotQuota(2 + dice.Below(4));
    if (dice.OneIn(3)) quota.cap = SlotQuota(5 + dice.Below(8));
    if (dice.OneIn(6)) quota.cap["cpus"] = 6000;
    const std::string parent = dice.OneIn(2) ? "" : dice.Pick(pool->queues).first;
    pool->SetQueue("queue-" + std::to_string(left), quota, parent);
  }
  return pool;
}

Constraint RandomConstraint(test::Dice& dice, const Demand& demand) {
  constexpr std::array kLevels = {"host", "rack", "block"};
  Constraint rule = {.kind = Constraint::Kind(dice.Below(4)),
                     .level = dice.Pick(kLevels),
                     .weight = dice.OneIn(4) ? 1 : 0,
                     .max_skew = 1 + dice.Below(2)};
  const int certain = dice.Below(static_cast<int>(demand.shapes.size()));
  for (int shape = 0; shape < std::ssize(demand.shapes); ++shape) {
    if (shape == certain || dice.OneIn(2)) rule.subjects.push_back(shape);
    if (rule.kind != Constraint::Kind::kTopology && !dice.OneIn(4)) rule.peers.push_back(shape);
  }
  if (rule.peers.empty() && rule.kind != Constraint::Kind::kTopology) rule.peers = {certain};
  return rule;
}

Work RandomWork(test::Dice& dice, const Pool& pool) {
  if (!pool.jobs.empty() && dice.OneIn(3)) return dice.Pick(pool.jobs).second;
  Work work = {.demand = {{RandomShape(dice)}},
               .priority = 10 + 10 * dice.Below(3),
               .weight = 1.0 + dice.Below(2),
               .preemptible = !dice.OneIn(3),
               .queue = dice.Pick(pool.queues).first,
               .user = dice.Pick(kUsers)};
  if (dice.OneIn(10)) work.demand.shapes.push_back(RandomShape(dice));
  if (dice.OneIn(8)) work.demand.constraints = {RandomConstraint(dice, work.demand)};
  if (dice.OneIn(12)) work.demand = Spanning(2 + dice.Below(15));
  if (work.demand.may_span && dice.OneIn(3))
    work.demand.constraints = {RandomConstraint(dice, work.demand)};
  if (dice.OneIn(3)) work.time_limit = absl::Minutes(10 + dice.Below(120));
  if (dice.OneIn(3)) work.experiment = 1 + dice.Below(1'000'000'000);
  if (work.experiment != 0 && dice.OneIn(3)) work.max_slots = 2 + dice.Below(8);
  return work;
}

Resources TotalOf(const Demand& demand) {
  Resources total;
  for (const TaskShape& shape : demand.shapes) total.Add(shape.need, shape.count);
  return total;
}

}  // namespace drover::scheduler
