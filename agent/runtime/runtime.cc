#include "agent/runtime/runtime.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <optional>

#include "agent/network/addresses.h"
#include "agent/storage/job_files.h"
#include "common/base/quantity.h"
#include "common/model/pod.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {

std::optional<Owner> Task::OtherUser() const {
  const v1::UnixUser& user = start().container().user();
  if (!start().container().has_user() || (user.uid() == geteuid() && user.gid() == getegid())) {
    return std::nullopt;
  }
  return Owner{user.uid(), user.gid()};
}

TaskPaths HostPaths(const Task& task) {
  const v1::Start& start = task.start();
  return {task.folder.path() / supervisor::kReportFile,
          fs::path(start.checkpoint_storage().host_path()) / start.checkpoint_folder(),
          fs::path(start.resume_from().host_path()) / start.resume_from().folder(),
          OutputOnHost(start, task.folder.path()), task.folder.path() / supervisor::kWorkFolder};
}

std::map<std::string, std::string> VariablesOf(const Task& task, const v1::Container& container,
                                               const TaskPaths& paths) {
  const v1::Start& start = task.start();
  const auto& environment = container.environment();
  std::map<std::string, std::string> variables(environment.begin(), environment.end());
  // Output goes to a pipe, where Python would otherwise hold it back.
  variables.emplace("PYTHONUNBUFFERED", "1");
  variables["DROVER_REPORT"] = paths.report;
  if (start.has_checkpoint_storage()) variables["DROVER_CHECKPOINT_DIR"] = paths.checkpoints;
  if (start.has_files()) variables["DROVER_OUTPUT_DIR"] = paths.output;
  for (const v1::Input& input : start.inputs())
    variables[InputVariable(input.name())] =
        (paths.work.empty() ? WorkFolderOf(container) : paths.work) / input.name();
  if (start.has_resume_from()) {
    variables["DROVER_LATEST_CHECKPOINT"] = paths.resume_parent / start.resume_from().name();
  }
  return variables;
}

void ActivateEnvironment(const Task& task, const fs::path& folder,
                         std::map<std::string, std::string>& variables) {
  const auto prepend = [&](const char* name, const std::string& path) {
    std::string& value = variables[name];
    value = value.empty() ? path : path + ":" + value;
  };
  variables.emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  prepend("PATH", folder / "bin");
  variables["DROVER_ENVIRONMENT"] = folder;
  if (task.start().setup().requirements().empty()) return;
  variables["VIRTUAL_ENV"] = folder;
  // For programs such as torchrun, which were installed with the base Python and run under that.
  prepend("PYTHONPATH", folder / "site-packages");
}

void AddInterfaceVariables(const Task& task, const v1::Container& container,
                           std::map<std::string, std::string>& variables) {
  if (const std::string& filter = container.network_interface(); !filter.empty()) {
    if (const std::vector<std::string> names = SelectInterfaces(filter); !names.empty()) {
      variables.emplace("NCCL_SOCKET_IFNAME", filter);
      variables.emplace("GLOO_SOCKET_IFNAME", names.front());
    } else if (variables["DROVER_WORLD_SIZE"] != "1") {
      task.folder.LogToTask("warning: dtrain_network_interface is not used: this node has no " +
                            filter);
    }
  }
  // By itself, Gloo announces what the host's name resolves to, which is often loopback.
  for (const char* name : {"DROVER_CHIEF_ADDRESS", "DROVER_AGENT_ADDRESS"}) {
    if (!variables.contains(name) || variables.contains("GLOO_SOCKET_IFNAME")) continue;
    if (const std::string interface = InterfaceTowards(variables[name]); !interface.empty())
      variables["GLOO_SOCKET_IFNAME"] = interface;
  }
}

std::string UuidsOf(const std::vector<v1::Device>& gpus, const std::string& kind) {
  std::string uuids;
  for (const v1::Device& gpu : gpus) {
    if (gpu.kind() == kind) absl::StrAppend(&uuids, uuids.empty() ? "" : ",", gpu.uuid());
  }
  return uuids;
}

v1::Exit StoppedBeforeStart() {
  return MakeExit(v1::EXIT_REASON_STOPPED, "stopped before it started");
}

v1::Exit OutOfMemory(int64_t limit, v1::Exit exit) {
  if (exit.code() == 0 || exit.reason() == v1::EXIT_REASON_STOPPED) return exit;
  exit.set_reason(v1::EXIT_REASON_OUT_OF_MEMORY);
  exit.set_message(limit > 0 ? "out of memory: its limit is " + FormatBytes(limit)
                             : "out of memory: the node had none left");
  return exit;
}

}  // namespace drover::agent
