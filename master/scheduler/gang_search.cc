#include "master/scheduler/gang_search.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

namespace drover::scheduler {
namespace {

// How many nodes a search may look at once it has had to step back. It takes a few milliseconds.
constexpr int64_t kMaxNodeVisits = 100'000;
// In a pool so large that this allows few steps, it may still take so many.
constexpr int64_t kMinSteps = 64;
// How many tests of a node against a rule it may make in all. It takes about a second.
constexpr int64_t kMaxRuleTests = 50'000'000;

class GangSearch {
 public:
  GangSearch(const NodeIndex& index, const Layout& layout, ConstraintTracker tracker, RoomView view,
             SearchOrder order)
      : index_(index), tracker_(std::move(tracker)), order_(order), by_shape_(layout.size()) {
    for (const Ask& ask : layout) asks_.push_back(by_shape_[ask.shape] = &ask);
    std::ranges::stable_partition(asks_,
                                  [&](const Ask* ask) { return !tracker_.Follows(ask->shape); });
    for (const NodeId id : index.ids()) {
      if (!index.at(id).online) continue;
      Candidate candidate = {id, view(id)};
      if (std::ranges::any_of(layout, [&](const Ask& ask) { return Capacity(candidate, ask) > 0; }))
        candidates_.push_back(std::move(candidate));
    }
  }

  std::vector<Grant> Run() && {
    if (!CouldHoldAll() || !Place(0, asks_.front()->count)) grants_.clear();
    return std::move(grants_);
  }

 private:
  struct Candidate {
    NodeId id;
    Room room;
    int tasks = 0;
    int64_t slot_millis_taken = 0;
    // An ask whose remaining tasks need not try this node, since one of them has in vain.
    const Ask* barred = nullptr;
  };

  // Returns no less than the number of the ask's tasks that fit on the node together.
  int64_t Capacity(const Candidate& node, const Ask& ask) const {
    if (!ask.Allows(node.id) || (ask.apart && node.tasks > 0) ||
        !node.room.Fits(ask.need, *ask.match) || tracker_.Excludes(ask.shape, node.id))
      return 0;
    int64_t tasks = ask.apart || tracker_.IsExclusive(ask.shape) ? 1 : ask.count;
    for (const auto amount : {&Resources::slot_millis, &Resources::cpu_millis,
                              &Resources::memory_bytes, &Resources::aux}) {
      if (ask.need.*amount > 0)
        tasks = std::min(tasks, node.room.free().*amount / ask.need.*amount);
    }
    return tasks;
  }

  bool CouldHoldAll() const {
    return std::ranges::all_of(asks_, [&](const Ask* ask) {
      int64_t capacity = 0;
      for (auto node = candidates_.begin(); node != candidates_.end() && capacity < ask->count;
           ++node)
        capacity += Capacity(*node, *ask);
      return capacity >= ask->count;
    });
  }

  // Lower is tried first.
  int64_t Fullness(const Candidate& node) const {
    const int64_t free = index_.at(node.id).room.free().slot_millis - node.slot_millis_taken;
    return order_ == SearchOrder::kFullest ? free : -free;
  }

  // Returns the fullness of each domain that might hold all of the topology's tasks.
  absl::flat_hash_map<int, int64_t> UsableDomains(const ConstraintTracker::Group& open) const {
    absl::flat_hash_map<int, std::vector<const Candidate*>> members;
    for (const Candidate& node : candidates_)
      members[(*open.domains)[Raw(node.id)]].push_back(&node);
    absl::flat_hash_map<int, int64_t> usable;
    for (const auto& [domain, nodes] : members) {
      int64_t spare_millis = 0;
      int64_t fullness = 0;
      for (const Candidate* node : nodes) {
        spare_millis += node->room.free().slot_millis;
        fullness += Fullness(*node);
      }
      bool enough = true;
      for (const int shape : *open.shapes) {
        const Ask& ask = *by_shape_[shape];
        int64_t capacity = 0;
        for (const Candidate* node : nodes) capacity += Capacity(*node, ask);
        spare_millis -= ask.need.slot_millis * ask.count;
        enough = enough && capacity >= ask.count && spare_millis >= 0;
      }
      if (enough) usable[domain] = fullness;
    }
    return usable;
  }

  // Adds 1 for each candidate in a domain where none of these shapes has room.
  void CountLonely(const ConstraintTracker::Group& followers, std::vector<int>& lonely) {
    absl::flat_hash_set<int> reachable;
    for (const Candidate& node : candidates_) {
      if (std::ranges::any_of(*followers.shapes,
                              [&](int shape) { return Capacity(node, *by_shape_[shape]) > 0; }))
        reachable.insert((*followers.domains)[Raw(node.id)]);
    }
    rule_tests_ += std::ssize(candidates_) * std::ssize(*followers.shapes);
    for (size_t i = 0; i < candidates_.size(); ++i)
      lonely[i] += reachable.contains((*followers.domains)[Raw(candidates_[i].id)]) ? 0 : 1;
  }

