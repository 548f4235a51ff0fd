#include "master/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "master/scheduler/advice.h"
#include "master/scheduler/explain.h"
#include "master/scheduler/forecast.h"
#include "master/scheduler/growth.h"
#include "master/scheduler/holds.h"
#include "master/scheduler/moves.h"
#include "master/scheduler/pass.h"
#include "master/scheduler/queue_order.h"

namespace drover::scheduler {
namespace {

void NoteConfigChange(State& state) {
  ++state.config_version;
  ++state.release_count;
  state.changed = true;
}

// `spec` is null for a node that is gone.
void ReplaceNode(State& state, NodeId id, const std::shared_ptr<const NodeSpec>& spec) {
  if (Raw(id) >= std::ssize(state.uses)) state.uses.resize(Raw(id) + 1);
  NodeUse& use = state.use(id);
  while (!use.held_tasks.empty()) DropHold(state, *use.held_tasks.back().hold->job);
  while (!use.arrivals.empty()) EndMove(state, use.arrivals.back().job);

  const Resources before = state.shares.total();
  if (state.nodes.ids().contains(id))
    state.shares.AddCapacity(Room(id, *state.nodes.at(id).spec, false).free(), -1);
  state.nodes.Set(id, spec);
  state.idle.Set(id, spec);
  state.matches.SetNode(id, spec.get());
  state.shares.AddCapacity(state.nodes.at(id).room.free(), 1);
  for (const NodeUse::Occupant& occupant : use.occupants) state.nodes.Take(occupant.grant);
  state.resized = state.resized || before != state.shares.total();
  state.NoteRoom(id);
  NoteConfigChange(state);
}

// Called when entitlements change. The next pass makes the reservations again, in the new order.
void DropReservations(State& state) {
  while (!state.reservations.empty()) DropHold(state, *state.reservations.begin()->second->job);
  state.changed = true;
}

}  // namespace

Scheduler::Scheduler(const Options& options) : state_(std::make_unique<State>(options)) {}
Scheduler::~Scheduler() = default;

void Scheduler::SetTime(absl::Time now) {
  state_->now = now;
  if (now < state_->wake_time) return;
  state_->wake_time = absl::InfiniteFuture();
  state_->changed = true;
}

absl::Time Scheduler::wake_time() const { return state_->wake_time; }

void Scheduler::SetNode(NodeId id, NodeSpec spec) {
  // Replacing a node drops the holds on it.
  if (!spec.on_probation && state_->nodes.ids().contains(id) && *state_->nodes.at(id).spec == spec)
    return;
  ReplaceNode(*state_, id, std::make_shared<const NodeSpec>(std::move(spec)));
}

void Scheduler::RemoveNode(NodeId id) { ReplaceNode(*state_, id, nullptr); }

void Scheduler::SetQueue(const std::string& name, const std::string& parent, const Quota& quota) {
  DropReservations(*state_);
  state_->shares.SetQueue(name, parent, quota);
  state_->resized = true;
  NoteConfigChange(*state_);
}

void Scheduler::RemoveQueue(const std::string& name) {
  DropReservations(*state_);
  state_->claimants.EndPass(/*sweep=*/true);
  state_->shares.RemoveQueue(name);
  state_->resized = true;
  NoteConfigChange(*state_);
}

void Scheduler::AddJob(JobId id, const JobProperties& properties,
                       const ClaimantSettings& settings) {
  state_->claimants.Add(id, properties, settings);
}

void Scheduler::RemoveJob(JobId id) {
  SetDemand(id, std::nullopt);
  EndMove(*state_, id);
  state_->labels.erase(id);
  state_->claimants.Remove(state_->claimants.job(id));
}

void Scheduler::SetLabels(JobId id, std::shared_ptr<const std::vector<Labels>> labels) {
  state_->labels[id] = std::move(labels);
}

void Scheduler::NoteFinished(JobId id) {
  const Job& job = state_->claimants.job(id);
  if (job.time_run == absl::ZeroDuration()) return;
  state_->run_times.Observe(*job.claimant->history, job.slot_millis, job.time_run);
  if (state_->options.rules().by_cost) state_->claimants.RerankLanes(*job.claimant->account);
}

void Scheduler::SetQueueTime(JobId id, absl::Time time) {
  state_->claimants.job(id).queue_time = time;
}

void Scheduler::SetClaimantSettings(ClaimantId id, const ClaimantSettings& settings) {
  Claimant* claimant = state_->claimants.FindClaimant(id);
  if (claimant == nullptr) return;
  DropReservations(*state_);
  state_->claimants.SetClaimantSettings(*claimant, settings);
}

void Scheduler::SetTimeLimit(JobId id, absl::Duration limit) {
  SetDemand(id, std::nullopt);
  DropReservations(*state_);
  state_->claimants.job(id).time_limit = limit;
}

bool Scheduler::IsAwaited(JobId id) const {
  const Job& job = state_->claimants.job(id);
  return job.run && std::ranges::any_of(job.run->nodes, [&](NodeId node) {
           return !state_->use(node).held_tasks.empty();
         });
}

void Scheduler::SetDemand(JobId id, const std::optional<Demand>& demand, DemandKind demand_kind) {
  State& state = *state_;
  Job& job = state.claimants.job(id);
  const bool same = job.lane != nullptr ? job.lane->key->demand == demand : !demand;
  if (same && (!demand || demand_kind == job.demand_kind)) return;
  state.changed = true;
  job.demand_kind = demand_kind;
  if (same && job.nominated()) {
    state.ready_nominations[job.hold->serial] = &job;
    return;
  }
  DropHold(state, job);
  const bool starts = demand && demand_kind == DemandKind::kStart && !job.spare;
  const absl::Time patience_end = starts ? PatienceEnd(state, job, *demand) : absl::InfinitePast();
  state.Update(
      job, [&] { job.patient = patience_end > state.now; }, demand ? &*demand : nullptr);
  if (job.patient) state.timers.emplace(patience_end, id);
  state.repairs.erase(id);
  state.waiting_spares.erase(id);
  if (!demand) return;
  if (job.spare) state.waiting_spares.insert(id);
  if (demand_kind != DemandKind::kStart) state.repairs.insert(id);
  if (Packer* packer = state.nodes.packer(); packer != nullptr && !job.lane->request.spans()) {
    for (const Ask& ask : job.lane->request.asks) packer->Observe(ask);
  }
}

void Scheduler::Restore(JobId id, const Grant& grant, absl::Time start,
                        const std::optional<Selector>& selector) {
  Job& job = state_->claimants.job(id);
  state_->Update(job, [&] {
    if (!job.run) job.run = std::make_unique<Job::Run>(Job::Run{.start = start, .saved = start});
    state_->Occupy(job, grant, selector ? state_->matches.Find(*selector) : nullptr);
  });
}

void Scheduler::Release(JobId id, const Grant& grant) {
  // In a large pool none of these is in the cache, and they can be fetched at the same time.
  __builtin_prefetch(&state_->nodes.at(grant.node).room);
  __builtin_prefetch(state_->use(grant.node).occupants.data());
  Job& job = state_->claimants.job(id);
  __builtin_prefetch(job.run.get());
  __builtin_prefetch(&job.claimant->holdings);
  state_->Vacate(job, grant);
}

void Scheduler::MarkLeaving(JobId id) {
  Job& job = state_->claimants.job(id);
  if (job.leaving || !job.run) return;
  state_->SetLeaving(job, true);
  state_->clearing.insert(job.run->nodes.begin(), job.run->nodes.end());
  state_->changed = true;
}

void Scheduler::NoteCheckpoint(JobId id) {
  Job& job = state_->claimants.job(id);
  if (job.run) state_->Update(job, [&] { job.run->saved = state_->now; });
}

Plan Scheduler::Schedule() {
  Plan plan;
  if (std::exchange(state_->growing, false)) state_->changed = true;
  while (state_->changed) RunPass(*state_, plan);
  state_->displaced.clear();
  state_->nominations_in_plan.clear();
  return plan;
}

std::vector<JobId> Scheduler::QueueOrder(size_t limit,
                                         absl::FunctionRef<bool(JobId)> wanted) const {
  return QueueOrderOf(*state_, limit, wanted);
}

Explanation Scheduler::Explain(JobId id, const NameJob& name) {
  return ExplainWait(*state_, state_->claimants.job(id), name);
}

Advice Scheduler::Advise(JobId id) { return AdviseOn(*state_, state_->claimants.job(id)); }

std::optional<absl::Time> Scheduler::GuessStart(JobId id) {
  return ForecastStart(*state_, state_->claimants.job(id));
}

std::optional<std::string> Scheduler::NeverFits(const Demand& demand, const std::string& queue,
                                                const std::string& user) {
  return ExplainImpossible(*state_, state_->matches.Resolve(demand),
                           state_->shares.GroupOf(queue, user), state_->shares.AccountOf(user));
}

std::optional<std::string> Scheduler::UnknownLevelOf(const Demand& demand) const {
  return UnknownLevel(*state_, demand.constraints);
}

int Scheduler::NodesWanted(const Growth& growth) { return CountNodesWanted(*state_, growth); }

std::vector<Demand> Scheduler::Backlog(size_t limit) { return ListBacklog(*state_, limit); }

bool Scheduler::FitsOnNewNodes(const Growth& growth, const Demand& demand, const std::string& queue,
                               const std::string& user) {
  return FitsAfterGrowth(*state_, growth, demand, state_->shares.GroupOf(queue, user),
                         state_->shares.AccountOf(user));
}

std::optional<double> Scheduler::PositionOf(ClaimantId id) const {
  const Claimant* claimant = state_->claimants.FindClaimant(id);
  return claimant != nullptr ? std::optional(claimant->turn) : std::nullopt;
}

std::optional<PastUsage> Scheduler::PastUsageOf(const std::string& user) const {
  if (!state_->options.share_by_user || state_->options.usage_half_life == absl::ZeroDuration())
    return std::nullopt;
  return state_->shares.AccountOf(user)->past;
}

void Scheduler::SetPastUsage(const std::string& user, const PastUsage& past) {
  if (PastUsageOf(user)) state_->shares.AccountOf(user)->past = past;
}

const RunTimes& Scheduler::RunTimesOf(const std::string& user) const {
  return state_->run_times.HistoryOf(user);
}

void Scheduler::SetRunTimes(const std::string& user, const RunTimes& run_times) {
  state_->run_times.SetHistory(user, run_times);
  state_->resized = true;
}

QueueLoad Scheduler::LoadOf(const std::string& queue) const {
  const Branch& branch = queue.empty() ? state_->shares.root() : state_->shares.queue(queue);
  return {branch.usage.staying.Plus(branch.usage.leaving).Plus(branch.usage.nominated, -1),
          branch.jobs, branch.waiting};
}

const Resources& Scheduler::capacity() const { return state_->shares.total(); }

int64_t Scheduler::node_count() const { return std::ssize(state_->nodes.ids()); }

}  // namespace drover::scheduler
