#include "master/core/gang.h"

#include <algorithm>
#include <array>

namespace drover::core {
namespace {

// A trait is a kind of slot with a runtime, since a container may have an image for one kind
// and none for another.
constexpr std::array<const char*, 3> kKinds = {"cpu", "cuda", "rocm"};

scheduler::Traits Trait(size_t kind, bool docker) { return 1U << (2 * kind + (docker ? 1 : 0)); }

bool HasImage(const v1::Container& container, const std::string& kind) {
  const auto variant = container.variants().find(kind);
  return !container.image().empty() ||
         (variant != container.variants().end() && !variant->second.image().empty());
}

scheduler::Resources NeedOf(const v1::Role& role, int64_t slots) {
  return {slots, role.resources().cpu_millis(), role.resources().memory_bytes(),
          slots == 0 ? 1 : 0};
}

void AddShape(scheduler::Demand& demand, const v1::Role& role, int count) {
  const int slots = role.resources().slots();
  scheduler::Traits accepts = 0;
  for (size_t kind = 0; kind < kKinds.size(); ++kind) {
    accepts |= Trait(kind, HasImage(role.container(), slots == 0 ? "cpu" : kKinds.at(kind)));
  }
  demand.shapes.push_back({NeedOf(role, slots), accepts, count});
  demand.may_span = role.may_span() && slots > 1;
}

}  // namespace

std::optional<Gang> NextGang(const v1::JobSpec& spec, const v1::Job& job) {
  struct Tally {
    std::vector<int> pending;
    int placed = 0;
    int started = 0;
  };
  std::vector<Tally> tallies(spec.roles_size());
  for (int rank = 0; rank < job.tasks_size(); ++rank) {
    const v1::Task& task = job.tasks(rank);
    Tally& tally = tallies[task.role()];
    if (task.state() == v1::TASK_STATE_PENDING) {
      tally.pending.push_back(rank);
    } else {
      ++tally.placed;
      if (task.state() != v1::TASK_STATE_STARTING) ++tally.started;
    }
  }
  const auto has_started = [&](const std::string& name) {
    const auto role = std::find_if(spec.roles().begin(), spec.roles().end(),
                                   [&](const v1::Role& each) { return each.name() == name; });
    return tallies[role - spec.roles().begin()].started >= role->min_replicas();
  };

  Gang gang;
  std::optional<int> with_spare_task;
  for (int i = 0; i < spec.roles_size(); ++i) {
    const v1::Role& role = spec.roles(i);
    const std::vector<int>& pending = tallies[i].pending;
    if (pending.empty() ||
        !std::all_of(role.start_after().begin(), role.start_after().end(), has_started)) {
      continue;
    }
    if (const int missing = role.min_replicas() - tallies[i].placed; missing > 0) {
      AddShape(gang.demand, role, missing);
      gang.ranks.emplace_back(pending.begin(), pending.begin() + missing);
    } else if (!with_spare_task) {
      with_spare_task = i;
    }
  }
  if (gang.ranks.empty()) {
    if (!with_spare_task) return std::nullopt;
    AddShape(gang.demand, spec.roles(*with_spare_task), 1);
    gang.ranks.push_back({tallies[*with_spare_task].pending.front()});
  }
  return gang;
}

std::vector<scheduler::Demand> MinimumDemands(const v1::JobSpec& spec) {
  std::vector<scheduler::Demand> demands(1);
  for (const v1::Role& role : spec.roles()) {
    AddShape(role.start_after().empty() ? demands.front() : demands.emplace_back(), role,
             role.min_replicas());
  }
  return demands;
}

scheduler::Grant GrantOf(const v1::Role& role, const v1::Attempt& attempt, scheduler::NodeId node) {
  return {.node = node,
          .used = NeedOf(role, attempt.slots_size()),
          .slots = {attempt.slots().begin(), attempt.slots().end()}};
}

scheduler::Traits TraitsOf(const v1::AgentInfo& agent) {
  const std::string name = agent.devices().empty() ? "cpu" : agent.devices(0).kind();
  const size_t kind = std::ranges::find(kKinds, name) - kKinds.begin();
  scheduler::Traits traits = 0;
  for (const std::string& runtime : agent.runtimes()) traits |= Trait(kind, runtime == "docker");
  return traits;
}

v1::Container ForKind(const v1::Container& container, const std::string& kind) {
  v1::Container result = container;
  result.clear_variants();
  if (const auto found = container.variants().find(kind); found != container.variants().end()) {
    const v1::Variant& variant = found->second;
    if (!variant.image().empty()) result.set_image(variant.image());
    for (const auto& [name, value] : variant.environment()) {
      (*result.mutable_environment())[name] = value;
    }
  }
  return result;
}

scheduler::ClaimantId ClaimantOf(Reference reference) {
  return scheduler::ClaimantId{2 * reference.id + (reference.is_job() ? 0 : 1)};
}

scheduler::Terms TermsOf(const LiveJob& job) {
  return {ClaimantOf(job.experiment != nullptr ? Reference(job.experiment->id()) : job.id()),
          job.spec().preemptible(), MinimumDemands(job.spec()).front().slots()};
}

scheduler::Claim ClaimOf(const LiveJob& job) {
  return {.priority = job.record.priority(), .weight = job.record.weight()};
}

scheduler::Claim ClaimOf(const LiveExperiment& experiment) {
  scheduler::Claim claim = {experiment.record.priority(), experiment.record.weight()};
  if (experiment.spec->has_max_slots()) claim.max_slots = experiment.spec->max_slots();
  return claim;
}

}  // namespace drover::core
