#include <vector>

#include "master/plugins/plugin.h"

namespace drover::plugins {

// Within a stage, plugins run in this order.
// clang-format off
#define DROVER_PLUGINS(X) \
  X(Plain) \
  X(Torch) \
  X(Torchtune) \
  X(Mpi) \
  X(Jax) \
  X(Xgboost) \
  X(Tensorflow) \
  X(Paddle) \
  X(Ray) \
  X(Env) \
  X(Svc) \
  X(Ssh) \
  X(Gang) \
  X(Kueue) \
  X(Network) \
  X(Status) \
  X(BatchStatus) \
  X(Tensorboard)
// clang-format on

#define DROVER_DECLARE_PLUGIN(Name) Plugin Name##Plugin();
DROVER_PLUGINS(DROVER_DECLARE_PLUGIN)

const std::vector<Plugin>& Registry() {
#define DROVER_MAKE(Name) Name##Plugin(),
  static const std::vector<Plugin> kPlugins = {DROVER_PLUGINS(DROVER_MAKE)};
  return kPlugins;
}

void RunPlugins(Draft& draft) {
  const size_t errors = draft.at.error_count();
  for (const auto stage :
       {&Plugin::validate, &Plugin::enforce_ml_policy, &Plugin::enforce_gang_policy,
        &Plugin::identify_network, &Plugin::build, &Plugin::watch}) {
    for (const Plugin& plugin : Registry()) {
      const auto options = draft.plugins.find(plugin.name);
      if (plugin.*stage == nullptr || (options == draft.plugins.end() && !plugin.always)) continue;
      (plugin.*stage)(draft, options != draft.plugins.end() ? options->second : Json::object());
    }
    if (draft.at.error_count() > errors) return;
  }
}

Json StatusOf(const v1::GetJobResponse& job) {
  Json status = Json::object();
  for (const Plugin& plugin : Registry()) {
    if (plugin.status != nullptr) plugin.status(job, status);
  }
  return status;
}

}  // namespace drover::plugins
