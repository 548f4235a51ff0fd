#include "agent/runtime/docker_container.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/runtime/docker_checks.h"
#include "agent/runtime/docker_pull.h"
#include "agent/runtime/mount_namespace.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using nlohmann::json;

// Repeats a step while the engine does not answer, as during its restart, until `give_up` says so.
template <typename Step, typename GiveUp>
absl::Status RetryWhileDockerIsDown(const Step& step, GiveUp give_up) {
  for (auto result = step();; result = step()) {
    if (!absl::IsUnavailable(result) || give_up()) return result;
    absl::SleepFor(absl::Milliseconds(500));
  }
}

auto ExpiresAfter(absl::Duration timeout) {
  return [deadline = SteadyNow() + timeout] { return SteadyNow() > deadline; };
}

// Waits for the container to end, and returns its last state, which is empty if it has been
// removed. While the engine is down the task may still be running, so this waits until the
// supervisor has recorded an exit.
json AwaitEnd(const DockerClient& docker, const TaskContainer& container) {
  while (true) {
    docker
        .Call({.method = "POST",
               .path = "/containers/" + container.Name() + "/wait",
               .timeout = absl::InfiniteDuration()})
        .IgnoreError();
    const absl::StatusOr<json> inspected =
        docker.Call({"GET", "/containers/" + container.Name() + "/json"});
    if (absl::IsNotFound(inspected.status())) return json::object();
    if (absl::IsUnavailable(inspected.status()) &&
        container.task.folder.SupervisorExit(container.index))
      return json::object();
    if (inspected.ok() && inspected->contains("State") &&
        !inspected->at("State").value("Running", true)) {
      return inspected->at("State");
    }
    absl::SleepFor(absl::Milliseconds(500));
  }
}

bool EndedBefore(const json& state, absl::Time time) {
  absl::Time end;
  return absl::ParseTime(absl::RFC3339_full, state.value("FinishedAt", ""), &end, nullptr) &&
         end < time;
}

v1::Exit ExitWithoutSupervisor(const DockerEngine& engine, const TaskContainer& container,
                               const json& state) {
  const int code = state.value("ExitCode", 0);
  if (state.value("Status", "removing") == "removing") {
    return MakeExit(v1::EXIT_REASON_LOST, "its container was removed");
  }
  if (container.task.stopping)
    return MakeExit(v1::EXIT_REASON_STOPPED, "stopped; its container was killed", 137);
  if (!container.task.folder.SupervisorPid(container.index)) {
    return MakeExit(
        v1::EXIT_REASON_START_FAILED,
        absl::StrCat("the supervisor could not start in the container (code ", code, ")"));
  }
  // The engine gives 255 to containers that it finds dead when it starts. A container that was
  // killed while the agent was also down is assumed to have died with its node.
  if (code > 128 && code < 255 && !EndedBefore(state, engine.watched_since))
    return ExitBySignal(code - 128);
  return MakeExit(v1::EXIT_REASON_LOST, "its container ended with the Docker engine or the node");
}

}  // namespace

std::optional<v1::Exit> TryToStart(const Task& task, const std::function<absl::Status()>& start) {
  const absl::Status started = RetryWhileDockerIsDown(
      start, [&, expired = ExpiresAfter(absl::Minutes(1))] { return task.stopping || expired(); });
  if (started.ok()) return std::nullopt;
  if (task.stopping) return StoppedBeforeStart();
  return MakeExit(absl::IsNotFound(started) ? v1::EXIT_REASON_IMAGE_NOT_FOUND
                  : absl::IsAborted(started) || absl::IsUnavailable(started)
                      ? v1::EXIT_REASON_LOST
                      : v1::EXIT_REASON_START_FAILED,
                  started.message());
}

