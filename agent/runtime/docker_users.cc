#include "agent/runtime/docker_users.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/os/archive.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using nlohmann::json;

// Reads /etc/`name` from a container. Returns an empty string if it is missing, and nullopt if it
// is too large or not a regular file.
absl::StatusOr<std::optional<std::string>> ReadEtcFile(const DockerClient& docker,
                                                       const std::string& container,
                                                       const char* name, const Fd& scratch) {
  std::string archive;
  const absl::Status fetched = docker
                                   .Call({.method = "GET",
                                          .path = container + "/archive?path=/etc/" + name,
                                          .bytes = &archive})
                                   .status();
  if (absl::IsNotFound(fetched)) return "";
  if (absl::IsOutOfRange(fetched)) return std::nullopt;
  RETURN_IF_ERROR(fetched);
  absl::string_view rest = archive;
  if (!Unpack([&] { return std::exchange(rest, {}); }, scratch, {limits::kMiB, 1}).ok())
    return std::nullopt;
  const absl::StatusOr<Fd> file = OpenAt(scratch, name, O_RDONLY | O_NOFOLLOW);
  const absl::StatusOr<std::string> text =
      file.ok() ? ReadAt(*file, 0, limits::kMiB) : file.status();
  return text.ok() ? std::optional(*text) : std::nullopt;
}

void Mount(json& request, const fs::path& from, const fs::path& to, bool read_only) {
  json& mounts = request["HostConfig"]["Mounts"];
  // The job's own mount at this path, or at its parent, takes precedence.
  if (std::none_of(mounts.begin(), mounts.end(), [&](const json& mount) {
        return mount["Target"] == to.native() || mount["Target"] == to.parent_path().native();
      }))
    mounts.push_back(BindMount(from, to, read_only));
}

void AddVariables(json& request, const std::string& name) {
  std::map<std::string, std::string> variables;
  for (const std::string assignment : std::exchange(request["Env"], json::array()))
    variables.insert(absl::StrSplit(assignment, absl::MaxSplits('=', 1)));
  AddUserVariables(name, ContainerHome(), variables);
  for (const auto& [variable, value] : variables)
    request["Env"].push_back(absl::StrCat(variable, "=", value));
}

}  // namespace

absl::StatusOr<std::optional<UserFiles>> DockerUsers::FilesOf(const TaskContainer& container,
                                                              const std::string& image_id) {
  if (const std::lock_guard lock(mutex_); by_image_.contains(image_id)) return by_image_[image_id];
  // An image's files can be read only from a container. This one is never started.
  const std::string name = container.Name() + ".image";
  const fs::path folder = container.task.folder.path() / name;
  const absl::Cleanup clean = [&] {
    docker_.Call({"DELETE", "/containers/" + name + "?force=true&v=true"}).IgnoreError();
    RemoveTree(folder).IgnoreError();
  };
  const json body = {{"Image", image_id}, {"Entrypoint", {"/"}}, {"NetworkDisabled", true}};
  if (absl::Status created =
          docker_.Call({"POST", "/containers/create?name=" + name, body}).status();
      !created.ok() && !absl::IsAlreadyExists(created))
    return created;
  RETURN_IF_ERROR(RemoveTree(folder));
  ASSIGN_OR_RETURN(const Fd scratch,
                   OpenFolderBeneath(container.task.folder.fd(), name, /*create=*/true));
  ASSIGN_OR_RETURN(const auto passwd,
                   ReadEtcFile(docker_, "/containers/" + name, "passwd", scratch));
  ASSIGN_OR_RETURN(const auto group, ReadEtcFile(docker_, "/containers/" + name, "group", scratch));
  const std::lock_guard lock(mutex_);
  constexpr size_t kMaxCachedImages = 64;
  if (by_image_.size() >= kMaxCachedImages) by_image_.clear();
  return by_image_[image_id] =
             passwd && group ? std::optional(UserFiles{*passwd, *group}) : std::nullopt;
}

absl::Status DockerUsers::AddAccount(const TaskContainer& container, const std::string& image_id,
                                     json& request) {
  const std::pair<std::string, std::string> user_and_group =
      absl::StrSplit(request["User"].get<std::string>(), ':');
  uid_t uid = 0;
  gid_t gid = 0;
  if (!absl::SimpleAtoi(user_and_group.first, &uid) || uid == 0) return absl::OkStatus();
  const bool has_gid = absl::SimpleAtoi(user_and_group.second, &gid);
  const Task& task = container.task;
  const v1::Container& spec = container.spec();
  const bool pod = task.start().has_pod();
  ASSIGN_OR_RETURN(const std::optional<UserFiles> found, FilesOf(container, image_id));
  const UserFiles image = found.value_or(UserFiles());
  const TaskUser user = DescribeUser(spec, uid, has_gid ? std::optional(gid) : std::nullopt,
                                     /*use_node_account=*/!pod || spec.user().uid() == uid, image);

  const fs::path& folder = task.folder.path();
  RETURN_IF_ERROR(WriteUserFiles(task, container.index, user.files));
  if (user.files.passwd != image.passwd)
    Mount(request, folder / supervisor::FileOf(supervisor::kUsersFile, container.index),
          "/etc/passwd", true);
  if (user.files.group != image.group)
    Mount(request, folder / supervisor::FileOf(supervisor::kGroupsFile, container.index),
          "/etc/group", true);
  RETURN_IF_ERROR(MakeHome(task, pod ? std::nullopt : std::optional(Owner{uid, gid})));
  Mount(request, folder / supervisor::kHomeFolder, ContainerHome(), false);
  AddVariables(request, user.name);

  for (const gid_t group : user.groups) {
    if (has_gid && group == gid) continue;
    // Docker would take the number for the name of the image's group, and so give any group.
    if (!found ||
        RE2::PartialMatch(image.group, absl::StrCat(R"((?m)^[^!-~]*)", group, "[^!-~]*(:|$)"))) {
      task.folder.LogToTask(
          absl::StrCat("warning: it is not in the group ", group,
                       ", since the image's /etc/group may give that number another meaning"));
      continue;
    }
    request["HostConfig"]["GroupAdd"].push_back(absl::StrCat(group));
    request["Image"] = image_id;  // The name could have moved on to another image by now.
  }
  return absl::OkStatus();
}

}  // namespace drover::agent
