// PyTorch: the variables of init_process_group and of torchrun.

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

v1::Container* FindContainer(v1::Role* role, const std::string& name) {
  for (v1::Container* container :
       role != nullptr ? ContainersOf(*role) : std::vector<v1::Container*>()) {
    if (container->name() == name) return container;
  }
  return nullptr;
}

void ValidateTorch(Draft& draft, const Json& options) {
  RejectReservedVariables(draft, {"PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK",
                                  "PET_MASTER_ADDR", "PET_MASTER_PORT"});
  if (draft.dialect == Dialect::kVolcano && draft.Find(options["master"]) == nullptr)
    draft.at["plugins"]["pytorch"].Error("there is no task " +
                                         Quote(options["master"].get<std::string>()) +
                                         "; name it with --master");
  for (const Json& target : options.value("/envInjection/targets"_json_pointer, Json::array())) {
    for (const std::string name : target["containerNames"]) {
      if (FindContainer(draft.Find(target["jobName"]), name) == nullptr)
        draft.at["runtimeRef"].Error("its envInjection names a container " + Quote(name) +
                                     " that it does not have");
    }
  }
}

void SetTrainJobVariables(Draft& draft, const Json& options) {
  v1::Role* role = draft.Trainer();
  if (role == nullptr) return;
  const Json requested =
      draft.trainer.value("numProcPerNode", options.value("numProcPerNode", Json("auto")));
  std::string processes = requested.is_string() ? requested.get<std::string>() : requested.dump();
  // By itself, torchrun would count all the node's CPUs.
  if (processes == "auto" && role->container().limits().slots() == 0)
    processes =
        absl::StrCat(std::max<int64_t>(1, (role->container().cpu_request_millis() + 999) / 1000));
  draft.trainer["processes"] = processes;

  std::vector<v1::Container*> containers = {role->mutable_container()};
  for (const Json& target : options.value("/envInjection/targets"_json_pointer, Json::array())) {
    for (const std::string name : target["containerNames"])
      containers.push_back(FindContainer(draft.Find(target["jobName"]), name));
  }
  for (v1::Container* container : containers) {
    SetVariable(*container, "PET_NNODES", role->replicas());
    SetVariable(*container, "PET_NPROC_PER_NODE", processes);
    SetVariableToReplica(*container, "PET_NODE_RANK");
    if (container == containers[0] && draft.plugins.contains("torchtune")) continue;
    SetVariable(*container, "PET_MASTER_ADDR", draft.Host(*role, 0));
    SetVariable(*container, "PET_MASTER_PORT", kTrainerPort);
  }
}

void SetElasticVariables(Draft& draft, const Json& elastic, v1::Container& container) {
  SetVariable(container, "PET_RDZV_ENDPOINT",
              absl::StrCat(elastic.value("rdzvHost", draft.Host(*draft.Find("worker"), 0)), ":",
                           elastic.value("rdzvPort", draft.ports["worker"])));
  SetVariable(container, "PET_RDZV_BACKEND", elastic.value("rdzvBackend", "c10d"));
  SetVariable(container, "PET_NNODES",
              absl::StrCat(elastic["minReplicas"].dump(), ":", elastic["maxReplicas"].dump()));
  if (elastic.contains("maxRestarts"))
    SetVariable(container, "PET_MAX_RESTARTS", elastic["maxRestarts"].dump());
  if (elastic.contains("nProcPerNode"))
    SetVariable(container, "PET_NPROC_PER_NODE", elastic["nProcPerNode"].dump());
  if (elastic.contains("rdzvId"))
    SetVariable(container, "PET_RDZV_ID", elastic["rdzvId"].get<std::string>());
  std::vector<std::string> settings;
  for (const Json& entry : elastic.value("rdzvConf", Json::array()))
    settings.push_back(entry.value("key", "") + "=" + entry.value("value", ""));
  if (!settings.empty()) SetVariable(container, "PET_RDZV_CONF", absl::StrJoin(settings, ","));
  if (elastic.value("standalone", false)) SetVariable(container, "PET_STANDALONE", "1");
}

