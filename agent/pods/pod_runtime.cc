#include "agent/pods/pod_runtime.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "agent/network/overlay.h"
#include "agent/pods/pod_request.h"
#include "agent/pods/probe.h"
#include "agent/pods/volumes.h"
#include "agent/runtime/docker_container.h"
#include "agent/runtime/docker_pull.h"
#include "agent/supervisor/protocol.h"
#include "common/mailbox.h"
#include "common/status.h"

namespace drover::agent {
namespace {

// For the containers that are left when the pod's outcome is known.
constexpr absl::Duration kLeftoverGrace = absl::Seconds(10);

struct Sandbox {
  Fd network;
  Uplink uplink;
};

// ABORTED if it is not running.
absl::StatusOr<Sandbox> FindSandbox(const DockerClient& docker, const Task& task) {
  absl::StatusOr<nlohmann::json> found =
      docker.Call({"GET", "/containers/" + SandboxName(task) + "/json"});
  if (absl::IsUnavailable(found.status())) return found.status();
  absl::StatusOr<Fd> network =
      Open(absl::StrCat("/proc/", found.ok() ? (*found)["State"].value("Pid", 0) : 0, "/ns/net"),
           O_RDONLY);
  if (!network.ok()) return absl::AbortedError("its sandbox container has ended");
  Sandbox sandbox = {*std::move(network)};
  for (const nlohmann::json& each : (*found)["NetworkSettings"]["Networks"])
    sandbox.uplink = {each.value("IPAddress", ""), each.value("IPPrefixLen", 0),
                      each.value("Gateway", "")};
  return sandbox;
}

// The task's `refreshing` must be held.
absl::Status Surround(const Task& task, const Sandbox& sandbox, bool join) {
  const v1::Surroundings around = task.folder.ReadSurroundings();
  const v1::Pod& pod = task.start().pod();
  RETURN_IF_ERROR(WriteFiles(task, around));
  if (join && !pod.host_network())
    RETURN_IF_ERROR(JoinOverlay(sandbox.network, around, sandbox.uplink));
  if (!pod.host_network()) RETURN_IF_ERROR(FindPeers(sandbox.network, around));
  // It is mounted as a file, so it changes in place, and is never empty meanwhile.
  const std::string hosts = HostsFile(around, pod);
  if (ReadFile(HostsPath(task)).value_or("") == hosts) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Fd file, Open(HostsPath(task), O_WRONLY | O_CREAT));
  RETURN_IF_ERROR(WriteAll(file.get(), hosts));
  return ftruncate(file.get(), std::ssize(hosts)) == 0 && fchmod(file.get(), 0644) == 0
             ? absl::OkStatus()
             : ErrnoError("cannot write /etc/hosts");
}

bool Succeeded(const v1::Exit& exit) {
  return exit.reason() == v1::EXIT_REASON_EXITED && exit.code() == 0;
}

// One pod from its start to its end, or from wherever an earlier agent left it.
class PodRun {
 public:
  PodRun(const DockerClient& docker, const Task& task) : docker_(docker), task_(task) {}

  v1::Exit Run() {
    if (!task_.start().problem().empty())
      return MakeExit(v1::EXIT_REASON_START_FAILED, task_.start().problem());
    bool begun = false;
    for (int part = 0; part < task_.folder.parts(); ++part)
      begun = begun || task_.folder.Supervisor(part);
    if (!begun) failure_ = TryToStart(task_, [&] { return SetUp(); });
    for (const bool work : {false, true}) {
      for (Part part = {task_}; part.index < task_.folder.parts() && !failure_; ++part.index) {
        if ((part.container().duty() == v1::DUTY_WORK) == work) Start(part);
      }
    }
    std::jthread prober;
    if (!failure_) {
      task_.on_started();
      prober = std::jthread([this](const std::stop_token& stop) { Probe(stop); });
    }
    AwaitAll();
    return failure_.value_or(stopped_.value_or(main_));
  }

 private:
  absl::Status SetUp() const {
    RETURN_IF_ERROR(task_.folder.OpenToContainers());
    RETURN_IF_ERROR(PrepareVolumes(task_));
    // Any copy will do for the sandbox, which runs nothing of it.
    if (!docker_.Call({"GET", "/images/" + task_.start().container().image() + "/json"}).ok())
      RETURN_IF_ERROR(EnsureImage(docker_, {task_}).status());
    ASSIGN_OR_RETURN(const nlohmann::json request, SandboxRequest(task_));
    RETURN_IF_ERROR(CreateAndStart(docker_, SandboxName(task_), request));
    ASSIGN_OR_RETURN(const Sandbox sandbox, FindSandbox(docker_, task_));
    const std::lock_guard lock(*task_.refreshing);
    const absl::Status surrounded = Surround(task_, sandbox, /*join=*/true);
    return surrounded.ok() || absl::IsAborted(surrounded) ? surrounded
                                                          : Invalid(surrounded.message());
  }

