#include "agent/environments/environment_cache.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/environments/setup_key.h"
#include "agent/runtime/docker_pull.h"
#include "agent/runtime/docker_request.h"
#include "common/base/status.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using nlohmann::json;

constexpr char kCacheFolder[] = "environments";
constexpr char kReadyFile[] = "ready";

// Has "bytes", "image" and "used_files". It is no object if the setup has not succeeded.
json ReadReady(const fs::path& folder) {
  return json::parse(ReadFile(folder / kReadyFile).value_or(""), nullptr, false);
}

std::vector<fs::path> ChildrenOf(const fs::path& folder) {
  std::error_code error;
  return {fs::directory_iterator(folder, error), fs::directory_iterator()};
}

absl::Status Hold(const Task& task, const fs::path& folder) {
  return ReplaceFile(task.folder.path() / supervisor::kEnvironment, folder.filename().native(),
                     /*sync=*/false);
}

}  // namespace

absl::Status EnvironmentCache::Provide(const Task& task, Runtime& runtime, const Fd& work,
                                       const SetupTask::UnpackContext& unpack) {
  std::string image_id;
  if (!task.start().container().image().empty()) {
    const absl::StatusOr<Image> image = EnsureImage(docker_, {task});
    if (!image.ok())
      return absl::IsUnavailable(image.status()) ? absl::AbortedError(image.status().message())
                                                 : image.status();
    image_id = image->id;
  }
  const std::string key = SetupKey(task.start(), image_id, work);
  ASSIGN_OR_RETURN(std::optional<fs::path> folder, FindOrClaim(task, key, work));
  if (!folder) {
    const absl::Cleanup release = [&] {
      const std::lock_guard lock(mutex_);
      building_.erase(key);
    };
    folder = state_dir_ / kCacheFolder / absl::StrCat(key, "-", task.start().attempt_id());
    RETURN_IF_ERROR(Hold(task, *folder));
    const absl::Status built = Build(task, runtime, *folder, work, unpack);
    if (!built.ok()) RemoveTree(*folder).IgnoreError();
    Evict();
    RETURN_IF_ERROR(built);
  }
  FolderWriter writer(work,
                      {.owner = task.OtherUser(), .changes_types = true, .keeps_times = true});
  return SetupTask::WalkWrittenFiles(*folder, writer);
}

absl::Status EnvironmentCache::Load(const Task& task) const {
  ASSIGN_OR_RETURN(const std::string name, task.folder.Read(supervisor::kEnvironment));
  const fs::path folder = state_dir_ / kCacheFolder / name;
  const json ready = ReadReady(folder);
  if (!ready.is_object()) return absl::AbortedError("the result of its setup has been removed");
  *task.environment = {SetupTask::EnvironmentIn(folder), ready.value("image", "")};
  return absl::OkStatus();
}

absl::StatusOr<std::optional<fs::path>> EnvironmentCache::FindOrClaim(const Task& task,
                                                                      const std::string& key,
                                                                      const Fd& work) {
  std::unique_lock lock(mutex_);
  // A setup outlives its agent. The task that began it goes on with it, and others wait for that.
  const auto is_another_building = [&] {
    bool found = building_.contains(key);
    for (const fs::path& folder : ChildrenOf(state_dir_ / kCacheFolder)) {
      const std::string name = folder.filename();
      if (!name.starts_with(key) || ReadReady(folder).is_object()) continue;
      const fs::path builder = state_dir_ / "attempts" / name.substr(key.size() + 1);
      if (ReadFile(builder / supervisor::kEnvironment).value_or("") != name) continue;
      if (builder == task.folder.path()) return false;
      found = true;
    }
    return found;
  };
  if (is_another_building()) task.events.waiting("the same setup of another task");
  while (is_another_building()) {
    lock.unlock();
    if (task.stopping) return absl::CancelledError();
    absl::SleepFor(absl::Milliseconds(50));
    lock.lock();
  }
  for (const fs::path& folder : ChildrenOf(state_dir_ / kCacheFolder)) {
    const json ready = folder.filename().native().starts_with(key) ? ReadReady(folder) : json();
    if (!ready.is_object() || ready["used_files"] != SetupTask::DigestOfUsedFiles(folder, work))
      continue;
    // Someone may have pruned Docker's images.
    if (const std::string image = ready.value("image", "");
        !image.empty() &&
        absl::IsNotFound(docker_.Call({"GET", "/images/" + image + "/json"}).status()))
      continue;
    utimensat(AT_FDCWD, (folder / kReadyFile).c_str(), nullptr, 0);
    RETURN_IF_ERROR(Hold(task, folder));
    return folder;
  }
  building_.insert(key);
  return std::nullopt;
}

