#include "agent/pods/volumes.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <map>
#include <set>
#include <string>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

fs::path FolderOf(const Task& task, const v1::Volume& volume) {
  return volume.has_host() ? fs::path(volume.host().path())
                           : task.folder.path() / supervisor::kVolumesFolder / volume.name();
}

void SetAccess(const Task& task, const fs::path& path, mode_t mode) {
  const v1::Pod& pod = task.start().pod();
  if (pod.has_fs_group() && chown(path.c_str(), -1, pod.fs_group()) == 0)
    mode |= fs::is_directory(path) ? S_ISGID : S_IRGRP;
  chmod(path.c_str(), mode);
}

absl::Status PrepareHostPath(const v1::Volume::Host& host) {
  static const std::map<std::string, mode_t> kTypes = {
      {"Directory", S_IFDIR},  {"DirectoryOrCreate", S_IFDIR}, {"Claim", S_IFDIR},
      {"File", S_IFREG},       {"FileOrCreate", S_IFREG},      {"Socket", S_IFSOCK},
      {"CharDevice", S_IFCHR}, {"BlockDevice", S_IFBLK}};
  const std::string& type = host.type();
  if (!Exists(host.path())) {
    if (type.empty() || type == "DirectoryOrCreate" || type == "Claim")
      RETURN_IF_ERROR(CreateFolders(host.path()));
    if (type == "Claim") chmod(host.path().c_str(), 0777);
    if (type == "FileOrCreate") mknod(host.path().c_str(), S_IFREG | 0644, 0);
  }
  struct stat info {};
  if (!kTypes.contains(type) ||
      (stat(host.path().c_str(), &info) == 0 && (info.st_mode & S_IFMT) == kTypes.at(type)))
    return absl::OkStatus();
  return Invalid("hostPath: ", host.path(), " is not a ", type, " on this node");
}

// Tasks may write in the volume, so a link on the way is refused.
absl::StatusOr<fs::path> PathWithin(const fs::path& volume, const fs::path& relative) {
  if (relative.empty()) return volume;
  ASSIGN_OR_RETURN(const Fd root, Open(volume, O_RDONLY | O_DIRECTORY));
  const auto refuse = [&] {
    return Invalid("subPath: ", Quote(relative.native()), " is not within its volume");
  };
  const absl::StatusOr<Fd> parent =
      OpenFolderBeneath(root, relative.parent_path(), /*create=*/true);
  if (!parent.ok() || relative.filename() == "..") return refuse();
  struct stat info {};
  fstat(root.get(), &info);
  if (mkdirat(parent->get(), relative.filename().c_str(), 0700) == 0)
    fchmodat(parent->get(), relative.filename().c_str(), info.st_mode & 07777, 0);
  if (fstatat(parent->get(), relative.filename().c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
      S_ISLNK(info.st_mode))
    return refuse();
  return volume / relative;
}

}  // namespace

absl::Status PrepareVolumes(const Task& task) {
  for (const v1::Volume& volume : task.start().pod().volumes()) {
    RETURN_IF_ERROR(volume.has_host() ? PrepareHostPath(volume.host())
                                      : CreateFolders(FolderOf(task, volume)));
    if (!volume.has_host())
      SetAccess(task, FolderOf(task, volume), volume.has_files() ? 0755 : 0777);
  }
  return absl::OkStatus();
}

absl::Status WriteVolumeFiles(const Task& task, const v1::Surroundings& pod_environment) {
  const fs::path staging = task.folder.path() / "file";
  for (const v1::Volume& volume : pod_environment.volumes()) {
    const fs::path folder = FolderOf(task, volume);
    std::set<fs::path> kept;
    for (const v1::File& file : volume.files().files()) {
      const fs::path path = *kept.insert((folder / file.path()).lexically_normal()).first;
      if (const absl::StatusOr<std::string> existing = ReadFile(path);
          existing.ok() && *existing == file.value().data())
        continue;
      RETURN_IF_ERROR(CreateFolders(path.parent_path()));
      RETURN_IF_ERROR(ReplaceFile(staging, file.value().data(), /*sync=*/false));
      SetAccess(task, staging, file.mode());
      if (rename(staging.c_str(), path.c_str()) != 0)
        return ErrnoError("cannot write ", path.native());
    }
    // Only files that are named after their keys can disappear, and those are at the top of the
    // volume.
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      if (!kept.contains(entry.path())) unlink(entry.path().c_str());
    }
  }
  return absl::OkStatus();
}

absl::Status WriteInPlace(const fs::path& path, const std::string& content) {
  if (const absl::StatusOr<std::string> existing = ReadFile(path);
      existing.ok() && *existing == content)
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY | O_CREAT));
  RETURN_IF_ERROR(WriteAll(file.get(), content));
  return ftruncate(file.get(), std::ssize(content)) == 0 && fchmod(file.get(), 0644) == 0
             ? absl::OkStatus()
             : ErrnoError("cannot write ", path.native());
}

std::string MemoryVolumeName(const Task& task, const v1::Volume& volume) {
  return task.name + "-" + volume.name();
}

absl::StatusOr<nlohmann::json> MountOf(const Task& task, const v1::VolumeMount& mount,
                                       const Environment& variables) {
  const auto& volumes = task.start().pod().volumes();
  const v1::Volume& volume = *std::find_if(
      volumes.begin(), volumes.end(),
      [&](const v1::Volume& candidate) { return candidate.name() == mount.volume(); });
  if (volume.scratch().in_memory()) {
    const int64_t bytes = volume.scratch().bytes();
    const nlohmann::json options = {
        {"type", "tmpfs"},
        {"device", "tmpfs"},
        {"o", bytes > 0 ? absl::StrCat("mode=1777,size=", bytes) : "mode=1777"}};
    return nlohmann::json{
        {"Type", "volume"},
        {"Source", MemoryVolumeName(task, volume)},
        {"Target", mount.path()},
        {"ReadOnly", mount.read_only()},
        {"VolumeOptions",
         {{"NoCopy", true}, {"DriverConfig", {{"Name", "local"}, {"Options", options}}}}}};
  }
  ASSIGN_OR_RETURN(
      const fs::path source,
      PathWithin(FolderOf(task, volume), Expand(mount.sub_path(), variables, PATH_MAX)));
  return BindMount(source, mount.path(), mount.read_only() || volume.has_files(),
                   mount.propagation());
}

}  // namespace drover::agent
