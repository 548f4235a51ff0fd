// The scheduler against plain implementations that keep no index and look at everything each time.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/scheduler/random_pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

// Implements order, caps and best fit, for pools that neither preempt nor reserve. It reads the
// Pool's own record of jobs and nodes.
class ReferenceScheduler {
 public:
  explicit ReferenceScheduler(Pool& pool) : pool_(pool) {
    for (const auto& [id, node] : pool.nodes) total_.Add(pool.FreeOn(id).second);
  }

  void Arrived(JobId id) {
    const std::string claimant = ClaimantOf(id);
    if (std::ranges::count_if(
            pool_.jobs, [&](const auto& job) { return ClaimantOf(job.first) == claimant; }) > 1)
      return;
    turns_[claimant] = {Raw(id), 0};
    last_arrival_ = Raw(id);
  }

  // Returns the expected placements, and leaves the pool unchanged.
  std::vector<Placement> Schedule() {
    const auto running = pool_.running;
    std::vector<Placement> placements;
    while (const std::optional<JobId> id = Next()) {
      pool_.running[*id] = placements.emplace_back(Placement{*id, Place(*id)}).grants;
      for (const std::string& entity : PathOf(*id)) {
        if (entity != ClaimantOf(*id) || pool_.options.policy != Policy::kPriority)
          turns_[entity] = {last_arrival_, std::ssize(placements) + starts_};
      }
    }
    starts_ += std::ssize(placements);
    pool_.running = running;
    return placements;
  }

 private:
  std::string ClaimantOf(JobId id) const {
    const int experiment = pool_.jobs.at(id).experiment;
    return "claimant " + std::to_string(experiment != 0 ? -experiment : Raw(id));
  }

  // The job's queues and claimant, from the top of the tree. A queue's own jobs compete with its
  // subqueues.
  std::vector<std::string> PathOf(JobId id) const {
    const Work& work = pool_.jobs.at(id);
    std::vector<std::string> path = {"own " + work.queue};
    for (std::string name = work.queue; !name.empty(); name = pool_.queues.at(name).parent)
      path.insert(path.begin(), name);
    path.push_back(ClaimantOf(id));
    return path;
  }

  double LevelOf(const std::string& entity, double weight) const {
    Resources used;
    for (const auto& [id, grants] : pool_.running) {
      if (std::ranges::count(PathOf(id), entity) > 0) used.Add(TotalOf(pool_.jobs.at(id).demand));
    }
    const int64_t deserved = DeservedBy(entity);
    if (deserved == 0) return used.DominantShare(total_) / weight;
    const auto part = [](int64_t amount, int64_t whole) {
      return static_cast<double>(amount) / static_cast<double>(whole);
    };
    return used.slot_millis <= deserved
               ? part(used.slot_millis, deserved) - 1
               : part(used.slot_millis - deserved, total_.slot_millis) / weight;
  }

  int64_t DeservedBy(const std::string& entity) const {
    int64_t below = 0;
    int64_t own = 0;
    for (const auto& [name, queue] : pool_.queues) {
      if (queue.parent == entity) below += DeservedBy(name);
      if (name == entity && !queue.quota.deserved.empty()) own = queue.quota.deserved.at("slots");
    }
    return std::max(below, own);
  }

  std::optional<JobId> Next() {
    using Key = std::tuple<int, double, std::pair<int64_t, int64_t>, std::string>;
    const Policy policy = pool_.options.policy;
    std::map<std::vector<Key>, JobId> order;
    std::set<std::string> claimants;
    for (const auto& [id, work] : pool_.jobs) {
      if (pool_.Runs(id) || !claimants.insert(ClaimantOf(id)).second || Place(id).empty()) continue;
      std::vector<Key> keys;
      for (const std::string& entity : PathOf(id)) {
        const bool last = entity == ClaimantOf(id);
        const double weight =
            pool_.queues.contains(entity) ? pool_.queues.at(entity).quota.weight : 1;
        keys.emplace_back(last && policy == Policy::kPriority ? work.priority : 0,
                          last && policy != Policy::kFairShare ? 0 : LevelOf(entity, weight),
                          turns_[entity], AgeOf(entity));
      }
      order[keys] = id;
    }
    return order.empty() ? std::nullopt : std::optional(order.begin()->second);
  }

  // Of queues that never had a turn, the older goes first. RandomPool numbers them downwards.
  static std::string AgeOf(const std::string& entity) {
    return entity.starts_with("queue-") ? std::to_string('9' - entity.back()) : "";
  }

