#include "master/scheduler/reservation.h"

#include <absl/container/btree_map.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "master/scheduler/hold_placement.h"

namespace drover::scheduler {
namespace {

// A job without a time limit is expected to run for as long again as it has, and this much more.
constexpr absl::Duration kAssumedExtraRunTime = absl::Hours(1);
// A reservation's nodes are chosen again after this long, then after twice as long, and so on. So a
// month-long job cannot block a reservation, and yet the interval eventually outlasts the jobs on
// the chosen nodes.
constexpr absl::Duration kFirstReviewInterval = absl::Minutes(1);

// How long after its first reservation a job becomes senior. Levels go up and down, so other jobs
// could overtake a reservation for ever if a lower level were always enough.
constexpr absl::Duration kTimeToSeniority = absl::Hours(1);

struct Forecast {
  absl::Duration wait;
  int64_t slot_millis_missing = 0;
  bool guessed = false;

  bool operator<(const Forecast& other) const {
    return std::tie(wait, slot_millis_missing) < std::tie(other.wait, other.slot_millis_missing);
  }
};

// How long until `enough` accepts a node's room, as its occupants end. Those that must end are
// added to `awaited`, if that is set.
std::optional<Forecast> ForecastRoom(State& state, NodeId node, const Job& job,
                                     absl::FunctionRef<bool(Room)> enough,
                                     std::vector<const Job*>* awaited = nullptr) {
  const auto time_left = [&](const NodeUse::Occupant* occupant) -> std::pair<bool, absl::Duration> {
    const Job& other = *occupant->job;
    const auto& lenders = other.run->lenders;
    if (other.leaving || other.spare || std::ranges::find(lenders, job.id) != lenders.end())
      return {};
    if (other.time_limit != absl::InfiniteDuration()) {
      return {false, std::max(other.end() - state.now, absl::ZeroDuration())};
    }
    return {true, state.now - other.run->start + kAssumedExtraRunTime};
  };
  std::vector<const NodeUse::Occupant*> occupants;
  for (const NodeUse::Occupant& occupant : state.use(node).occupants) {
    if (occupant.job != &job) occupants.push_back(&occupant);
  }
  std::ranges::stable_sort(occupants, {}, time_left);

  Room room = state.nodes.at(node).room;
  Forecast forecast;
  for (auto occupant = occupants.begin(); !enough(room); ++occupant) {
    if (occupant == occupants.end()) return std::nullopt;
    room.Release((*occupant)->grant);
    if (awaited != nullptr) awaited->push_back((*occupant)->job);
    const auto [guessed, wait] = time_left(*occupant);
    // The more jobs of unknown length there are, the longer the last of them takes.
    forecast.wait = guessed ? forecast.wait + wait : wait;
    forecast.guessed = guessed;
    forecast.slot_millis_missing += (*occupant)->grant.used.slot_millis;
  }
  return forecast;
}

std::optional<Forecast> ForecastHeldRoom(State& state, const Hold& hold, NodeId node,
                                         std::vector<const Job*>* awaited = nullptr) {
  const auto enough = [&](Room room) {
    for (const NodeUse::HeldTask& held_task : state.use(node).held_tasks) {
      if (held_task.hold->job != hold.job) room.SetAside(held_task.need, *held_task.match);
    }
    std::vector<Grant> grants;
    return TakeHeldRoom(state, hold, node, room, grants);
  };
  return ForecastRoom(state, node, *hold.job, enough, awaited);
}

// The room on the node once all the jobs have ended that `job` could wait for.
Room RoomAtBest(State& state, const Job& job, NodeId node) {
  Room room = state.nodes.at(node).room;
  for (const NodeUse::Occupant& occupant : state.use(node).occupants) {
    if (occupant.job != &job && !state.NeedsAsPeer(job, *occupant.job))
      room.Release(occupant.grant);
  }
  return room;
}

// IsAhead can form a cycle, since it compares by different rules at different depths of the tree.
// So a job that has lost its reservation takes no other's in the same plan.
bool MayDisplace(const State& state, const Job& job, const Job& other) {
  return !state.displaced.contains(job.id) && state.entitlement.IsAhead(job, other);
}

class ReservationPlanner {
 public:
  using Cost = Forecast;

  ReservationPlanner(State& state, Hold& hold) : state_(state), hold_(hold) {}

