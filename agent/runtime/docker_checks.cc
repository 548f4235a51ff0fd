#include "agent/runtime/docker_checks.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "agent/storage/job_files.h"
#include "common/base/status.h"
#include "common/model/checkpoint_location.h"

namespace drover::agent {
namespace {

using Words = std::vector<std::string>;

// runc before 1.3 looks a number up among the names in the container's /etc/group.
void AddGroupChecks(const nlohmann::json& request, Words& options) {
  std::string gid;
  if (!RE2::FullMatch(request["User"].get<std::string>(), R"([1-9]\d*:(\d+))", &gid)) return;
  options.insert(options.end(), {"--allow-group", gid});
  for (const std::string group : request["HostConfig"].value("GroupAdd", nlohmann::json()))
    options.insert(options.end(), {"--allow-group", group});
}

// Where the storage squashes root, users create their own folders, and could replace one with a
// link.
absl::Status AddFolderCheck(const fs::path& storage, const fs::path& folder, const fs::path& inside,
                            Words& options, std::vector<Fd>& open_folders) {
  struct stat info {};
  const fs::path parent = storage / folder.parent_path();
  if (lstat(parent.c_str(), &info) != 0) return ErrnoError("cannot use ", parent.native());
  if (info.st_uid == geteuid() && (info.st_mode & S_IWOTH) == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Fd opened, Open(parent, O_PATH | O_DIRECTORY | O_NOFOLLOW));
  ASSIGN_OR_RETURN(open_folders.emplace_back(),
                   OpenAt(opened, folder.filename(), O_PATH | O_NOFOLLOW));
  if (fstat(open_folders.back().get(), &info) != 0)
    return ErrnoError("cannot use ", (storage / folder).native());
  options.insert(options.end(),
                 {"--expect", inside, absl::StrCat(info.st_dev), absl::StrCat(info.st_ino)});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Fd>> AddSupervisorChecks(const TaskContainer& container,
                                                    nlohmann::json& request) {
  const v1::Start& start = container.task.start();
  Words options;
  AddGroupChecks(request, options);
  std::vector<Fd> open_folders;
  absl::Status status;
  if (start.has_checkpoint_storage() && !start.checkpoint_storage().has_bucket())
    status.Update(AddFolderCheck(start.checkpoint_storage().host_path(), start.checkpoint_folder(),
                                 ContainerPaths().checkpoints, options, open_folders));
  if (HasOutputInPlace(start))
    status.Update(AddFolderCheck(start.checkpoint_storage().host_path(), OutputInStorage(start),
                                 ContainerPaths().output, options, open_folders));
  if (const v1::CheckpointLocation& resumed = start.resume_from();
      start.has_resume_from() && !resumed.has_bucket()) {
    const bool alone = IsMountedAlone(resumed);
    const fs::path inside = ContainerPaths().resume_parent;
    status.Update(AddFolderCheck(resumed.host_path(), alone ? resumed.name() : resumed.folder(),
                                 alone ? inside / resumed.name() : inside, options, open_folders));
  }
  if (!status.ok()) return Invalid("checkpoint_storage: ", status.message());
  nlohmann::json& words = request["Entrypoint"];
  for (const std::string& option : options) words.insert(words.end() - 1, option);
  return open_folders;
}

}  // namespace drover::agent