  std::vector<Grant> Place(JobId id) {
    const Work& work = pool_.jobs.at(id);
    const TaskShape& shape = work.demand.shapes[0];
    if (!pool_.WithinCaps(work, TotalOf(work.demand))) return {};
    std::vector<Grant>& grants = pool_.running[id];
    while (std::ssize(grants) < shape.count) {
      const std::optional<Grant> grant = BestFit(shape);
      if (!grant) break;
      grants.push_back(*grant);
    }
    std::vector<Grant> result = std::move(pool_.running.extract(id).mapped());
    return std::ssize(result) == shape.count ? result : std::vector<Grant>();
  }

  std::optional<Grant> BestFit(const TaskShape& shape) const {
    std::map<std::tuple<int, int64_t, int64_t, int64_t, int64_t, NodeId>, Grant> fits;
    const size_t wanted = (shape.need.slot_millis + kWholeSlot - 1) / kWholeSlot;
    for (const auto& [id, node] : pool_.nodes) {
      const auto free = pool_.FreeOn(id);
      const SelectorResult result = ApplySelector(shape.selector, node);
      Grant grant = {id, shape.need};
      for (int slot = 0; slot < std::ssize(node.slots); ++slot) {
        if (free.first[slot] >= std::min(shape.need.slot_millis, kWholeSlot) &&
            shape.selector.Accepts(node.slots[slot]))
          grant.slots.push_back(slot);
      }
      if (result.mismatch != Mismatch::kNone || !free.second.Covers(shape.need) ||
          grant.slots.size() < wanted)
        continue;
      std::ranges::stable_sort(grant.slots, {}, [&](int slot) { return free.first[slot]; });
      grant.slots.resize(wanted);
      const Resources& left = free.second;
      const int64_t room =
          16 * left.slot_millis + (shape.need.cpu_millis > 0 ? left.cpu_millis : 0);
      fits[{-result.preference, room, left.slot_millis, left.cpu_millis, left.aux, id}] = grant;
    }
    return fits.empty() ? std::nullopt : std::optional(fits.begin()->second);
  }

  Pool& pool_;
  Resources total_;
  // For each queue or claimant, its place among equals: the last arrival and the number of starts
  // at the time of its last turn.
  std::map<std::string, std::pair<int64_t, int64_t>> turns_;
  int64_t last_arrival_ = 0;
  int64_t starts_ = 0;
};

// Job, node and slots of each task.
std::vector<std::vector<int64_t>> Flattened(const std::vector<Placement>& placements) {
  std::vector<std::vector<int64_t>> rows;
  for (const Placement& placement : placements) {
    for (const Grant& grant : placement.grants) {
      rows.push_back({Raw(placement.job), Raw(grant.node)});
      rows.back().insert(rows.back().end(), grant.slots.begin(), grant.slots.end());
    }
  }
  return rows;
}

TEST_CASE("the same jobs start in the same order on the same slots as with a plain scheduler") {
  size_t compared = 0;
  for (int seed = 1; seed <= Seeds(150); ++seed) {
    test::Dice dice(seed);
    const auto pool = RandomPool(dice,
                                 {.policy = Policy(seed % 3),
                                  .share_by_user = false,
                                  .any_user = RandomOptions(dice).any_user,
                                  .reservations = 0,
                                  .topology = {}},
                                 false);
    for (auto [id, node] : pool->nodes) {
      for (Slot& slot : node.slots) slot.link = 0;
      pool->Set(id, node);
    }
    ReferenceScheduler reference(*pool);
    for (int step = 0; step < 40; ++step) {
      for (int left = dice.Below(3); left > 0; --left) {
        const Work work = RandomWork(dice, *pool);
        reference.Arrived(pool->Submit({.demand = {{work.demand.shapes[0]}},
                                        .priority = work.priority,
                                        .preemptible = false,
                                        .experiment = work.experiment,
                                        .queue = work.queue,
                                        .user = work.user}));
      }
      for (int left = dice.Below(3); left > 0 && !pool->running.empty(); --left)
        pool->Finish(dice.Pick(pool->running).first);
      CAPTURE(seed, step);
      const auto expected = Flattened(reference.Schedule());
      REQUIRE(Flattened(pool->Pass().placements) == expected);
      compared += expected.size();
    }
  }
  CHECK(compared > 2000);
}

// The cost of evicting `victims`: their most urgent priority, then their slots, then their number.
// Lower is cheaper.
std::tuple<int, int64_t, size_t> EvictionCostOf(const Pool& pool, const std::set<JobId>& victims) {
  std::tuple<int, int64_t, size_t> cost = {-100, 0, victims.size()};
  for (const JobId id : victims) {
    std::get<0>(cost) = std::max(std::get<0>(cost), -pool.jobs.at(id).priority);
    std::get<1>(cost) += TotalOf(pool.jobs.at(id).demand).slot_millis;
  }
  return cost;
}

