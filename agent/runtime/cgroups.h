#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "drover/v1/job.pb.h"

namespace drover::agent {

// Control groups for process tasks, on version 1, version 2 or a mixture. A task's groups are at
// the top of each hierarchy, outside the agent's own, so that stopping the agent's service leaves
// them alone. Thread-safe.
class Cgroups {
 public:
  // `mounts` is the text of /proc/self/mounts. Hierarchies that cannot be written are left out.
  explicit Cgroups(const std::string& mounts);

  // Returns the limits that this agent cannot enforce: some of "CPU", "memory" and "device".
  std::vector<std::string> Unenforceable() const;
  bool limits_devices() const { return devices_.has_value(); }

  // Makes the groups for a task, and returns the supervisor's options for joining them.
  absl::StatusOr<std::vector<std::string>> Create(const std::string& name,
                                                  const v1::Resources& resources,
                                                  const std::vector<dev_t>& denied) const;
  bool RanOutOfMemory(const std::string& name) const;
  // Kills whatever is in the groups, and removes them.
  void Destroy(const std::string& name) const;

 private:
  struct Hierarchy {
    fs::path root;
    bool version2 = false;
    auto operator<=>(const Hierarchy&) const = default;
  };

  std::optional<Hierarchy> cpu_;
  std::optional<Hierarchy> memory_;
  std::optional<Hierarchy> devices_;
  // Every task joins this hierarchy, so that its processes can be found if its supervisor is
  // killed.
  std::optional<Hierarchy> tracking_;
};

}  // namespace drover::agent
