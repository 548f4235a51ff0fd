#include "master/backends/providers/provisioners.h"

#include <absl/status/status.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <spdlog/spdlog.h>

#include <map>
#include <memory>
#include <optional>

#include "common/base/status.h"
#include "master/backends/providers/provisioner.h"

namespace drover::providers {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(500);

// Returns the pool's `provider` section, or null if it has none.
Json SettingsOf(const config::MasterConfig& config, const std::string& name) {
  for (const Json& pool : config.At("/resource_pools")) {
    if (pool["pool_name"] == name) return pool.value("provider", Json());
  }
  return nullptr;
}

void RunProvisioner(const std::stop_token& stop, const Dependencies& master,
                    const std::string& pool) {
  std::optional<Provisioner> provisioner;
  for (Json known; !stop.stop_requested(); absl::SleepFor(kTick)) {
    if (const Json settings = SettingsOf(*master.config.Get(), pool); settings != known) {
      known = settings;
      provisioner.reset();
      if (!known.is_null()) provisioner.emplace(master, pool, known);
    }
    if (!provisioner || !master.engine.serving()) continue;
    if (const absl::Status stepped = provisioner->Step(); !stepped.ok())
      spdlog::warn("pool {}: {}", pool, MessageOf(stepped));
  }
}

// Logs the instances whose pool has lost its provider, since nothing would ever end them.
void WarnOfOrphanedInstances(const Dependencies& master) {
  const auto config = master.config.Get();
  for (const auto& [name, instance] :
       master.instances.All().value_or(std::map<std::string, v1::Instance>())) {
    if (SettingsOf(*config, instance.pool()).is_null())
      spdlog::error(
          "{} may still run, and pool {} no longer has a provider; put that back, with "
          "max_instances: 0",
          name, instance.pool());
  }
}

}  // namespace

std::jthread StartProvisioners(const Dependencies& master) {
  return std::jthread([master](const std::stop_token& stop) {
    // Each pool has a thread, so that a slow cloud holds up only its own pool.
    std::map<std::string, std::jthread> threads;
    for (std::shared_ptr<const config::MasterConfig> known; !stop.stop_requested();
         absl::SleepFor(kTick)) {
      if (known == master.config.Get()) continue;
      known = master.config.Get();
      WarnOfOrphanedInstances(master);
      for (const core::PoolSettings& pool : known->core.pools) {
        if (!pool.provider.empty())
          threads.try_emplace(pool.name, RunProvisioner, std::cref(master), pool.name);
      }
    }
  });
}

}  // namespace drover::providers
