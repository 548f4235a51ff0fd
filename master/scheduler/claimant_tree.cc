#include "master/scheduler/claimant_tree.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

namespace drover::scheduler {
namespace {

// Among claimants at equal levels, one of weight w queues as if it had arrived kHeadStart / w
// positions later. So weight 2 overtakes half this many earlier arrivals of weight 1. The advantage
// is bounded, so that a stream of heavy jobs starves nobody.
constexpr double kHeadStart = 1000;
constexpr size_t kMaxUnusedLanes = 1024;

// Moves `entry` within `order` from the rank `listed` to `rank`. An unset rank means not listed.
template <typename Entry>
void Move(absl::btree_map<Rank, Entry*>& order, Entry& entry, std::optional<Rank>& listed,
          const std::optional<Rank>& rank) {
  if (listed == rank) return;
  if (rank) order.emplace(*rank, &entry);
  if (listed) order.erase(*listed);
  listed = rank;
}

// An only child keeps a constant rank, which saves most updates of its level and its parent's
// orders.
bool IsOnlyChild(const Branch& branch) {
  const Branch& parent = *branch.parent;
  return branch.kind != Branch::Kind::kUser && parent.subqueues.size() + (parent.own ? 1 : 0) == 1;
}

}  // namespace

const Resources& Staying(const Claimant& claimant) {
  static const Resources kNothing;
  return claimant.holdings ? claimant.holdings->staying : kNothing;
}

bool WithinMaxSlots(const Claimant& claimant, const Resources& need) {
  const int64_t leaving = claimant.holdings ? claimant.holdings->leaving.slot_millis : 0;
  return need.slot_millis <=
         claimant.settings.max_slot_millis - Staying(claimant).slot_millis - leaving;
}

Job& ClaimantTree::Add(JobId id, const JobProperties& properties,
                       const ClaimantSettings& settings) {
  Claimant& claimant = **claimants_.lazy_emplace(properties.claimant, [&](const auto& construct) {
    construct(std::make_unique<Claimant>(Claimant{.id = properties.claimant}));
  });
  if (claimant.jobs++ == 0) {
    claimant.group = &shares_.GroupOf(properties.queue, properties.user);
    claimant.account = claimant.group->account != nullptr ? claimant.group->account
                                                          : shares_.AccountOf(properties.user);
    claimant.history = &run_times_.HistoryOf(properties.user);
    claimant.settings = settings;
    claimant.turn = settings.position;
    last_turn_ = std::max(last_turn_, settings.position);
  }
  for (Branch* branch = claimant.group; branch != nullptr && !properties.spare;
       branch = branch->parent)
    ++branch->jobs;
  Job& job = *(jobs_[id] = std::make_unique<Job>());
  job = {.id = id,
         .claimant = &claimant,
         .time_limit = properties.time_limit,
         .time_run = properties.time_run,
         .preemptible = properties.preemptible && options_.preempts(),
         .spare = properties.spare,
         .queue_time = properties.queue_time.value_or(now_ - properties.time_run),
         .shielded = properties.was_interrupted};
  Count(job, 1);
  return job;
}

void ClaimantTree::Remove(Job& job) {
  Claimant& claimant = *job.claimant;
  for (Branch* branch = claimant.group; branch != nullptr && !job.spare; branch = branch->parent)
    --branch->jobs;
  Count(job, -1);
  jobs_.erase(JobId{job.id});
  if (--claimant.jobs == 0) {
    claimants_.erase(ClaimantId{claimant.id});
  } else if (options_.rules().by_cost) {
    Reindex(claimant);
    Reindex(*claimant.group, false);
  }
}

Job* ClaimantTree::FindJob(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.get();
}

Claimant* ClaimantTree::FindClaimant(ClaimantId id) {
  const auto found = claimants_.find(id);
  return found == claimants_.end() ? nullptr : found->get();
}

void ClaimantTree::SetClaimantSettings(Claimant& claimant, const ClaimantSettings& settings) {
  if (settings.position != claimant.settings.position) claimant.turn = settings.position;
  last_turn_ = std::max(last_turn_, settings.position);
  claimant.settings = settings;
  Reindex(claimant);
  Reindex(*claimant.group, false);
}

Lane& ClaimantTree::LaneFor(const Job& job, const Demand& demand) {
  const Claimant& claimant = *job.claimant;
  Lane::Key key = {claimant.group->serial,
                   claimant.account != nullptr ? claimant.account->serial : 0,
                   job.hold && !job.nominated() ? job.id : JobId{},
                   job.preemptible,
                   job.patient,
                   job.time_limit};
  if (const auto known = lanes_.find(key.TieWith(demand)); known != lanes_.end())
    return known->second;
  key.demand = demand;
  const auto entry = lanes_.try_emplace(std::move(key)).first;
  return entry->second = {&entry->first, ++last_lane_serial_, claimant.group,
                          matches_.Resolve(demand, job.patient)};
}

void ClaimantTree::Count(Job& job, int sign) {
  Claimant& claimant = *job.claimant;
  const int64_t rate = sign * ServiceRate(job.slot_millis);
  if (options_.rules().by_cost) {
    claimant.service += rate * (job.time_run - (job.run ? job.run->start - absl::UnixEpoch()
                                                        : absl::ZeroDuration()));
  }
  if (job.lane != nullptr) job.lane->jobs += sign;
  if (job.lane != nullptr && !job.spare) {
    for (Branch* branch = claimant.group; branch != nullptr; branch = branch->parent)
      branch->waiting += sign;
    if (sign < 0) claimant.waiting.erase(job.id);
    if (sign > 0 && !job.nominated()) claimant.waiting.emplace(job.id, &job);
  }
  if (!job.run && !job.nominated()) return;

  if (!claimant.holdings) {
    claimant.holdings = std::make_unique<Claimant::Holdings>();
    active_claimants_.insert(&claimant);
  }
  const auto charge = [&](Usage& usage) {
    if (job.run) (job.leaving ? usage.leaving : usage.staying).Add(job.run->used, sign);
    if (!job.nominated()) return;
    usage.staying.Add(job.hold->total, sign);
    usage.nominated.Add(job.hold->total, sign);
  };
  charge(*claimant.holdings);
  if (claimant.account != nullptr) charge(claimant.account->usage);
  for (Branch* branch = claimant.group; branch != nullptr; branch = branch->parent)
    charge(branch->usage);
  claimant.holdings->running += sign;
  if (job.spare) claimant.holdings->spares += sign;
  if (job.run) claimant.holdings->service_rate += rate;
  if (job.run && job.preemptible && !job.leaving) {
    const std::pair key(job.run->saved, job.id);
    if (sign < 0) claimant.holdings->evictable.erase(key);
    if (sign > 0) claimant.holdings->evictable.emplace(key, &job);
  }
}

void ClaimantTree::Update(Job& job, absl::FunctionRef<void()> change,
                          std::optional<const Demand*> demand) {
  Claimant& claimant = *job.claimant;
  if (claimant.account != nullptr) shares_.Age(*claimant.account, now_);
  Count(job, -1);
  change();
  if (demand) job.lane = *demand != nullptr ? &LaneFor(job, **demand) : nullptr;
  job.slot_millis = static_cast<int32_t>(std::min<int64_t>(
      INT32_MAX,
      std::max<int64_t>({job.slot_millis, job.run ? job.run->used.slot_millis : 0,
                         job.lane != nullptr ? job.lane->request.total.slot_millis : 0})));
  Count(job, 1);
  Reindex(claimant);
  Reindex(*claimant.group, true);
  if (claimant.holdings && claimant.holdings->running == 0) {
    claimant.holdings.reset();
    active_claimants_.erase(&claimant);
  }
}

void ClaimantTree::TakeTurn(Claimant& claimant) {
  // The step is small enough to stay in front of the next arrival, and large enough not to be
  // rounded away when kHeadStart is added.
  last_turn_ =
      std::max(last_turn_ + 1e-9, std::nextafter(last_turn_ + kHeadStart, HUGE_VAL) - kHeadStart);
  if (options_.rules().by_turns) claimant.turn = last_turn_;
  for (Branch* branch = claimant.group; branch != nullptr; branch = branch->parent)
    branch->turn = last_turn_;
}

void ClaimantTree::Reindex(Claimant& claimant) {
  const ClaimantSettings& settings = claimant.settings;
  const Job* head = claimant.waiting.empty() ? nullptr : claimant.waiting.begin()->second;
  const Rank rank = {options_.rules().by_priority ? settings.priority : 0,
                     options_.rules().by_cost && head != nullptr
                         ? costs_.KeyInLane(*head)
                         : shares_.Level(claimant, Staying(claimant)),
                     claimant.turn + (options_.rules().by_share ? kHeadStart / settings.weight : 0),
                     Raw(claimant.id)};
  Lane* lane = head != nullptr ? head->lane : nullptr;
  if (lane != nullptr && !WithinMaxSlots(claimant, lane->request.total)) lane = nullptr;
  if (lane != claimant.ready_lane || rank != claimant.ready_rank) {
    if (claimant.ready_lane != nullptr) {
      auto& heads = claimant.ready_lane->heads;
      // Most that leave a lane are its first, and most that join are its last.
      heads.begin()->second == &claimant ? void(heads.erase(heads.begin()))
                                         : void(heads.erase(claimant.ready_rank));
      Reindex(*claimant.ready_lane);
    }
    claimant.ready_lane = lane;
    claimant.ready_rank = rank;
    if (lane != nullptr) {
      lane->heads.emplace_hint(lane->heads.end(), rank, &claimant);
      Reindex(*lane);
    }
  }
  if (claimant.holdings) ReindexEvictable(claimant, rank);
}

void ClaimantTree::ReindexEvictable(Claimant& claimant, const Rank& rank) {
  Claimant::Holdings& holdings = *claimant.holdings;
  std::optional<Rank> evictable_rank;
  if (!holdings.evictable.empty()) evictable_rank = Rank{rank.priority, rank.level, 0, rank.serial};
  if (options_.rules().by_cost) {
    cost_steps_.erase({holdings.doubling_time, claimant.id});
    if (evictable_rank) {
      evictable_rank->level = costs_.OfRunning(claimant);
      cost_steps_.emplace(holdings.doubling_time = costs_.NextStep(claimant), claimant.id);
    }
  } else if (evictable_rank && holdings.running == 1 &&
             holdings.evictable.begin()->second->shielded) {
    // A shielded job that is its claimant's only running job is never evicted for a sibling's fair
    // share. It is put last among victims, so that the search for them can stop before it.
    evictable_rank->level = 0;
  }
  Move(claimant.group->evictable_claimants, claimant, holdings.evictable_rank, evictable_rank);
}

Rank ClaimantTree::RankAmongLanes(const Claimant& claimant) const {
  Rank rank = claimant.ready_rank;
  if (options_.rules().by_cost) rank.level = costs_.Key(*claimant.waiting.begin()->second);
  return rank;
}

void ClaimantTree::Reindex(Lane& lane) {
  std::optional<Rank> rank;
  if (!lane.heads.empty() && !lane.blocked) {
    const auto& [head_rank, head] = *lane.heads.begin();
    rank = options_.rules().by_cost ? RankAmongLanes(*head) : head_rank;
    // It is soon to be examined, and in a long queue it is not in the cache.
    __builtin_prefetch(&head->waiting);
  }
  Move(lane.group->ready_lanes, lane, lane.ready_rank, rank);
}

void ClaimantTree::ReindexLanes(const Branch& group) {
  for (const auto& [rank, lane] : absl::btree_map<Rank, Lane*>(group.ready_lanes)) Reindex(*lane);
}

void ClaimantTree::Reindex(Branch& group, bool new_levels) {
  for (Branch* branch = &group; branch->parent != nullptr; branch = branch->parent) {
    if (new_levels && !IsOnlyChild(*branch))
      branch->level = shares_.Level(*branch, branch->usage.staying);
    ReindexOne(*branch);
  }
}

void ClaimantTree::ReindexOne(Branch& branch) {
  // Priorities count across a queue's users, and not across queues.
  const bool user = branch.kind == Branch::Kind::kUser;
  const bool only_child = IsOnlyChild(branch);
  const Rank rank = {0, only_child ? 0 : branch.level, only_child ? 0 : branch.turn, branch.serial};
  const bool by_cost = user && options_.rules().by_cost;
  std::optional<Rank> ready_rank;
  if (!branch.ready_branches.empty() || !branch.ready_lanes.empty()) {
    ready_rank = rank;
    if (user) {
      const auto& [lane_rank, lane] = *branch.ready_lanes.begin();
      const double level =
          shares_.LevelFor(*lane->heads.begin()->second->waiting.begin()->second, branch.level);
      ready_rank->priority = lane_rank.priority;
      ready_rank->level = by_cost ? costs_.OfKey(lane_rank.level) + costs_.Debt(level) : level;
    }
  }
  std::optional<Rank> evictable_rank;
  if (!branch.evictable_branches.empty() || !branch.evictable_claimants.empty()) {
    evictable_rank = rank;
    if (user) evictable_rank->priority = branch.evictable_claimants.rbegin()->first.priority;
    if (by_cost) {
      evictable_rank->level =
          branch.evictable_claimants.rbegin()->first.level + costs_.Debt(branch.level);
    }
  }
  Move(branch.parent->ready_branches, branch, branch.ready_rank, ready_rank);
  Move(branch.parent->evictable_branches, branch, branch.evictable_rank, evictable_rank);
}

void ClaimantTree::Rerank(bool claimants_too) {
  if (claimants_too && options_.rules().by_share) {
    for (Claimant* claimant : active_claimants_) Reindex(*claimant);
  }
  shares_.ForEachBranch([&](Branch& branch) {
    if (branch.parent == nullptr) return;
    // Every job that ends changes the expected run times of other users a little too.
    if (options_.rules().by_cost) ReindexLanes(branch);
    branch.level = shares_.Level(branch, branch.usage.staying);
    ReindexOne(branch);
  });
}

void ClaimantTree::RerankLanes(const Branch& account) {
  for (Branch* group : account.groups) {
    ReindexLanes(*group);
    Reindex(*group, false);
  }
}

void ClaimantTree::RerankCosts() {
  while (NextCostStep() <= now_) {
    Claimant& claimant = **claimants_.find(cost_steps_.begin()->second);
    Reindex(claimant);
    Reindex(*claimant.group, false);
  }
}

absl::Time ClaimantTree::NextCostStep() const {
  return cost_steps_.empty() ? absl::InfiniteFuture() : cost_steps_.begin()->first;
}

Job* ClaimantTree::Next() const {
  const Branch* branch = &shares_.root();
  while (!branch->ready_branches.empty()) branch = branch->ready_branches.begin()->second;
  if (branch->ready_lanes.empty()) return nullptr;
  return branch->ready_lanes.begin()->second->heads.begin()->second->waiting.begin()->second;
}

void ClaimantTree::Block(Lane& lane) {
  lane.blocked = true;
  blocked_.push_back(&lane);
  Reindex(lane);
  Reindex(*lane.group, false);
}

void ClaimantTree::EndPass(bool sweep) {
  for (Lane* lane : blocked_) {
    lane->blocked = false;
    Reindex(*lane);
    Reindex(*lane->group, false);
  }
  blocked_.clear();
  if (!sweep && lanes_.size() < sweep_at_) return;
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.jobs == 0; });
  sweep_at_ = 2 * lanes_.size() + kMaxUnusedLanes;
}

}  // namespace drover::scheduler
