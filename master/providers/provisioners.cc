#include "master/providers/provisioners.h"

#include <spdlog/spdlog.h>

#include "master/providers/provisioner.h"

namespace drover::providers {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(500);

// Null if the pool has none.
Json SettingsOf(const config::MasterConfig& config, const std::string& name) {
  for (const Json& pool : config.At("/resource_pools")) {
    if (pool["pool_name"] == name) return pool.value("provider", Json());
  }
  return nullptr;
}

void Provide(const std::stop_token& stop, const service::Parts& parts,
             service::AgentService& agents, const std::string& pool) {
  std::optional<Provisioner> provisioner;
  for (Json known; !stop.stop_requested(); absl::SleepFor(kTick)) {
    if (const Json settings = SettingsOf(*parts.config.Get(), pool); settings != known) {
      known = settings;
      provisioner.reset();
      if (!known.is_null()) provisioner.emplace(parts, agents, pool, known);
    }
    if (!provisioner || !parts.engine.serving()) continue;
    if (const absl::Status stepped = provisioner->Step(); !stepped.ok())
      spdlog::warn("pool {}: {}", pool, MessageOf(stepped));
  }
}

// Nothing would ever end these.
void WarnOfStrays(const service::Parts& parts) {
  const auto config = parts.config.Get();
  for (const auto& [name, instance] :
       parts.authenticator.instances().All().value_or(std::map<std::string, v1::Instance>())) {
    if (SettingsOf(*config, instance.pool()).is_null())
      spdlog::error(
          "{} may still run, and pool {} no longer has a provider; put that back, with "
          "max_instances: 0",
          name, instance.pool());
  }
}

}  // namespace

std::jthread StartProvisioners(const service::Parts& parts, service::AgentService& agents) {
  return std::jthread([&](const std::stop_token& stop) {
    // Each has a thread, so that a slow cloud holds up only its own pool.
    std::map<std::string, std::jthread> threads;
    for (std::shared_ptr<const config::MasterConfig> known; !stop.stop_requested();
         absl::SleepFor(kTick)) {
      if (known == parts.config.Get()) continue;
      known = parts.config.Get();
      WarnOfStrays(parts);
      for (const core::PoolSettings& pool : known->core.pools) {
        if (!pool.provider.empty())
          threads.try_emplace(pool.name, Provide, std::cref(parts), std::ref(agents), pool.name);
      }
    }
  });
}

}  // namespace drover::providers
