#include "agent/runtime/docker_runtime.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_pull.h"
#include "agent/runtime/docker_request.h"
#include "agent/supervisor/protocol.h"
#include "common/status.h"

namespace drover::agent {
namespace {

using nlohmann::json;

// Repeats a step while the engine does not answer, as during its restart, until `give_up` says so.
template <typename Step, typename GiveUp>
auto WhileDockerIsDown(Step step, GiveUp give_up) {
  for (auto result = step();; result = step()) {
    if (!absl::IsUnavailable(result.status()) || give_up()) return result;
    absl::SleepFor(absl::Milliseconds(500));
  }
}

auto After(absl::Duration patience) {
  return [deadline = absl::Now() + patience] { return absl::Now() > deadline; };
}

class DockerRuntime : public Runtime {
 public:
  explicit DockerRuntime(const std::string& socket) : docker_(socket) {}

  absl::Status Check() override {
    return docker_.Call({.method = "GET", .path = "/_ping", .timeout = absl::Seconds(5)}).status();
  }

  v1::Exit Run(const Task& task) override {
    if (!task.folder.Supervisor()) {
      const absl::Status started =
          WhileDockerIsDown([&] { return Start(task); },
                            [&, late = After(absl::Minutes(1))] { return task.stopping || late(); })
              .status();
      // An answer can be lost after the container has started.
      if (!started.ok() && !task.folder.Supervisor()) {
        if (task.stopping) return StoppedEarly();
        return MakeExit(absl::IsNotFound(started) ? v1::EXIT_REASON_IMAGE_NOT_FOUND
                                                  : v1::EXIT_REASON_START_FAILED,
                        started.message());
      }
    }
    task.on_started();
    const json state = AwaitEnd(task);
    std::optional<v1::Exit> exit = task.folder.SupervisorsExit();
    if (!exit) exit = ExitWithoutSupervisor(task, state);
    return state.value("OOMKilled", false) ? OutOfMemory(task, *exit) : *exit;
  }

  void Kill(const Task& task) override {
    // The order lets the supervisor write the last output, and is enough unless it was tampered
    // with.
    task.folder.Order(supervisor::kKill);
    for (const auto late = After(absl::Seconds(1)); !late();
         absl::SleepFor(absl::Milliseconds(10))) {
      if (task.folder.SupervisorsExit()) break;
    }
    docker_.Call({"POST", PathOf(task) + "/kill"}).IgnoreError();
  }

  void Clean(const Task& task) override {
    const absl::Status removed =
        WhileDockerIsDown(
            [&] {
              return docker_.Call({"DELETE", PathOf(task) + "?force=true&v=true"});
            },
            After(absl::Minutes(1)))
            .status();
    // A conflict means that somebody else is removing it.
    if (!removed.ok() && !absl::IsNotFound(removed) && !absl::IsAlreadyExists(removed)) {
      spdlog::error("cannot remove container {}: {}", task.name, MessageOf(removed));
    }
  }

 private:
  static std::string PathOf(const Task& task) { return "/containers/" + task.name; }

  // Every step may be repeated. Starting a container again is harmless, because its supervisor
  // sees that the command has run.
  absl::StatusOr<json> Start(const Task& task) const {
    if (const std::optional<Owner> user = task.OtherUser())
      RETURN_IF_ERROR(task.folder.GiveTo(*user, true));
    RETURN_IF_ERROR(EnsureImage(docker_, task));
    absl::Status status =
        docker_.Call({"POST", "/containers/create?name=" + task.name, ContainerRequest(task)})
            .status();
    if (status.ok() || absl::IsAlreadyExists(status))
      status = docker_.Call({"POST", PathOf(task) + "/start"}).status();
    if (status.ok()) return json();
    return absl::IsUnavailable(status)
               ? status
               : absl::UnknownError(absl::StrCat("Docker: ", status.message()));
  }

  // The container's last state, which is empty if it has been removed. An engine that is down says
  // nothing about the task, which may well be running, so this waits for as long as it takes.
  json AwaitEnd(const Task& task) const {
    while (true) {
      docker_
          .Call({.method = "POST",
                 .path = PathOf(task) + "/wait",
                 .timeout = absl::InfiniteDuration()})
          .IgnoreError();
      const absl::StatusOr<json> container = docker_.Call({"GET", PathOf(task) + "/json"});
      if (absl::IsNotFound(container.status())) return json::object();
      if (container.ok() && container->contains("State") &&
          !container->at("State").value("Running", true)) {
        return container->at("State");
      }
      absl::SleepFor(absl::Milliseconds(500));
    }
  }

  static v1::Exit ExitWithoutSupervisor(const Task& task, const json& state) {
    const int code = state.value("ExitCode", 0);
    if (state.value("Status", "removing") == "removing") {
      return MakeExit(v1::EXIT_REASON_LOST, "its container was removed");
    }
    if (task.stopping)
      return MakeExit(v1::EXIT_REASON_STOPPED, "stopped; its container was killed", 137);
    if (!task.folder.Supervisor()) {
      return MakeExit(
          v1::EXIT_REASON_START_FAILED,
          absl::StrCat("the supervisor could not start in the container (code ", code, ")"));
    }
    // The engine gives 255 to containers that it finds dead when it starts.
    if (code > 128 && code < 255) return ExitBySignal(code - 128);
    return MakeExit(v1::EXIT_REASON_LOST, "its container ended with the Docker engine or the node");
  }

  DockerClient docker_;
};

}  // namespace

std::unique_ptr<Runtime> MakeDockerRuntime(const std::string& socket) {
  return std::make_unique<DockerRuntime>(socket);
}

}  // namespace drover::agent
