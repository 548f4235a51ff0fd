// Machines that the operator's own programs start, list and stop.

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_split.h>
#include <absl/strings/string_view.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "common/base/status.h"
#include "common/config/settings.h"
#include "common/os/process.h"
#include "master/auth/instances.h"
#include "master/backends/providers/provider.h"

namespace drover::providers {
namespace {

class Commands : public Provider {
 public:
  Commands(Json settings, std::string cluster_id)
      : settings_(std::move(settings)), cluster_id_(std::move(cluster_id)) {}

  absl::StatusOr<MachineSpec> Describe() override {
    const Json& type = settings_["instance_type"];
    return MachineSpec{type["name"], type["gpus"],   type["gpu_model"],
                       type["cpus"], type["memory"], type["architecture"]};
  }

  // A name is the only tag that these machines have.
  absl::StatusOr<std::vector<Machine>> List() override {
    ASSIGN_OR_RETURN(const std::string output, Run("list", "", ""));
    std::vector<Machine> machines;
    for (const absl::string_view word :
         absl::StrSplit(output, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
      if (const std::string name(word); auth::Instances::IsName(name, cluster_id_))
        machines.push_back({name, name});
    }
    return machines;
  }

  absl::Status Start(const std::string& name, const std::string& script) override {
    return Run("start", name, script).status();
  }
  absl::Status Stop(const Machine& machine) override {
    return Run("stop", machine.name, "").status();
  }
  bool start_is_idempotent() const override { return false; }
  std::string spot_cloud() const override { return settings_.value("spot_notices", ""); }

 private:
  absl::StatusOr<std::string> Run(const std::string& key, const std::string& name,
                                  const std::string& input) const {
    return RunToEnd("its " + key + " program",
                    {.arguments = settings_[key],
                     .environment = {{"PATH", Variable("PATH")},
                                     {"HOME", Variable("HOME")},
                                     {"CLUSTER_ID", cluster_id_},
                                     {"INSTANCE", name}}},
                    input, DurationOf(settings_["timeout"]));
  }

  const Json settings_;
  const std::string cluster_id_;
};

}  // namespace

std::unique_ptr<Provider> MakeCommands(const Json& settings, const std::string& cluster_id) {
  return std::make_unique<Commands>(settings, cluster_id);
}

}  // namespace drover::providers
