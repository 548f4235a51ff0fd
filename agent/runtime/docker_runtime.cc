#include "agent/runtime/docker_runtime.h"

#include "agent/runtime/docker_container.h"
#include "common/status.h"

namespace drover::agent {
namespace {

class DockerRuntime : public Runtime {
 public:
  explicit DockerRuntime(const std::string& socket) : docker_(socket) {}

  absl::Status Check() override {
    return docker_.Call({.method = "GET", .path = "/_ping", .timeout = absl::Seconds(5)}).status();
  }

  v1::Exit Run(const Task& task) override {
    const Part part = {task};
    const auto request = [&](const nlohmann::json& /*image*/) -> absl::StatusOr<nlohmann::json> {
      if (const std::optional<Owner> user = task.OtherUser())
        RETURN_IF_ERROR(task.folder.GiveTo(*user, true));
      RETURN_IF_ERROR(NameUser(task));
      return ContainerRequest(part, VariablesOf(part));
    };
    if (std::optional<v1::Exit> failure = StartPart(docker_, part, request))
      return *std::move(failure);
    task.on_started();
    return AwaitPart(docker_, part);
  }

  void Kill(const Task& task) override { KillParts(docker_, task); }
  void Clean(const Task& task) override { RemoveFromDocker(docker_, "/containers/" + task.name); }

 private:
  DockerClient docker_;
};

}  // namespace

std::unique_ptr<Runtime> MakeDockerRuntime(const std::string& socket) {
  return std::make_unique<DockerRuntime>(socket);
}

}  // namespace drover::agent
