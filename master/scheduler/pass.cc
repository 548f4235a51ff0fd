#include "master/scheduler/pass.h"

#include <absl/container/btree_map.h>
#include <absl/time/time.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "master/scheduler/fit.h"
#include "master/scheduler/holds.h"
#include "master/scheduler/moves.h"
#include "master/scheduler/preemption.h"
#include "master/scheduler/reservation.h"

namespace drover::scheduler {
namespace {

class Pass {
 public:
  Pass(State& state, Plan& plan) : state_(state), plan_(plan) {}

  void Run() {
    Rerank();
    RunTimers();
    StartNominated();
    Repair();
    ReviewReservations(state_);
    state_.changed = false;
    while (Job* job = state_.claimants.Next()) Examine(*job);
    Defragment();
    Grow();
    state_.claimants.EndPass(/*sweep=*/false);
    SetWakeTime();
  }

 private:
  // When past usage, and all that follows from how long jobs have waited, is next brought up to
  // date.
  absl::Time AgingTime() const {
    constexpr int kStepsPerHalfLife = 256;
    constexpr absl::Duration kLongestStep = absl::Minutes(5);
    if (!state_.options.share_by_user) return absl::InfiniteFuture();
    const absl::Duration half_life = state_.options.usage_half_life;
    return state_.shares.aged_at() +
           (half_life == absl::ZeroDuration()
                ? kLongestStep
                : std::clamp(half_life / kStepsPerHalfLife, absl::Seconds(1), kLongestStep));
  }

  // Asks for another pass at the next time that could change something for a waiting job.
  void SetWakeTime() {
    absl::Time& wake = state_.wake_time;
    if (state_.shares.root().waiting > 0 || !state_.waiting_spares.empty()) {
      wake = std::min({wake, AgingTime(), state_.claimants.NextCostStep()});
      if (!state_.timers.empty()) wake = std::min(wake, state_.timers.begin()->first);
    }
    for (const auto& [job, move] : state_.moves) wake = std::min(wake, move.second);
    for (const auto& [serial, hold] : state_.reservations) {
      if (hold->job->senior_at > state_.now) wake = std::min(wake, hold->job->senior_at);
    }
  }

  void Rerank() {
    const bool aged = AgingTime() <= state_.now;
    if (aged) state_.shares.AgeAll(state_.now);
    if (aged || state_.resized) state_.claimants.Rerank(std::exchange(state_.resized, false));
    state_.claimants.RerankCosts();
  }

  void RunTimers() {
    while (!state_.timers.empty() && state_.timers.begin()->first <= state_.now) {
      Job* job =
          state_.claimants.FindJob(state_.timers.extract(state_.timers.begin()).value().second);
      if (job != nullptr && job->patient && job->lane != nullptr &&
          PatienceEnd(state_, *job, job->lane->key->demand) <= state_.now)
        EndPatience(*job);
    }
    for (const auto& [job, move] : decltype(state_.moves)(state_.moves)) {
      if (move.second <= state_.now) EndMove(state_, job);
    }
  }

  void EndPatience(Job& job) {
    // Room that is being cleared for the job is worth the rest of the wait.
    if (job.nominated()) return void(state_.timers.emplace(state_.now + absl::Minutes(1), job.id));
    DropHold(state_, job);
    state_.Update(
        job, [&] { job.patient = false; }, &job.lane->key->demand);
  }

  void StartNominated() {
    for (const auto& [serial, job] : absl::btree_map<int64_t, Job*>(state_.ready_nominations)) {
      Access access(state_, *job);
      std::vector<Grant> grants = HeldRoom(*job, access, /*soon=*/false);
      if (!grants.empty() && job->demand_kind != DemandKind::kRepairLater) {
        if (!access.Exceeds(job->hold->total, /*soon=*/false)) {
          Start(*job, std::move(grants), access);
        } else if (access.Exceeds(job->hold->total, /*soon=*/true)) {
          DropHold(state_, *job);
        }
      } else if (HeldRoom(*job, access, /*soon=*/true).empty()) {
        DropHold(state_, *job);
      } else {
        state_.ready_nominations.erase(serial);
      }
    }
    // Victims may take an hour to stop, and other room may come free before that.
    for (auto lane = state_.nominations.begin(); lane != state_.nominations.end();) {
      const int64_t serial = lane->first;
      Job& job = *lane->second.begin()->second;
      Access access(state_, job);
      access.RespectAllNominations();
      std::vector<Grant> grants;
      if (job.demand_kind != DemandKind::kRepairLater) grants = FindRoom(job, access);
      if (grants.empty()) {
        ++lane;
      } else {
        Start(job, std::move(grants), access);
        lane = state_.nominations.lower_bound(serial);
      }
    }
  }

