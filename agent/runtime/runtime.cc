#include "agent/runtime/runtime.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/pod.h"
#include "common/quantity.h"
#include "common/status.h"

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
          fs::path(start.resume_from().host_path()) / start.resume_from().folder()};
}

std::map<std::string, std::string> VariablesOf(const Task& task, const v1::Container& container,
                                               const TaskPaths& paths) {
  const v1::Start& start = task.start();
  const auto& given = container.environment();
  std::map<std::string, std::string> variables(given.begin(), given.end());
  // Output goes to a pipe, where Python would otherwise hold it back.
  variables.emplace("PYTHONUNBUFFERED", "1");
  variables["DROVER_REPORT"] = paths.report;
  if (start.has_checkpoint_storage()) variables["DROVER_CHECKPOINT_DIR"] = paths.checkpoints;
  if (start.has_resume_from()) {
    variables["DROVER_LATEST_CHECKPOINT"] = paths.resume_parent / start.resume_from().name();
  }
  return variables;
}

absl::Status NameUser(const Task& task) {
  const v1::Container& container = task.start().container();
  const Owner user = task.OtherUser().value_or(Owner{geteuid(), getegid()});
  if (container.user_name().empty() || user.uid == 0) return absl::OkStatus();
  const fs::path file = task.folder.path() / supervisor::kUsersFile;
  RETURN_IF_ERROR(ReplaceFile(
      file,
      absl::StrCat("root:x:0:0::/root:/bin/sh\n", container.user_name(), ":x:", user.uid, ":",
                   user.gid, "::", WorkFolderOf(container).native(), ":/bin/sh\n"),
      /*sync=*/false));
  return chmod(file.c_str(), 0644) == 0 ? absl::OkStatus()
                                        : ErrnoError("cannot prepare ", file.native());
}

std::string UuidsOf(const std::vector<v1::Device>& gpus, const std::string& kind) {
  std::string uuids;
  for (const v1::Device& gpu : gpus) {
    if (gpu.kind() == kind) absl::StrAppend(&uuids, uuids.empty() ? "" : ",", gpu.uuid());
  }
  return uuids;
}

v1::Exit StoppedEarly() { return MakeExit(v1::EXIT_REASON_STOPPED, "stopped before it started"); }

v1::Exit OutOfMemory(int64_t limit, v1::Exit exit) {
  if (exit.code() == 0 || exit.reason() == v1::EXIT_REASON_STOPPED) return exit;
  exit.set_reason(v1::EXIT_REASON_OUT_OF_MEMORY);
  exit.set_message(limit > 0 ? "out of memory: its limit is " + FormatBytes(limit)
                             : "out of memory: the node had none left");
  return exit;
}

}  // namespace drover::agent
