#include "agent/runtime/docker_runtime.h"

#include <re2/re2.h>

#include <functional>
#include <optional>
#include <utility>

#include "agent/runtime/docker_container.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/http_client.h"

namespace drover::agent {
namespace {

class DockerRuntime : public Runtime {
 public:
  explicit DockerRuntime(const std::string& socket) : engine_(socket) {}

  absl::Status Check() override {
    return docker_.Call({.method = "GET", .path = "/_ping", .timeout = absl::Seconds(5)}).status();
  }

  v1::Exit Run(const Task& task) override {
    const TaskContainer container = {task};
    const auto request = [&](const nlohmann::json& image) {
      return StandaloneContainerRequest(container, image);
    };
    if (std::optional<v1::Exit> failure = StartContainer(engine_, container, request))
      return *std::move(failure);
    task.events.started();
    return AwaitContainer(engine_, container);
  }

  std::vector<pid_t> IsolatedProcesses(const Task& task) override {
    return ContainerProcesses(docker_, task);
  }

  void Kill(const Task& task) override { KillContainers(docker_, task); }
  void CleanUp(const Task& task) override { RemoveFromDocker(docker_, "/containers/" + task.name); }

  // The engine may have been down when an attempt ended, or may have created a container
  // afterwards. Pods use the same prefix, so their containers and volumes are removed here too.
  void Sweep(const std::string& prefix,
             const std::function<bool(const std::string&)>& known) override {
    const RE2 pattern("/?(" + prefix + R"((\d+)(?:[.-].*)?))");
    const auto list = [&](const std::string& path) {
      const nlohmann::json filters = {{"name", {prefix}}};
      return docker_.Call({"GET", path + "filters=" + UrlEscape(filters.dump())}).value_or(nullptr);
    };
    const auto sweep = [&](const char* kind, const std::string& listed_name) {
      std::string name;
      if (std::string attempt;
          RE2::FullMatch(listed_name, pattern, &name, &attempt) && !known(attempt))
        RemoveFromDocker(docker_, kind + name);
    };
    for (const nlohmann::json& container : list("/containers/json?all=true&")) {
      for (const nlohmann::json& name : container.value("Names", nlohmann::json()))
        sweep("/containers/", name);
    }
    for (nlohmann::json found = list("/volumes?"); const nlohmann::json& volume : found["Volumes"])
      sweep("/volumes/", volume.value("Name", ""));
  }

 private:
  DockerEngine engine_;
  const DockerClient& docker_ = engine_.client;
};

}  // namespace

std::unique_ptr<Runtime> MakeDockerRuntime(const std::string& socket) {
  return std::make_unique<DockerRuntime>(socket);
}

}  // namespace drover::agent