  void Candidates(const Ask& /*ask*/, NodeIndex::Visit visit) const {
    state_.nodes.EmptiestFirst({}, nullptr, visit);
  }

  std::optional<Cost> Evaluate(NodeId node, const Resources& need, const Match& match) const {
    if (!state_.idle.at(node).room.Fits(need, match)) return std::nullopt;
    return ForecastRoom(state_, node, *hold_.job, [&](Room room) {
      SetAsideHolds(node, room);
      return room.Fits(need, match);
    });
  }

  static std::vector<NodeId> Accept() { return {}; }

  Room BestCase(NodeId node) const {
    Room room = RoomAtBest(state_, *hold_.job, node);
    SetAsideHolds(node, room);
    return room;
  }

  bool Displaces(const Hold& other) const {
    return !other.nominated && other.job != hold_.job &&
           MayDisplace(state_, *hold_.job, *other.job);
  }

 private:
  void SetAsideHolds(NodeId node, Room& room) const {
    for (const NodeUse::HeldTask& held_task : state_.use(node).held_tasks) {
      if (!Displaces(*held_task.hold)) room.SetAside(held_task.need, *held_task.match);
    }
  }

  State& state_;
  Hold& hold_;
};

bool ChooseNodes(State& state, Hold& hold) {
  ReservationPlanner planner(state, hold);
  for (const HoldAttempt& attempt : HoldAttempts(hold.job->lane->request, state.options)) {
    if (PlaceHold(state, hold, attempt, planner)) return true;
    ClearHeldTasks(state, hold);
  }
  return false;
}

void GiveUpNodes(State& state, Hold& hold) {
  if (hold.nodes.empty()) return;
  ClearHeldTasks(state, hold);
  ++state.release_count;
  state.changed = true;
}

// Reservations never overlap, or two could wait for each other. The less entitled one gives way.
void DisplaceOthers(State& state, Hold& hold) {
  const ReservationPlanner planner(state, hold);
  for (const auto& [serial, other] : state.reservations) {
    if (planner.Displaces(*other) &&
        std::ranges::any_of(other->nodes, [&](NodeId node) { return hold.nodes.contains(node); })) {
      state.displaced.insert(other->job->id);
      GiveUpNodes(state, *other);
    }
  }
}

// Checks the limit on reservations with nodes. Returns null if the job may add one, or else the
// less entitled reservation that must give up its nodes first, or nothing if there is no such
// reservation.
std::optional<Hold*> FindReservationToReplace(State& state, const Job& job) {
  int with_nodes = 0;
  Hold* less_entitled = nullptr;
  for (const auto& [serial, hold] : state.reservations) {
    if (hold->nodes.empty()) continue;
    ++with_nodes;
    if (MayDisplace(state, job, *hold->job)) less_entitled = hold;
  }
  if (with_nodes < state.options.reservations) return nullptr;
  return less_entitled != nullptr ? std::optional(less_entitled) : std::nullopt;
}

bool ReserveNodes(State& state, Hold& hold) {
  Lane& lane = *hold.job->lane;
  if (!hold.nodes.empty() || lane.unreservable_at == state.release_count) return false;
  const std::optional<Hold*> replaced = FindReservationToReplace(state, *hold.job);
  if (!replaced) return false;
  if (!ChooseNodes(state, hold)) {
    lane.unreservable_at = state.release_count;
    return false;
  }
  if (*replaced != nullptr) {
    state.displaced.insert((*replaced)->job->id);
    GiveUpNodes(state, **replaced);
  }
  DisplaceOthers(state, hold);
  hold.review_interval = kFirstReviewInterval;
  hold.review_time = state.now + hold.review_interval;
  return true;
}

}  // namespace

bool WaitsInVain(State& state, Job& job) {
  const Request& request = job.lane->request;
  if (job.hold && !job.hold->nodes.empty()) return false;
  Room room;
  const auto once_others_end = [&](NodeId node) -> const Room& {
    return room = RoomAtBest(state, job, node);
  };
  return std::ranges::all_of(
      request.Layouts(state.options.heterogeneous_fits), [&](const Layout& layout) {
        return !layout.front().divisible &&
               SearchGang(state.nodes, layout,
                          ConstraintTracker(state.nodes, layout, request.constraints,
                                            state.PeersOf(request)),
                          once_others_end, SearchOrder::kEmptiest)
                   .empty();
      });
}

bool Reserve(State& state, Job& job) {
  Claimant& claimant = *job.claimant;
  if (state.options.reservations == 0 || !state.IsPossible(*job.lane, claimant.account))
    return false;
  const std::optional<Shares::Excess> excess =
      Access(state, job).Exceeds(job.lane->request.total, /*soon=*/true);
  if (job.hold) return !excess && ReserveNodes(state, *job.hold);
  // Only one job at a time has a reservation while a cap blocks it. A more entitled job takes over.
  if (excess) {
    if (job.lane->request.HasRequiredConstraint() && WaitsInVain(state, job)) return false;
    const std::vector<Hold*> rivals = excess->scope->cap_holds;
    if (!std::ranges::all_of(
            rivals, [&](const Hold* rival) { return MayDisplace(state, job, *rival->job); })) {
      return false;
    }
    for (const Hold* rival : rivals) {
      state.displaced.insert(rival->job->id);
      DropHold(state, *rival->job);
    }
  }

  auto hold = std::make_unique<Hold>(Hold{.job = &job, .serial = ++state.last_hold_serial});
  if (!excess && !ReserveNodes(state, *hold)) return false;
  for (Branch* scope : state.shares.LimitsOn(*claimant.group, claimant.account)) {
    hold->capped_scopes.push_back(scope);
    scope->cap_holds.push_back(hold.get());
  }
  state.reservations[hold->serial] = hold.get();
  job.senior_at = std::min(job.senior_at, state.now + kTimeToSeniority);
  state.Update(
      job, [&] { job.hold = std::move(hold); }, &job.lane->key->demand);
  return true;
}

void ReviewReservations(State& state) {
  for (const auto& [serial, hold] : absl::btree_map<int64_t, Hold*>(state.reservations)) {
    Job& job = *hold->job;
    if (job.claimant->ready_lane != job.lane ||
        !state.IsPossible(*job.lane, job.claimant->account) ||
        (hold->nodes.empty() && hold->capped_scopes.empty())) {
      DropHold(state, job);
    } else if (!state.displaced.contains(job.id) &&
               (hold->nodes.empty()
                    ? job.lane->request.HasRequiredConstraint() && WaitsInVain(state, job)
                    : !StillMeetsConstraints(state, *hold))) {
      state.displaced.insert(job.id);
      DropHold(state, job);
    } else if (Access(state, job).Exceeds(job.lane->request.total, /*soon=*/true) &&
               hold->borrowers.empty()) {
      GiveUpNodes(state, *hold);
    } else if (!hold->nodes.empty() && hold->review_time <= state.now) {
      hold->review_interval *= 2;
      hold->review_time = state.now + hold->review_interval;
      GiveUpNodes(state, *hold);
      if (ChooseNodes(state, *hold)) DisplaceOthers(state, *hold);
    }
  }
}

absl::Time ExpectedStart(State& state, Hold& hold) {
  if (hold.start) return *hold.start;
  absl::Time start = hold.nodes.empty() ? absl::InfiniteFuture() : state.now;
  for (const NodeId node : hold.nodes) {
    const std::optional<Forecast> forecast = ForecastHeldRoom(state, hold, node);
    start = std::max(start, forecast && !forecast->guessed ? state.now + forecast->wait
                                                           : absl::InfiniteFuture());
    if (start == absl::InfiniteFuture()) break;
  }
  return hold.start.emplace(start);
}

absl::Time ExpectedStart(State& state, Job& job) {
  Hold tentative = {.job = &job};
  const absl::Time start =
      ChooseNodes(state, tentative) ? ExpectedStart(state, tentative) : absl::InfiniteFuture();
  ClearHeldTasks(state, tentative);
  return start;
}

std::vector<const Job*> AwaitedJobs(State& state, Job& job) {
  Hold tentative = {.job = &job};
  const Hold& hold = job.hold && !job.hold->nodes.empty() ? *job.hold : tentative;
  if (&hold == &tentative) ChooseNodes(state, tentative);
  std::vector<const Job*> awaited;
  for (const NodeId node : hold.nodes) ForecastHeldRoom(state, hold, node, &awaited);
  ClearHeldTasks(state, tentative);
  return awaited;
}

}  // namespace drover::scheduler