TEST_CASE("the victims are as cheap as the best of every subset on every node") {
  int64_t evictions = 0;
  for (int seed = 1; seed <= Seeds(500); ++seed) {
    test::Dice dice(seed);
    Pool pool({.policy = Policy::kPriority,
               .priority_preemption = true,
               .defragment = false,
               .reservations = 0},
              {8, 8, 4, 8});
    for (int left = 20; left > 0; --left) {
      pool.Submit({.demand = Slots(1 + dice.Below(3)),
                   .priority = 10 + 10 * dice.Below(6),
                   .preemptible = !dice.OneIn(5)});
      pool.Settle();
      for (const auto& [id, work] : std::map(pool.jobs)) {
        if (!pool.Runs(id)) pool.Finish(id);
      }
    }
    const Work urgent = {.demand = Slots(1 + dice.Below(8)), .priority = 5 + 10 * dice.Below(3)};
    std::map<std::tuple<int, int64_t, size_t>, std::set<JobId>> sufficient;
    for (const auto& [node, spec] : pool.nodes) {
      std::vector<JobId> occupants;
      for (const auto& [id, grants] : pool.running) {
        if (grants[0].node == node && pool.jobs.at(id).preemptible &&
            pool.jobs.at(id).priority > urgent.priority)
          occupants.push_back(id);
      }
      for (size_t subset = 0; subset < size_t{1} << occupants.size(); ++subset) {
        std::set<JobId> victims;
        for (size_t i = 0; i < occupants.size(); ++i) {
          if ((subset >> i & 1) != 0) victims.insert(occupants[i]);
        }
        const auto cost = EvictionCostOf(pool, victims);
        if (pool.FreeOn(node).second.slot_millis + std::get<1>(cost) >=
            TotalOf(urgent.demand).slot_millis)
          sufficient[cost] = victims;
      }
    }
    pool.Submit(urgent);
    evictions += std::ssize(pool.Pass().evictions);
    CAPTURE(seed, pool.stopping);
    REQUIRE(EvictionCostOf(pool, pool.stopping) ==
            (sufficient.empty() ? EvictionCostOf(pool, {}) : sufficient.begin()->first));
  }
  CHECK(evictions > 300);
}

// Whether the remaining tasks can be added to `grants`, each tried on every node.
bool FitsSomehow(Pool& pool, const Demand& demand, const std::vector<int>& shapes,
                 std::vector<Grant>& grants) {
  if (grants.size() == shapes.size()) return pool.MeetsConstraints(demand, grants);
  const int shape = shapes[grants.size()];
  for (const auto& [id, node] : pool.nodes) {
    Resources left = pool.FreeOn(id).second;
    for (const Grant& grant : grants) left.Add(grant.used, grant.node == id ? -1 : 0);
    if (!left.Covers(demand.shapes[shape].need)) continue;
    grants.push_back({id, demand.shapes[shape].need, shape});
    if (FitsSomehow(pool, demand, shapes, grants)) return true;
    grants.pop_back();
  }
  return false;
}

TEST_CASE("a gang starts exactly if trying every placement finds one") {
  std::map<bool, int> outcomes;
  for (int seed = 1; seed <= Seeds(4000); ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    Pool pool({.fitting = Fitting(dice.Below(3)), .topology_wait = absl::ZeroDuration()});
    for (int left = 2 + dice.Below(3); left > 0; --left) {
      NodeSpec node = Node(4 + dice.Below(7));
      if (!dice.OneIn(6)) node.labels["rack"] = std::to_string(dice.Below(2));
      if (!dice.OneIn(6)) node.labels["block"] = std::to_string(dice.Below(2));
      pool.Add(node);
    }
    for (int left = dice.Below(3); left > 0; --left)
      pool.Run({.demand = Slots(1 + dice.Below(2)), .preemptible = false});
    Demand demand;
    std::vector<int> shapes;
    for (int shape = 0, count = 1 + dice.Below(4); shape < count && shapes.size() < 6; ++shape) {
      demand.shapes.push_back(
          {{kWholeSlot * (1 + dice.Below(5)), 1000L * dice.Below(5)}, 1 + dice.Below(2)});
      shapes.insert(shapes.end(), demand.shapes.back().count, shape);
    }
    for (int left = dice.Below(3); left > 0; --left) {
      Constraint& rule = demand.constraints.emplace_back(RandomConstraint(dice, demand));
      if (dice.OneIn(4)) rule.placed = {dice.Pick(pool.nodes).first, dice.Pick(pool.nodes).first};
    }
    std::vector<Grant> grants;
    const bool fits = FitsSomehow(pool, demand, shapes, grants);
    REQUIRE(pool.Runs(pool.Run({.demand = demand})) == fits);
    ++outcomes[fits];
  }
  CHECK(std::min(outcomes[true], outcomes[false]) > Seeds(4000) / 5);
}

}  // namespace
}  // namespace drover::scheduler