// PyTorchJob and Volcano both have a master and workers.
void SetMasterWorkerVariables(Draft& draft, const Json& options) {
  const v1::Role* master = draft.Find(options["master"]);
  const v1::Role* worker = draft.Find(options["worker"]);
  const int nodes =
      (master != nullptr ? master->replicas() : 0) + (worker != nullptr ? worker->replicas() : 0);
  const std::string processes = options.value("nprocPerNode", "");
  int processes_per_node = 1;
  if (!absl::SimpleAtoi(processes, &processes_per_node)) processes_per_node = 1;
  for (v1::Role& role : *draft.spec.mutable_roles()) {
    for (v1::Container* container : WorkContainersOf(role)) {
      const bool kubeflow = draft.dialect == Dialect::kKubeflow;
      if (master != nullptr) {
        for (const std::string prefix : {"", "PET_"}) {
          SetVariable(*container, prefix + "MASTER_ADDR", draft.Host(*master, 0));
          SetVariable(*container, prefix + "MASTER_PORT",
                      options.value("port", draft.ports["master"]));
          if (&role == master || &role == worker)
            SetVariableToReplica(*container, prefix.empty() ? "RANK" : "PET_NODE_RANK",
                                 &role == worker ? 1 : 0);
          if (!kubeflow) break;
        }
        SetVariable(*container, "WORLD_SIZE", int64_t{nodes} * processes_per_node);
      }
      if (!processes.empty()) SetVariable(*container, "PET_NPROC_PER_NODE", processes);
      if (kubeflow)
        options.contains("elastic") ? SetElasticVariables(draft, options["elastic"], *container)
                                    : SetVariable(*container, "PET_NNODES", nodes);
    }
  }
}

// With wait-master-enabled, the workers start once the master listens on its port. That is done
// with a readiness probe on the master.
void WaitForMaster(Draft& draft, const Json& options) {
  v1::Role* worker =
      options.value("wait-master-enabled", false) ? draft.Find(options["worker"]) : nullptr;
  if (worker == nullptr) return;
  v1::Role& master = *draft.Find(options["master"]);
  v1::StartCondition& condition = *worker->add_start_after();
  condition.set_role(master.name());
  condition.set_tasks(1);
  if (!master.container().has_readiness())
    master.mutable_container()->mutable_readiness()->set_port(options["port"]);
  for (const char* flag : {"wait-master-timeout", "wait-master-image"}) {
    if (options[flag] != "")
      draft.at["plugins"]["pytorch"].Warn(
          absl::StrCat("--", flag, " has no effect: the workers start when the master listens"));
  }
}

}  // namespace

Plugin TorchPlugin() {
  const Schema target =
      Schema::Object({{"jobName", Schema::String().Required()},
                      {"containerNames", Schema::ListOf(Schema::String()).Required()}});
  return {.name = "torch",
          .ml_policy = Schema::Object(
              {{"numProcPerNode", Schema::String()},
               {"envInjection", Schema::Object({{"targets", Schema::ListOf(target)}})}}),
          .volcano_flags = {{"master", "master"},
                            {"worker", "worker"},
                            {"port", 23456},
                            {"wait-master-enabled", false},
                            {"wait-master-timeout", ""},
                            {"wait-master-image", ""}},
          .volcano_name = "pytorch",
          .volcano_needs = {"svc"},
          .validate = ValidateTorch,
          .enforce_ml_policy =
              [](Draft& draft, const Json& options) {
                (draft.dialect == Dialect::kTrainer ? SetTrainJobVariables
                                                    : SetMasterWorkerVariables)(draft, options);
              },
          .enforce_gang_policy = WaitForMaster};
}

}  // namespace drover::plugins