  bool IsExhausted() const {
    return visits_ >= std::max(kMaxNodeVisits, kMinSteps * std::ssize(candidates_)) ||
           rule_tests_ >= kMaxRuleTests;
  }

  // Returns the best node for the next of the ask's `left` tasks, or null if they cannot all fit.
  Candidate* Choose(const Ask& ask, int left) {
    std::vector<std::pair<const std::vector<int>*, absl::flat_hash_map<int, int64_t>>> topologies;
    for (const ConstraintTracker::Group& open : tracker_.OpenTopologies(ask.shape))
      topologies.emplace_back(open.domains, UsableDomains(open));
    std::vector<int> lonely(candidates_.size());
    for (const ConstraintTracker::Group& followers : tracker_.Followers(ask.shape))
      CountLonely(followers, lonely);
    rule_tests_ += std::ssize(candidates_) * tracker_.RuleCount(ask.shape);
    Candidate* best = nullptr;
    std::tuple<int, int64_t, int, int64_t, int64_t> best_key;
    int64_t capacity = 0;
    for (Candidate& node : candidates_) {
      int64_t tasks = node.barred == &ask ? 0 : Capacity(node, ask);
      int64_t domain_fullness = 0;
      for (const auto& [domains, usable] : topologies) {
        const auto domain = usable.find((*domains)[Raw(node.id)]);
        domain == usable.end() ? tasks = 0 : domain_fullness += domain->second;
      }
      if (tasks == 0) continue;
      capacity += tasks;
      const std::tuple key(lonely[&node - candidates_.data()], tracker_.Penalty(ask.shape, node.id),
                           -ask.match->at(node.id).preference, domain_fullness, Fullness(node));
      if ((best != nullptr && key >= best_key) || !tracker_.Allows(ask.shape, node.id)) continue;
      best = &node;
      best_key = key;
    }
    return capacity >= left ? best : nullptr;
  }

  // Whether swapping the two nodes turns any placement of the remaining tasks into another.
  bool AreAlike(const Candidate& a, const Candidate& b) const {
    return a.room.free() == b.room.free() && a.room.slots() == b.room.slots() &&
           (a.tasks > 0) == (b.tasks > 0) && tracker_.AreAlike(a.id, b.id) &&
           std::ranges::all_of(asks_, [&](const Ask* ask) {
             return ask->Allows(a.id) == ask->Allows(b.id) &&
                    (&a == &b || !(ask->match->at(a.id).mixed || ask->match->at(b.id).mixed));
           });
  }

  static void Count(Candidate& node, const Grant& grant, int sign) {
    sign > 0 ? node.room.Take(grant) : node.room.Release(grant);
    node.tasks += sign;
    node.slot_millis_taken += sign * grant.used.slot_millis;
  }

  // Places `left` tasks of the ask at `position`, and all later asks.
  bool Place(size_t position, int left) {
    if (left == 0)
      return position + 1 == asks_.size() || Place(position + 1, asks_[position + 1]->count);
    const Ask& ask = *asks_[position];
    std::vector<std::pair<Candidate*, const Ask*>> unbarred;
    while (!IsExhausted()) {
      if (stepped_back_) visits_ += std::ssize(candidates_);
      Candidate* node = Choose(ask, left);
      if (node == nullptr || !tracker_.TryAdd(ask.shape, node->id)) break;
      Count(*node,
            grants_.emplace_back(
                Grant{node->id, ask.need, ask.shape, node->room.Choose(ask.need, *ask.match)}),
            1);
      if (Place(position, left - 1)) return true;
      stepped_back_ = true;
      Count(*node, grants_.back(), -1);
      grants_.pop_back();
      tracker_.Remove(ask.shape, node->id);
      for (Candidate& other : candidates_) {
        if (!IsExhausted() && other.barred != &ask && AreAlike(*node, other))
          unbarred.emplace_back(&other, std::exchange(other.barred, &ask));
      }
    }
    for (const auto& [node, earlier] : unbarred) node->barred = earlier;
    return false;
  }

  const NodeIndex& index_;
  ConstraintTracker tracker_;
  SearchOrder order_;
  // In the order in which they are placed.
  std::vector<const Ask*> asks_;
  std::vector<const Ask*> by_shape_;
  std::vector<Candidate> candidates_;
  std::vector<Grant> grants_;
  bool stepped_back_ = false;
  int64_t visits_ = 0;
  int64_t rule_tests_ = 0;
};

}  // namespace

bool IsUnequal(const Layout& layout) {
  return std::ranges::any_of(layout, [&](const Ask& ask) {
    return ask.need != layout.front().need || ask.match != layout.front().match;
  });
}

std::vector<Grant> SearchGang(const NodeIndex& index, const Layout& layout,
                              ConstraintTracker tracker, RoomView view, SearchOrder order) {
  return GangSearch(index, layout, std::move(tracker), view, order).Run();
}

}  // namespace drover::scheduler