// Starting a container again is harmless, because its supervisor sees that the command has run.
absl::Status CreateAndStart(const DockerClient& docker, const std::string& name,
                            const json& request) {
  const absl::Status created =
      docker.Call({"POST", "/containers/create?name=" + name, request}).status();
  const absl::Status status = created.ok() || absl::IsAlreadyExists(created)
                                  ? docker.Call({"POST", "/containers/" + name + "/start"}).status()
                                  : created;
  if (status.ok() || absl::IsUnavailable(status)) return status;
  // An earlier try, cut short when the engine or an agent stopped, may have left the container half
  // created.
  const bool preexisting = absl::IsAlreadyExists(created);
  if (preexisting) RemoveFromDocker(docker, "/containers/" + name);
  // An engine that is shutting down fails the requests in progress, and accepts no new connection.
  const bool transient =
      preexisting || absl::IsUnavailable(docker.Call({"GET", "/_ping"}).status());
  return {transient ? absl::StatusCode::kUnavailable : absl::StatusCode::kUnknown,
          absl::StrCat("Docker: ", status.message())};
}

std::optional<v1::Exit> StartContainer(
    DockerEngine& engine, const TaskContainer& container,
    const std::function<absl::StatusOr<json>(const json&)>& request) {
  if (container.task.folder.SupervisorPid(container.index)) return std::nullopt;
  const std::optional<v1::Exit> failure = TryToStart(container.task, [&] {
    ASSIGN_OR_RETURN(const Image image, EnsureImage(engine.client, container));
    if (container.index == 0) container.task.folder.WriteImageDigest(image.digest).IgnoreError();
    ASSIGN_OR_RETURN(json body, request(image.config));
    RETURN_IF_ERROR(engine.users.AddAccount(container, image.id, body));
    ASSIGN_OR_RETURN(const std::vector<Fd> checked, AddSupervisorChecks(container, body));
    for (DockerLimits::Values limits = engine.limits.Get();;) {
      body["HostConfig"]["Ulimits"] = UlimitsOf(limits);
      absl::Status started = CreateAndStart(engine.client, container.Name(), body);
      if (started.ok()) engine.limits.Remember(limits);
      if (!engine.limits.Lower(limits, started.message())) return started;
      RemoveFromDocker(engine.client, "/containers/" + container.Name());
    }
  });
  // An answer can be lost after the container has started.
  return container.task.folder.SupervisorPid(container.index) ? std::nullopt : failure;
}

v1::Exit AwaitContainer(const DockerEngine& engine, const TaskContainer& container) {
  const json state = AwaitEnd(engine.client, container);
  std::optional<v1::Exit> exit = container.task.folder.SupervisorExit(container.index);
  if (!exit) exit = ExitWithoutSupervisor(engine, container, state);
  return state.value("OOMKilled", false) ? OutOfMemory(container.limits().memory_bytes(), *exit)
                                         : *exit;
}

void KillContainers(const DockerClient& docker, const Task& task) {
  // The control byte lets a supervisor write the last output, and is enough unless the task has
  // tampered with the supervisor.
  task.folder.SendControl(supervisor::kKill);
  const auto expired = ExpiresAfter(absl::Seconds(1));
  for (TaskContainer container = {task}; container.index < task.folder.container_count();
       ++container.index) {
    while (!expired() && !task.folder.SupervisorExit(container.index))
      absl::SleepFor(absl::Milliseconds(10));
    docker.Call({"POST", "/containers/" + container.Name() + "/kill"}).IgnoreError();
  }
}

std::vector<pid_t> ContainerProcesses(const DockerClient& docker, const Task& task) {
  std::vector<pid_t> processes;
  for (TaskContainer container = {task}; container.index < task.folder.container_count();
       ++container.index) {
    const absl::StatusOr<json> inspected =
        docker.Call({"GET", "/containers/" + container.Name() + "/json"});
    const pid_t pid = inspected.ok() ? inspected->value("/State/Pid"_json_pointer, 0) : 0;
    if (HaveSeparateMounts(pid, getpid())) processes.push_back(pid);
  }
  return processes;
}

void RemoveFromDocker(const DockerClient& docker, const std::string& path) {
  const absl::Status removed = RetryWhileDockerIsDown(
      [&] {
        return docker.Call({"DELETE", path + "?force=true&v=true"}).status();
      },
      ExpiresAfter(absl::Seconds(10)));
  // A conflict means that somebody else is removing it. Runtime::Sweep later removes whatever is
  // left.
  if (!removed.ok() && !absl::IsNotFound(removed) && !absl::IsAlreadyExists(removed))
    spdlog::error("cannot remove {}: {}", path, MessageOf(removed));
}

}  // namespace drover::agent
