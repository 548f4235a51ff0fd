#pragma once

#include "master/core/state.h"

namespace drover::core {

// Returns what a provider needs to know in order to scale the pool. The core never calls a
// provider. `instances` names the instances that are not terminating, and `max_instances` is the
// limit on their number.

// `instances` are those that are not ending, and `max_instances` is how many of those there may be.
PoolDemand MeasureDemand(State& state, Pool& pool, const std::vector<std::string>& instances,
                         int max_instances);

// Returns why the demand could not be met even if the pool were idle and at its maximum size, or
// nothing if it could.
std::optional<std::string> WhyNeverFits(const State& state, Pool& pool,
                                        const scheduler::Demand& demand, const std::string& queue,
                                        const std::string& user);

// Returns the provider's status text, which may be empty.
std::string ProviderStatus(const State& state, const Pool& pool);

}  // namespace drover::core
