#include "agent/pods/pod_runtime.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <mutex>
#include <optional>
#include <utility>

#include "agent/network/netlink.h"
#include "agent/network/overlay.h"
#include "agent/pods/pod_request.h"
#include "agent/pods/pod_run.h"
#include "agent/pods/volumes.h"
#include "agent/runtime/docker_container.h"
#include "agent/runtime/docker_pull.h"
#include "common/base/status.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

struct Sandbox {
  Fd network;
  Uplink uplink;
};

// ABORTED if it is not running.
absl::StatusOr<Sandbox> FindSandbox(const DockerClient& docker, const Task& task) {
  absl::StatusOr<nlohmann::json> found =
      docker.Call({"GET", "/containers/" + SandboxName(task) + "/json"});
  if (absl::IsUnavailable(found.status())) return found.status();
  const int pid = found.ok() ? (*found)["State"].value("Pid", 0) : 0;
  if (pid == 0) return absl::AbortedError("its sandbox container has ended");
  const fs::path process = absl::StrCat("/proc/", pid);
  absl::StatusOr<Fd> network = Open(process / "ns/net", O_RDONLY);
  // Linux also denies access for a process that has just exited.
  if (absl::IsPermissionDenied(network.status()) && Exists(process))
    return Invalid("pods need an agent with CAP_SYS_PTRACE: ", network.status().message());
  if (!network.ok())
    return absl::AbortedError(
        "its sandbox container has ended, or the agent does not share Docker's process namespace");
  Sandbox sandbox = {*std::move(network)};
  for (const nlohmann::json& attachment : (*found)["NetworkSettings"]["Networks"])
    sandbox.uplink = {attachment.value("IPAddress", ""), attachment.value("IPPrefixLen", 0),
                      attachment.value("Gateway", "")};
  return sandbox;
}

// The caller must hold the task's `pod_environment_mutex`.
absl::Status ApplyPodEnvironment(const Task& task, const Sandbox& sandbox, bool join) {
  const v1::Surroundings pod_environment = task.folder.ReadPodEnvironment();
  const v1::Pod& pod = task.start().pod();
  RETURN_IF_ERROR(WriteVolumeFiles(task, pod_environment));
  if (join && !pod.host_network())
    RETURN_IF_ERROR(JoinOverlay(sandbox.network, pod_environment, sandbox.uplink));
  if (!pod.host_network()) RETURN_IF_ERROR(UpdatePeers(sandbox.network, pod_environment));
  return WriteInPlace(HostsPath(task), HostsFile(pod_environment, pod));
}

class DockerDriver : public ContainerDriver {
 public:
  DockerDriver(DockerEngine& engine, const Task& task) : engine_(engine), task_(task) {}

  std::optional<v1::Exit> SetUp() override {
    return TryToStart(task_, [&] { return MakeSandbox(); });
  }

  std::optional<v1::Exit> Start(const TaskContainer& container) override {
    std::optional<v1::Exit> failure = StartContainer(
        engine_, container, [&](const nlohmann::json& image) -> absl::StatusOr<nlohmann::json> {
          RETURN_IF_ERROR(FindSandbox(docker_, task_).status());
          return PodContainerRequest(container, image);
        });
    if (failure && failure->reason() == v1::EXIT_REASON_START_FAILED && IsSandboxToBlame(*failure))
      failure->set_reason(v1::EXIT_REASON_LOST);
    return failure;
  }

  v1::Exit Await(const TaskContainer& container) override {
    return AwaitContainer(engine_, container);
  }

  absl::Status InNetwork(absl::FunctionRef<absl::Status(const std::string&)> work) override {
    ASSIGN_OR_RETURN(const Fd* network, Network());
    return InNamespace(*network, [&] {
      return work(task_.start().container().environment().at("DROVER_ADDRESS"));
    });
  }

  bool ReportsReadiness() const override { return true; }

  void Kill() override { KillContainers(docker_, task_); }