  void Start(const Part& part) {
    const auto request = [&](const nlohmann::json& image) -> absl::StatusOr<nlohmann::json> {
      RETURN_IF_ERROR(FindSandbox(docker_, task_).status());
      return PartRequest(part, image);
    };
    if (std::optional<v1::Exit> exit = StartPart(docker_, part, request)) return Fail(part, *exit);
    if (part.container().duty() == v1::DUTY_INIT) {
      if (const v1::Exit exit = AwaitPart(docker_, part); !Succeeded(exit)) Fail(part, exit);
      return;
    }
    working_ += part.container().duty() == v1::DUTY_WORK ? 1 : 0;
    waiters_.emplace_back([this, part] { ends_.Put({part.index, AwaitPart(docker_, part)}); });
  }

  void Probe(const std::stop_token& stop) const {
    std::optional<Sandbox> sandbox;
    for (Part part = {task_}; part.index < task_.folder.parts(); ++part.index) {
      if (!part.container().has_readiness()) continue;
      while (!sandbox && !stop.stop_requested()) {
        absl::StatusOr<Sandbox> found = FindSandbox(docker_, task_);
        found.ok() ? void(sandbox = *std::move(found)) : absl::SleepFor(absl::Milliseconds(500));
      }
      if (!sandbox || !AwaitReadiness(docker_, part, sandbox->network, stop)) return;
    }
    if (sandbox) task_.on_ready();
  }

  void Fail(const Part& part, v1::Exit exit) {
    if (task_.folder.parts() > 1) exit.set_message(part.container().name() + ": " + exit.message());
    if (!failure_) failure_ = std::move(exit);
  }

  // Once the work has ended or any container has failed, the rest are stopped.
  void AwaitAll() {
    bool ordered = false;
    for (size_t left = waiters_.size(); left > 0;) {
      const bool decided = (failure_ || working_ == 0) && !task_.stopping;
      if (decided && !std::exchange(ordered, true)) task_.folder.Order(supervisor::kTerminate);
      const std::deque<std::pair<int, v1::Exit>> ends =
          *ends_.Take(decided ? kLeftoverGrace : absl::InfiniteDuration());
      if (ends.empty()) KillParts(docker_, task_);
      for (const auto& [index, exit] : ends) {
        --left;
        const Part part = {task_, index};
        const bool work = part.container().duty() == v1::DUTY_WORK;
        if (exit.reason() == v1::EXIT_REASON_STOPPED) {
          if (work) stopped_ = exit;
        } else if (!Succeeded(exit) && !ordered) {
          Fail(part, exit);
        }
        if (index == 0) main_ = exit;
        working_ -= work ? 1 : 0;
      }
    }
  }

  const DockerClient& docker_;
  const Task& task_;
  std::optional<v1::Exit> failure_;
  std::optional<v1::Exit> stopped_;
  v1::Exit main_;
  int working_ = 0;
  Mailbox<std::pair<int, v1::Exit>> ends_;
  std::vector<std::jthread> waiters_;
};

class PodRuntime : public Runtime {
 public:
  explicit PodRuntime(const std::string& socket) : docker_(socket) {}

  absl::Status Check() override {
    return docker_.Call({.method = "GET", .path = "/_ping", .timeout = absl::Seconds(5)}).status();
  }

  v1::Exit Run(const Task& task) override { return PodRun(docker_, task).Run(); }

  void Refresh(const Task& task) override {
    const std::lock_guard lock(*task.refreshing);
    // Until the pod has been set up, it is that which reads the latest.
    if (!Exists(HostsPath(task))) return;
    absl::Status status;
    TryToStart(task, [&] {
      const absl::StatusOr<Sandbox> sandbox = FindSandbox(docker_, task);
      if (sandbox.ok()) status = Surround(task, *sandbox, /*join=*/false);
      return sandbox.status();
    });
    if (!status.ok())
      task.folder.Note(
          absl::StrCat("warning: its peers or files are out of date: ", status.message()));
  }

  void Kill(const Task& task) override { KillParts(docker_, task); }

  void Clean(const Task& task) override {
    for (Part part = {task}; part.index < task.folder.parts(); ++part.index)
      RemoveFromDocker(docker_, "/containers/" + part.Name());
    RemoveFromDocker(docker_, "/containers/" + SandboxName(task));
    for (const v1::Volume& volume : task.start().pod().volumes()) {
      if (volume.scratch().in_memory())
        RemoveFromDocker(docker_, "/volumes/" + MemoryVolumeName(task, volume));
    }
  }

 private:
  DockerClient docker_;
};

}  // namespace

std::unique_ptr<Runtime> MakePodRuntime(const std::string& socket) {
  return std::make_unique<PodRuntime>(socket);
}

}  // namespace drover::agent