  void Repair() {
    while (!state_.repairs.empty()) {
      Job& job = state_.claimants.job(state_.repairs.extract(state_.repairs.begin()).value());
      if (!job.leaving && WithinMaxSlots(*job.claimant, job.lane->request.total)) {
        Access access(state_, job);
        std::vector<Grant> grants = FindRoom(job, access);
        if (!grants.empty()) {
          job.demand_kind == DemandKind::kRepair ? Start(job, std::move(grants), access)
                                                 : NominateForFreeRoom(job, grants);
          continue;
        }
        if (Preempt(state_, job, plan_)) continue;
      }
      Withdraw(job);
      if (!job.leaving) plan_.stranded.push_back(job.id);
    }
  }

  void Examine(Job& job) {
    // The job was evicted earlier in this pass, and the caller is about to stop it.
    if (job.leaving) return Withdraw(job);
    if (job.patient && !state_.IsPossible(*job.lane, job.claimant->account))
      return EndPatience(job);
    Access access(state_, job);
    std::vector<Grant> grants = FindRoom(job, access);
    if (!grants.empty()) {
      if (!ReserveForSkipped()) Start(job, std::move(grants), access);
      return;
    }
    const bool by_choice = job.patient && FitsWithoutPatience(job);
    if (!by_choice && Preempt(state_, job, plan_)) return;
    state_.claimants.Block(*job.lane);
    skipped_.push_back(&job);
    kept_out_ = kept_out_ || (access.obstacle() != nullptr && !access.obstacle()->nominated);
    if (!by_choice && job.lane->request.total.slot_millis <= state_.nodes.free_slot_millis())
      unplaced_.push_back(&job);
  }

  // No job is stopped only for another's preference.
  bool FitsWithoutPatience(const Job& job) {
    Access access(state_, job);
    const Request request = state_.matches.Resolve(job.lane->key->demand);
    return !FitNow(state_, request, [&](NodeId node) -> const Room& {
              return access(node);
            }).empty();
  }

  // This comes after all else that could start has, so it uses only room that nobody wants.
  void Defragment() {
    constexpr size_t kMaxJobsTried = 8;
    unplaced_.resize(std::min(unplaced_.size(), kMaxJobsTried));
    for (Job* job : unplaced_) {
      if (job->lane != nullptr && !job->nominated() && !job->leaving &&
          WithinMaxSlots(*job->claimant, job->lane->request.total))
        MoveJobsFor(state_, *job, plan_);
    }
  }

  // Starts only the most entitled spare job that fits, since its job may be entitled to the next
  // too.
  void Grow() {
    if (state_.growing) return;
    Job* best = nullptr;
    std::vector<Grant> best_grants;
    std::vector<Job*> waiting;
    for (const JobId id : state_.waiting_spares) {
      Job& job = state_.claimants.job(id);
      if (!WithinMaxSlots(*job.claimant, job.lane->request.total)) continue;
      waiting.push_back(&job);
      if (best != nullptr && !state_.entitlement.IsAhead(job, *best)) continue;
      Access access(state_, job);
      if (std::vector<Grant> grants = FindRoomOnce(job, access); !grants.empty()) {
        best = &job;
        best_grants = std::move(grants);
      }
    }
    if (best != nullptr) {
      Access access(state_, *best);
      Start(*best, std::move(best_grants), access);
      state_.growing = true;
      return;
    }
    if (state_.running_spares.empty()) return;
    for (Job* job : waiting) Preempt(state_, *job, plan_);
  }

  // Reserves for the jobs that did not fit, and returns whether any reservation changed. This is
  // done only when another job is about to overtake them, so a queue of equal jobs makes no
  // reservations.
  bool ReserveForSkipped() {
    bool reserved = false;
    for (Job* job : std::exchange(skipped_, {})) {
      if (job->lane == nullptr || job->nominated() || job->leaving || !Reserve(state_, *job))
        continue;
      reserved = true;
      // With a reservation the job has a lane of its own, and it is known not to fit.
      if (!job->lane->blocked) state_.claimants.Block(*job->lane);
    }
    return reserved;
  }

  std::vector<Grant> FindRoom(Job& job, Access& access) {
    std::vector<Grant> grants = FindRoomOnce(job, access);
    if (!grants.empty() || !access.could_borrow()) return grants;
    access.AllowBorrowing();
    return FindRoomOnce(job, access);
  }

  std::vector<Grant> FindRoomOnce(Job& job, Access& access) {
    Lane& lane = *job.lane;
    const Request& request = lane.request;
    if (request.total.slot_millis > state_.nodes.free_slot_millis() || StillNoRoom(lane) ||
        access.Exceeds(request.total, /*soon=*/false)) {
      return {};
    }
    bool met_hold = false;
    std::vector<Grant> grants = FitNow(state_, request, [&](NodeId node) -> const Room& {
      met_hold = met_hold || state_.use(node).has_holds();
      return access(node);
    });
    // Fitting is greedy, and may miss the very arrangement that was reserved.
    if (grants.empty() && job.hold) grants = HeldRoom(job, access, /*soon=*/false);
    lane.no_room_at = grants.empty() && !met_hold ? state_.freed_count : -1;
    // The parts of a spanning job each have their own CPUs and memory.
    if (request.may_span && grants.size() > 1 && access.Exceeds(Sum(grants), /*soon=*/false))
      return {};
    return grants;
  }

