#pragma once

#include <map>

#include "master/core/types.h"
#include "master/scheduler/scheduler.h"

namespace drover::core {

struct Pool {
  explicit Pool(const PoolSettings& pool_settings)
      : settings(pool_settings), scheduler(pool_settings.scheduler) {}

  PoolSettings settings;
  scheduler::Scheduler scheduler;
  std::map<std::string, v1::Queue> queues;
};

// The pools in order of their names, each with its scheduler and its queues.
class PoolTable {
 public:
  using Pools = std::map<std::string, Pool>;

  // Adds a pool and returns it. If one of that name exists, returns that instead.
  Pool& Add(const PoolSettings& settings) {
    return pools_.try_emplace(settings.name, settings).first->second;
  }
  // Removes and returns all pools, for a change of the settings. Jobs and agents point into the
  // result until they are moved to the new pools.
  Pools TakeAll() { return std::exchange(pools_, {}); }

  Pool& at(const std::string& name) { return pools_.at(name); }
  const Pool& at(const std::string& name) const { return pools_.at(name); }
  bool contains(const std::string& name) const { return pools_.contains(name); }
  // Returns null if there is no such pool.
  Pool* Find(const std::string& name) { return contains(name) ? &at(name) : nullptr; }

  size_t size() const { return pools_.size(); }
  auto begin() { return pools_.begin(); }
  auto end() { return pools_.end(); }

  // The provider's state is kept across TakeAll.
  void SetProviderState(const std::string& pool, ProviderState state) {
    providers_[pool] = std::move(state);
  }
  // Returns null unless the pool has a provider that has reported its state.
  const ProviderState* ProviderStateOf(const Pool& pool) const {
    const auto found = providers_.find(pool.settings.name);
    return pool.settings.provider.empty() || found == providers_.end() ? nullptr : &found->second;
  }

 private:
  Pools pools_;
  std::map<std::string, ProviderState> providers_;
};

}  // namespace drover::core