absl::Status EnvironmentCache::Build(const Task& task, Runtime& runtime, const fs::path& folder,
                                     const Fd& work, const SetupTask::UnpackContext& unpack) {
  task.events.waiting("its setup, whose output is in its log");
  task.folder.LogToTask("running its setup, whose result this node will keep");
  ASSIGN_OR_RETURN(const std::unique_ptr<SetupTask> setup, SetupTask::Open(task, folder, unpack));
  const absl::Cleanup clean_up = [&] {
    runtime.CleanUp(setup->task());
    setup->task().folder.Forget();
  };
  RETURN_IF_ERROR(setup->Run(runtime));
  ASSIGN_OR_RETURN(const Fd top, Open(folder, O_RDONLY | O_DIRECTORY));
  int64_t bytes = MeasureFolder(top).value_or(FolderSize()).bytes;
  std::string image;
  // A command may install anywhere in its container, as apt-get does.
  if (!task.start().container().image().empty() && !task.start().setup().command().empty()) {
    const std::string& container = setup->task().name;
    ASSIGN_OR_RETURN(const json inspected,
                     docker_.Call({.method = "GET",
                                   .path = "/containers/" + container + "/json?size=true",
                                   .timeout = absl::Hours(1)}));
    bytes += inspected.value("SizeRw", int64_t{0});
    image = "drover-environment:" + task.name;
    RETURN_IF_ERROR(docker_
                        .Call({.method = "POST",
                               .path = absl::StrCat("/commit?container=", container,
                                                    "&repo=drover-environment&tag=", task.name),
                               .body = json::object(),
                               .timeout = absl::Hours(1)})
                        .status());
  }
  // After a power failure, no result may count whose files were lost.
  syncfs(top.get());
  return ReplaceFile(folder / kReadyFile,
                     json{{"bytes", bytes},
                          {"image", image},
                          {"used_files", SetupTask::DigestOfUsedFiles(folder, work)}}
                         .dump());
}

void EnvironmentCache::Evict() {
  std::vector<std::pair<fs::path, std::string>> evicted;
  {
    const std::lock_guard lock(mutex_);
    std::set<std::string> held;
    for (const fs::path& attempt : ChildrenOf(state_dir_ / "attempts"))
      held.insert(ReadFile(attempt / supervisor::kEnvironment).value_or(""));
    std::vector<fs::path> folders = ChildrenOf(state_dir_ / kCacheFolder);
    std::error_code error;
    std::ranges::sort(folders, std::greater(), [&](const fs::path& folder) {
      return fs::last_write_time(folder / kReadyFile, error);
    });
    int64_t bytes = 0;
    for (const fs::path& folder : folders) {
      const json ready = ReadReady(folder);
      if (ready.is_object()) bytes += ready.value("bytes", int64_t{0});
      if (held.contains(folder.filename()) || (ready.is_object() && bytes <= max_bytes_)) continue;
      fs::remove(folder / kReadyFile, error);
      evicted.emplace_back(folder, ready.is_object() ? ready.value("image", "") : "");
    }
  }
  for (const auto& [folder, image] : evicted) {
    if (!image.empty()) docker_.Call({"DELETE", "/images/" + image}).IgnoreError();
    RemoveTree(folder).IgnoreError();
  }
}

}  // namespace drover::agent