  // Whether the lane found no room before, and no node that has gained any since could help.
  bool StillNoRoom(Lane& lane) const {
    const int64_t newly_freed = state_.freed_count - lane.no_room_at;
    if (lane.no_room_at < 0 || newly_freed > std::ssize(state_.freed)) return false;
    if (lane.request.spans() || !lane.request.constraints.empty()) return newly_freed == 0;
    const auto helps = [&](NodeId id) {
      const NodeIndex::Node& node = state_.nodes.at(id);
      return node.online && std::ranges::any_of(lane.request.asks, [&](const Ask& ask) {
               return ask.Allows(id) && node.room.Fits(ask.need, *ask.match);
             });
    };
    if (std::any_of(state_.freed.end() - newly_freed, state_.freed.end(), helps)) return false;
    lane.no_room_at = state_.freed_count;
    return true;
  }

  // Returns grants for the job's tasks on the nodes of its hold, or none unless all fit. With
  // `soon`, stopping jobs count as gone.
  std::vector<Grant> HeldRoom(const Job& job, Access& access, bool soon) {
    std::vector<Grant> grants;
    for (const NodeId node : job.hold->nodes) {
      if (!state_.nodes.at(node).online) return {};
      Room room = soon ? RoomSoon(state_, node) : state_.nodes.at(node).room;
      access.Restrict(node, room);
      if (!TakeHeldRoom(state_, *job.hold, node, room, grants)) return {};
    }
    if (!StillMeetsConstraints(state_, *job.hold)) return {};
    return grants;
  }

  void Start(Job& job, std::vector<Grant> grants, Access& access) {
    __builtin_prefetch(state_.use(grants.front().node).occupants.data());
    Claimant& claimant = *job.claimant;
    const bool contested = job.hold || state_.shares.root().waiting > std::ssize(claimant.waiting);
    DropHold(state_, job);
    // The start changes levels, and so perhaps whose reservation another job may pass.
    if (kept_out_) state_.changed = true;
    EndMove(state_, job.id);
    state_.repairs.erase(job.id);
    state_.waiting_spares.erase(job.id);
    if (!job.spare) state_.claimants.TakeTurn(claimant);
    const Request& request = job.lane->request;
    const bool movable = job.preemptible && grants.size() == 1 && request.constraints.empty();
    for (Grant& grant : grants) grant.role = job.lane->key->demand.shapes[grant.shape].role;
    state_.Update(
        job,
        [&] {
          job.shielded = job.shielded || contested;
          job.senior_at = absl::InfiniteFuture();
          for (const Grant& grant : grants)
            state_.Occupy(job, grant, movable ? request.asks.front().match : nullptr);
        },
        nullptr);
    if (!state_.reservations.empty()) access.Borrow(grants, *job.run);
    for (const Grant& grant : grants) {
      if (state_.nodes.at(grant.node).spec->on_probation) state_.nodes.SetOffline(grant.node);
    }
    plan_.placements.push_back({job.id, std::move(grants)});
  }

  // Nominates the job for room that is already free, without starting it.
  void NominateForFreeRoom(Job& job, const std::vector<Grant>& grants) {
    auto hold = std::make_unique<Hold>(Hold{.job = &job, .serial = ++state_.last_hold_serial});
    for (const Grant& grant : grants) {
      Ask ask = *std::ranges::find(job.lane->request.asks, grant.shape, &Ask::shape);
      ask.need = grant.used;
      AddHeldTask(state_, *hold, grant.node, ask);
    }
    Nominate(state_, job, std::move(hold));
  }

  // Drops the job's hold and its demand.
  void Withdraw(Job& job) {
    DropHold(state_, job);
    state_.Update(
        job, [] {}, nullptr);
  }

  State& state_;
  Plan& plan_;
  // Jobs that did not fit, and that no other job has overtaken yet.
  std::vector<Job*> skipped_;
  // Jobs that did not fit although enough slots were free.
  std::vector<Job*> unplaced_;
  // Whether a reservation has been in the way of a job that did not fit.
  bool kept_out_ = false;
};

}  // namespace

absl::Time PatienceEnd(const State& state, const Job& job, const Demand& demand) {
  absl::Time end = absl::InfinitePast();
  for (const Constraint& constraint : demand.constraints) {
    if (constraint.kind != Constraint::Kind::kTopology || constraint.weight == 0) continue;
    end = std::max(end, job.waiting_since() + (constraint.wait_seconds
                                                   ? absl::Seconds(*constraint.wait_seconds)
                                                   : state.options.topology_wait));
  }
  return end;
}

void RunPass(State& state, Plan& plan) { Pass(state, plan).Run(); }

}  // namespace drover::scheduler
