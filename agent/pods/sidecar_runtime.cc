#include "agent/pods/sidecar_runtime.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "agent/network/overlay.h"
#include "agent/pods/image_config.h"
#include "agent/pods/pod_request.h"
#include "agent/pods/pod_run.h"
#include "agent/pods/volumes.h"
#include "agent/runtime/users.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(10);
constexpr absl::Duration kSupervisorTimeout = absl::Seconds(30);

absl::Status WritePodEnvironment(const Task& task) {
  const std::lock_guard lock(*task.pod_environment_mutex);
  const v1::Surroundings pod_environment = task.folder.ReadPodEnvironment();
  RETURN_IF_ERROR(WriteVolumeFiles(task, pod_environment));
  ASSIGN_OR_RETURN(const std::string kubelet_hosts, ReadFile("/etc/hosts"));
  std::string hosts;
  for (const v1::Peer& peer : pod_environment.peers()) {
    if (!peer.address().empty())
      hosts += HostsLine(peer.address(), peer, pod_environment.workspace());
  }
  for (const std::string& line : task.start().pod().hosts()) absl::StrAppend(&hosts, line, "\n");
  return WriteInPlace(HostsPath(task), hosts + kubelet_hosts);
}

// Returns nullopt for root, or if the image chooses the user. Neither the image's accounts nor the
// node's are visible from this container.
std::optional<TaskUser> TaskUserOf(const v1::Container& container) {
  const v1::UnixUser user = UserOf(container).value_or(v1::UnixUser());
  if (user.uid() == 0) return std::nullopt;
  return DescribeUser(container, user.uid(), user.gid(), /*use_node_account=*/false, {});
}

class SidecarDriver : public ContainerDriver {
 public:
  SidecarDriver(const Task& task, const std::string& address) : task_(task), address_(address) {}

  std::optional<v1::Exit> SetUp() override {
    for (; !task_.folder.ReadPodEnvironment().released(); absl::SleepFor(kPollInterval)) {
      if (task_.stopping || task_.folder.SupervisorPid()) return StoppedBeforeStart();
    }
    return FailureOf(WritePodEnvironment(task_));
  }

  std::optional<v1::Exit> Start(const TaskContainer& container) override {
    if (task_.folder.SupervisorPid(container.index)) return std::nullopt;
    const absl::StatusOr<LaunchSpec> launch = Resolve(container);
    if (!launch.ok()) return FailureOf(launch.status());
    std::string words;
    for (const auto& [name, value] : launch->variables)
      absl::StrAppend(&words, name, "=", value, std::string(1, 0));
    words += '\0';
    for (const std::string& word : launch->command) words += word + '\0';
    return FailureOf(task_.folder.Launch(container.index, words));
  }

  v1::Exit Await(const TaskContainer& container) override {
    const AttemptFolder& folder = task_.folder;
    for (const absl::Time deadline = SteadyNow() + kSupervisorTimeout;
         !folder.SupervisorPid(container.index) && SteadyNow() < deadline;)
      absl::SleepFor(kPollInterval);
    if (const absl::StatusOr<Fd> status = folder.ReopenStatus(container.index);
        status.ok() && folder.SupervisorPid(container.index)) {
      TEMP_FAILURE_RETRY(flock(status->get(), LOCK_SH));
    }
    return folder.SupervisorExit(container.index)
        .value_or(MakeExit(v1::EXIT_REASON_LOST, "its container was killed"));
  }

  absl::Status InNetwork(absl::FunctionRef<absl::Status(const std::string&)> work) override {
    return work(address_);
  }

  // The kubelet runs the readiness probes, and the master watches the pod's status.
  bool ReportsReadiness() const override { return false; }

  void Kill() override { task_.folder.SendControl(supervisor::kKill); }

 private:
  static std::optional<v1::Exit> FailureOf(const absl::Status& status) {
    if (status.ok()) return std::nullopt;
    return MakeExit(
        absl::IsUnavailable(status) ? v1::EXIT_REASON_LOST : v1::EXIT_REASON_START_FAILED,
        status.message());
  }

  absl::StatusOr<LaunchSpec> Resolve(const TaskContainer& container) const {
    const v1::Container& spec = container.spec();
    const bool pod = task_.start().has_pod();
    Environment variables = VariablesOf(container);
    AddInterfaceVariables(task_, spec, variables);
    if (const std::optional<TaskUser> user = TaskUserOf(spec))
      AddUserVariables(user->name, ContainerHome(), variables);
    absl::StatusOr<nlohmann::json> image = nlohmann::json::object();
    if (pod ? spec.command().empty() : spec.image_entrypoint()) image = FetchImageConfig(container);
    if (!image.ok())
      return absl::Status(image.status().code(),
                          "it needs its image's command, which the registry does not give: " +
                              MessageOf(image.status()));
    if (!pod) return LaunchSpec{variables, CommandLineOf(spec, *image)};
    variables["DROVER_ADDRESS"] = address_;
    return ResolveLaunchSpec(container, variables, *image);
  }

  const Task& task_;
  const std::string& address_;
};

class SidecarRuntime : public Runtime {
 public:
  explicit SidecarRuntime(std::string address) : address_(std::move(address)) {}

  absl::Status Check() override { return absl::OkStatus(); }

  v1::Exit Run(const Task& task) override {
    SidecarDriver driver(task, address_);
    return RunPod(task, driver);
  }

  void Refresh(const Task& task) override {
    if (const absl::Status written = WritePodEnvironment(task); !written.ok())
      task.folder.LogToTask(
          absl::StrCat("warning: its peers or files are out of date: ", written.message()));
  }

  // If the supervisors ignore this, the master deletes the pod.
  void Kill(const Task& task) override { task.folder.SendControl(supervisor::kKill); }
  void CleanUp(const Task& task) override { Kill(task); }

 private:
  const std::string address_;
};

}  // namespace

absl::Status PrepareMounts(const Task& task) {
  if (!task.start().problem().empty()) return Invalid(task.start().problem());
  RETURN_IF_ERROR(task.folder.ShareWithContainers());
  for (TaskContainer container = {task}; container.index < task.folder.container_count();
       ++container.index) {
    RETURN_IF_ERROR(WriteInPlace(
        task.folder.path() / supervisor::FileOf(supervisor::kLaunchFile, container.index), ""));
    if (const std::optional<TaskUser> user = TaskUserOf(container.spec()))
      RETURN_IF_ERROR(WriteUserFiles(task, container.index, user->files));
  }
  RETURN_IF_ERROR(MakeHome(task, std::nullopt));
  const v1::Container& main = task.start().container();
  GrantWriteAccess(task, main.has_run_as_user() ? absl::StrCat(main.run_as_user())
                         : main.has_user()      ? absl::StrCat(main.user().uid())
                                                : "the image's");
  for (const v1::Volume& volume : task.start().pod().volumes()) {
    // An empty host path was just created by the kubelet, and only root may write to it.
    if (std::error_code error; volume.has_host() && fs::is_empty(volume.host().path(), error))
      chmod(volume.host().path().c_str(), 0777);
  }
  RETURN_IF_ERROR(PrepareVolumes(task));
  return WritePodEnvironment(task);
}

std::unique_ptr<Runtime> MakeSidecarRuntime(std::string address) {
  return std::make_unique<SidecarRuntime>(std::move(address));
}

}  // namespace drover::agent