 private:
  // An engine that was killed while it started the sandbox shows it as running for a moment after
  // its restart, but has forgotten that its IPC namespace is shared.
  bool IsSandboxToBlame(const v1::Exit& failure) const {
    return absl::StrContains(failure.message(), "non-shareable IPC") ||
           absl::IsAborted(FindSandbox(docker_, task_).status());
  }

  // The namespace is kept open, so that probes go on while Docker is down.
  absl::StatusOr<const Fd*> Network() {
    const std::lock_guard lock(network_mutex_);
    if (!network_.valid()) {
      absl::StatusOr<Sandbox> sandbox = FindSandbox(docker_, task_);
      if (!sandbox.ok()) return absl::UnavailableError(sandbox.status().message());
      network_ = std::move(sandbox->network);
    }
    return &network_;
  }

  absl::Status MakeSandbox() const {
    if (task_.start().has_pod()) RETURN_IF_ERROR(task_.folder.ShareWithContainers());
    RETURN_IF_ERROR(PrepareVolumes(task_));
    // Any local version of the image will do, because the sandbox runs only the supervisor.
    if (!docker_.Call({"GET", "/images/" + task_.start().container().image() + "/json"}).ok())
      RETURN_IF_ERROR(EnsureImage(docker_, {task_}).status());
    ASSIGN_OR_RETURN(const nlohmann::json request, SandboxRequest(task_));
    RETURN_IF_ERROR(CreateAndStart(docker_, SandboxName(task_), request));
    ASSIGN_OR_RETURN(const Sandbox sandbox, FindSandbox(docker_, task_));
    const std::lock_guard lock(*task_.pod_environment_mutex);
    const absl::Status applied = ApplyPodEnvironment(task_, sandbox, /*join=*/true);
    return applied.ok() || absl::IsAborted(applied) ? applied : Invalid(applied.message());
  }

  DockerEngine& engine_;
  const DockerClient& docker_ = engine_.client;
  const Task& task_;
  std::mutex network_mutex_;
  Fd network_;
};

class PodRuntime : public Runtime {
 public:
  explicit PodRuntime(const std::string& socket) : engine_(socket) {}

  absl::Status Check() override {
    return docker_.Call({.method = "GET", .path = "/_ping", .timeout = absl::Seconds(5)}).status();
  }

  v1::Exit Run(const Task& task) override {
    DockerDriver driver(engine_, task);
    return RunPod(task, driver);
  }

  void Refresh(const Task& task) override {
    const std::lock_guard lock(*task.pod_environment_mutex);
    // Before the pod is set up there is nothing to refresh: SetUp will read the latest
    // pod environment.
    if (!Exists(HostsPath(task))) return;
    absl::Status status;
    TryToStart(task, [&] {
      const absl::StatusOr<Sandbox> sandbox = FindSandbox(docker_, task);
      if (sandbox.ok()) status = ApplyPodEnvironment(task, *sandbox, /*join=*/false);
      return sandbox.status();
    });
    if (!status.ok())
      task.folder.LogToTask(
          absl::StrCat("warning: its peers or files are out of date: ", status.message()));
  }

  std::vector<pid_t> IsolatedProcesses(const Task& task) override {
    return ContainerProcesses(engine_.client, task);
  }

  void Kill(const Task& task) override { KillContainers(docker_, task); }

  void CleanUp(const Task& task) override {
    for (TaskContainer container = {task}; container.index < task.folder.container_count();
         ++container.index)
      RemoveFromDocker(docker_, "/containers/" + container.Name());
    RemoveFromDocker(docker_, "/containers/" + SandboxName(task));
    for (const v1::Volume& volume : task.start().pod().volumes()) {
      if (volume.scratch().in_memory())
        RemoveFromDocker(docker_, "/volumes/" + MemoryVolumeName(task, volume));
    }
  }

 private:
  DockerEngine engine_;
  const DockerClient& docker_ = engine_.client;
};

}  // namespace

std::unique_ptr<Runtime> MakePodRuntime(const std::string& socket) {
  return std::make_unique<PodRuntime>(socket);
}

}  // namespace drover::agent
