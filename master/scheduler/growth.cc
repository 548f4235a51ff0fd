#include "master/scheduler/growth.h"

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "master/scheduler/fit.h"

namespace drover::scheduler {
namespace {

// Bounds the work of CountNodesWanted. A pool with more waiting jobs than this grows in steps.
constexpr int kMaxPlannedJobs = 20'000;

// Places jobs on nodes that do not exist, by the same rules as on real ones.
class GrowthSimulation {
 public:
  GrowthSimulation(State& state, const Growth& growth)
      : shares_(state.shares), growth_(growth), options_(state.options), size_(growth.present) {
    options_.fitting = Fitting::kBest;
    nodes_.emplace(options_, /*ideal=*/true);
    for (int id = 0; id < growth.most; ++id) {
      matches_.SetNode(NodeId{id}, node_spec_.get());
      nodes_->Set(NodeId{id}, node_spec_);
    }
  }
  GrowthSimulation(const GrowthSimulation&) = delete;
  ~GrowthSimulation() { Resize(growth_.present); }

  int needed() const { return needed_; }

  // Places the demand on the new nodes, and returns whether it fits there within quotas. With
  // `alone`, running jobs do not count against quotas.
  bool Place(const Demand& demand, Branch& group, Branch* account, bool alone) {
    const std::vector<Grant> grants = Fit(*nodes_, matches_.Resolve(demand), options_);
    const Resources total = Sum(grants);
    const auto counted = [&](const Branch& scope) {
      Resources used = planned_[&scope];
      if (!alone) used.Add(scope.usage.staying, 1);
      return used;
    };
    const auto is_allowed_with = [&](int nodes) {
      Resize(nodes);
      return !shares_.Exceeds(group, account, total, counted);
    };
    if (grants.empty() || !is_allowed_with(growth_.most)) return false;
    for (const Grant& grant : grants) {
      nodes_->Take(grant);
      used_.insert(grant.node);
    }
    // Other queues' guarantees may need nodes beyond those that the job runs on.
    needed_ = std::max(needed_, static_cast<int>(used_.size()));
    while (!is_allowed_with(needed_)) ++needed_;
    planned_[account].Add(total, 1);
    for (const Branch* scope = &group; scope != nullptr; scope = scope->parent)
      planned_[scope].Add(total, 1);
    return true;
  }

 private:
  void Resize(int nodes) {
    Resources node_capacity = node_spec_->capacity;
    node_capacity.slot_millis = std::ssize(node_spec_->slots) * kWholeSlot;
    shares_.AddCapacity(node_capacity, nodes - std::exchange(size_, nodes));
  }

  Shares& shares_;
  const Growth& growth_;
  const std::shared_ptr<const NodeSpec> node_spec_ =
      std::make_shared<const NodeSpec>(growth_.node_spec);
  Options options_;
  Matches matches_;
  std::optional<NodeIndex> nodes_;
  absl::flat_hash_set<NodeId> used_;
  std::map<const Branch*, Resources> planned_;
  int size_;
  int needed_ = 0;
};

// No new node would help such a request for certain.
bool MustJoinRunningTask(const Request& request) {
  return std::ranges::any_of(request.constraints, [](const Constraint& rule) {
    const bool joins =
        rule.kind == Constraint::Kind::kAffinity || rule.kind == Constraint::Kind::kTopology;
    return joins && rule.weight == 0 &&
           (!rule.placed.empty() || (rule.selector && rule.peers.empty()));
  });
}

// Calls `plan` for each waiting job. `plan` returns whether the job would start, and if it would
// not, the rest of the job's lane is skipped.
void PlanWaitingJobs(State& state, absl::FunctionRef<bool(const Demand&, const Job&)> plan) {
  const auto plan_claimant = [&](const Claimant& claimant) {
    Resources need;
    for (const auto& [id, job] : claimant.waiting) {
      if (MustJoinRunningTask(job->lane->request)) break;
      need.Add(job->lane->request.total, 1);
      if (!WithinMaxSlots(claimant, need)) break;
      if (!plan(job->lane->key->demand, *job)) return false;
    }
    return true;
  };
  state.shares.ForEachBranch([&](const Branch& branch) {
    for (const auto& [lane_rank, lane] : branch.ready_lanes) {
      for (const auto& [rank, claimant] : lane->heads) {
        if (!plan_claimant(*claimant)) break;
      }
    }
  });
}

}  // namespace

int CountNodesWanted(State& state, const Growth& growth) {
  if (growth.most <= 0 || state.shares.root().waiting == 0) return 0;
  GrowthSimulation simulation(state, growth);
  int budget = kMaxPlannedJobs;
  PlanWaitingJobs(state, [&](const Demand& demand, const Job& job) {
    return --budget >= 0 &&
           simulation.Place(demand, *job.claimant->group, job.claimant->account, /*alone=*/false);
  });
  return simulation.needed();
}

std::vector<Demand> ListBacklog(State& state, size_t limit) {
  std::vector<Demand> demands;
  std::map<const Branch*, Resources> planned;
  PlanWaitingJobs(state, [&](const Demand& demand, const Job& job) {
    const Claimant& claimant = *job.claimant;
    const Resources& total = job.lane->request.total;
    const auto counted = [&](const Branch& scope) {
      return planned[&scope].Plus(scope.usage.staying);
    };
    if (demands.size() == limit) return false;
    const std::optional<Shares::Excess> excess =
        state.shares.Exceeds(*claimant.group, claimant.account, total, counted);
    // The root's limit is the size of the pool, which is ignored because the pool could grow.
    if (excess && excess->scope != &state.shares.root()) return false;
    planned[claimant.account].Add(total);
    for (const Branch* scope = claimant.group; scope != nullptr; scope = scope->parent)
      planned[scope].Add(total);
    demands.push_back(demand);
    return true;
  });
  return demands;
}

bool FitsAfterGrowth(State& state, const Growth& growth, const Demand& demand, Branch& group,
                     Branch* account) {
  return growth.most > 0 &&
         GrowthSimulation(state, growth).Place(demand, group, account, /*alone=*/true);
}

}  // namespace drover::scheduler
