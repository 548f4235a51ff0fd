#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/config/schema.h"

namespace drover::providers {

// What one machine has.
struct MachineSpec {
  std::string name;
  int gpus = 0;
  std::string gpu_model;
  int64_t cpus = 0;
  int64_t memory_bytes = 0;
  // "amd64" or "arm64".
  std::string architecture;
};

// A machine that has this cluster's tag, and has not been deleted.
struct Machine {
  // The instance's name, as it was given to Start.
  std::string name;
  std::string id;
  // The machine is stopped, or was preempted.
  bool halted = false;
};

// Where machines come from. Calls block, and are thread-safe. They may throw for JSON of the wrong
// shape.
class Provider {
 public:
  virtual ~Provider() = default;

  virtual absl::StatusOr<MachineSpec> Describe() = 0;
  // Returns this cluster's machines. One that has just been started may be missing for a while.
  virtual absl::StatusOr<std::vector<Machine>> List() = 0;
  // Launches a machine that runs `script`. Returns UNAVAILABLE if the outcome is not known, and
  // RESOURCE_EXHAUSTED if the call was throttled, which says nothing about an earlier call. After
  // any other error there is no machine.
  virtual absl::Status Start(const std::string& name, const std::string& script) = 0;
  // Deletes a machine. It may still be listed for a while, and Stop is then called again.
  virtual absl::Status Stop(const Machine& machine) = 0;

  // Whether a second Start with the same name is sure to make no second machine.
  virtual bool start_is_idempotent() const { return true; }
  // "aws" or "gcp" if the machines get that cloud's spot interruption notices, and otherwise empty.
  virtual std::string spot_cloud() const = 0;
};

inline constexpr char kClusterTag[] = "drover-cluster";
inline constexpr char kInstanceTag[] = "drover-instance";

// `settings` is a pool's `provider`.
std::unique_ptr<Provider> MakeEc2(const Json& settings, const std::string& cluster_id);
std::unique_ptr<Provider> MakeComputeEngine(const Json& settings, const std::string& cluster_id);
std::unique_ptr<Provider> MakeCommands(const Json& settings, const std::string& cluster_id);

}  // namespace drover::providers
