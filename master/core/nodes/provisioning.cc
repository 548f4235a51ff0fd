#include "master/core/nodes/provisioning.h"

#include "common/base/text.h"
#include "master/core/queues/shapes.h"

namespace drover::core {
namespace {

std::optional<scheduler::Growth> GrowthOf(const State& state, const Pool& pool) {
  const ProviderState* provider = state.pools.ProviderStateOf(pool);
  if (provider == nullptr || !provider->node_spec) return std::nullopt;
  return scheduler::Growth{NodeSpecOfInfo(*provider->node_spec, pool.settings.max_aux_per_agent),
                           pool.settings.max_instances};
}

}  // namespace

PoolDemand MeasureDemand(State& state, Pool& pool, const std::vector<std::string>& instances,
                         int max_instances) {
  PoolDemand demand;
  int free_instances = 0;
  for (const std::string& name : instances) {
    auto* found = state.agents.Find(name);
    if (found == nullptr) continue;
    const LiveAgent& live = *found;
    PoolDemand::Member& member = demand.members[name] = {live.record};
    if (live.attempts.empty()) member.idle_since = live.free_since;
    const bool is_free =
        live.attempts.empty() && live.pool != nullptr && !live.record.has_closure();
    is_free ? ++free_instances : --max_instances;
  }
  if (std::optional<scheduler::Growth> growth = GrowthOf(state, pool)) {
    growth->most = max_instances;
    growth->present = free_instances;
    demand.wanted = pool.scheduler.NodesWanted(*growth);
  }
  return demand;
}

std::optional<std::string> WhyNeverFits(const State& state, Pool& pool,
                                        const scheduler::Demand& demand, const std::string& queue,
                                        const std::string& user) {
  std::optional<std::string> cause = pool.scheduler.NeverFits(demand, queue, user);
  if (!cause || pool.settings.provider.empty()) return cause;
  const std::optional<scheduler::Growth> growth = GrowthOf(state, pool);
  if (!growth || pool.scheduler.FitsOnNewNodes(*growth, demand, queue, user)) return std::nullopt;
  return absl::StrCat(*cause, ", and neither would ", Count(growth->most, "new instance"), " with ",
                      Count(std::ssize(growth->node_spec.slots), "slot"), " each do");
}

std::string ProviderStatus(const State& state, const Pool& pool) {
  const ProviderState* provider = state.pools.ProviderStateOf(pool);
  return provider != nullptr ? provider->status : "";
}

}  // namespace drover::core
