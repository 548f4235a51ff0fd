#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/base/time.h"
#include "master/backends/providers/provider.h"
#include "master/backends/providers/provisioners.h"
#include "master/backends/providers/scaling_policy.h"

namespace drover::providers {

// Keeps one pool's machines in step with its demand. An instance is recorded before it is launched,
// and a machine without a record is ended, so a crash at any point leaks no machine. Not
// thread-safe.
class Provisioner {
 public:
  // `settings` is the pool's `provider`.
  Provisioner(const Dependencies& master, std::string pool, Json settings);

  // To be called every second or so. It fails only if the master's own database does.
  absl::Status Step();

 private:
  using Records = std::map<std::string, v1::Instance>;

  absl::StatusOr<Records> LoadRecords();
  // Compares the provider's list with the records.
  absl::Status Reconcile(const core::PoolDemand& demand);
  absl::Status ReconcileInstance(const v1::Instance& instance, const Machine* machine,
                                 bool connected);
  absl::Status ApplyActions(const ScalingActions& actions, const core::PoolDemand& demand);
  absl::Status Launch(int count);
  std::string ScriptFor(const std::string& name) const;
  // Moves an instance's record to `state`, unless it is in a later state already, and applies
  // `change`.
  absl::Status Advance(const std::string& name, v1::InstanceState state,
                       const std::function<void(v1::Instance&)>& change = nullptr);
  absl::Status End(const std::string& name, const std::string& reason);
  // Takes an idle instance's agent as the model for new ones, in place of the provider's figures.
  // So no more instances are launched for waiting jobs that the idle one cannot run.
  void LearnFromIdleInstances(const core::PoolDemand& demand);
  // Pauses launches, for a time that doubles with each failure in a row.
  void BackOff(const std::string& problem);
  std::string Status(const Records& records) const;

  const Dependencies& master_;
  const std::string pool_;
  const Json settings_;
  const Bounds bounds_;
  const absl::Duration period_;
  const std::unique_ptr<Provider> provider_;
  const absl::Time create_time_ = SteadyNow();

  std::optional<MachineSpec> shape_;
  // What the agent of a new, empty instance is expected to report.
  std::optional<v1::AgentInfo> expected_agent_;
  absl::Time next_listing_ = absl::InfinitePast();
  // Nothing is launched unless the latest listing worked, and came after any launch whose outcome
  // is not known.
  bool listed_ = false;
  bool launch_outcome_unknown_ = false;
  absl::Time next_launch_ = absl::InfinitePast();
  int failures_ = 0;
  std::string problem_;
};

}  // namespace drover::providers
