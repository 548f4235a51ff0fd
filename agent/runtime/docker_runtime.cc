#include "agent/runtime/docker_runtime.h"

#include <sys/stat.h>
#include <unistd.h>

#include "agent/runtime/docker_container.h"
#include "common/status.h"

namespace drover::agent {
namespace {

// Programs such as sshd refuse a user that the image does not know.
absl::Status NameUser(const Task& task) {
  const v1::Container& container = task.start().container();
  const Owner user = task.OtherUser().value_or(Owner{geteuid(), getegid()});
  if (container.user_name().empty() || user.uid == 0) return absl::OkStatus();
  const fs::path file = task.folder.path() / AttemptFolder::kUsersFile;
  RETURN_IF_ERROR(ReplaceFile(
      file,
      absl::StrCat("root:x:0:0::/root:/bin/sh\n", container.user_name(), ":x:", user.uid, ":",
                   user.gid, "::", WorkFolderOf(container).native(), ":/bin/sh\n"),
      /*sync=*/false));
  return chmod(file.c_str(), 0644) == 0 ? absl::OkStatus()
                                        : ErrnoError("cannot prepare ", file.native());
}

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
