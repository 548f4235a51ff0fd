#include "agent/environments/setup_task.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "common/base/limits.h"
#include "common/base/shell.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

constexpr char kTaskFolder[] = "task";
constexpr char kScriptFile[] = ".drover-setup";
// Whatever has changed after this file was made is the setup's doing.
constexpr char kBeginFile[] = "begin";

// The job's variables travel in the script, which removes itself. As the container's own, they and
// the secrets among them would stay in the image that is made from it.
std::string ScriptOf(const v1::Start& start, const fs::path& environment) {
  std::string script = absl::StrCat("set -e\nrm ", kScriptFile, "\n");
  for (const auto& [name, value] : start.container().environment()) {
    if (RE2::FullMatch(name, R"([A-Za-z_]\w*)") && !name.starts_with("DROVER_"))
      absl::StrAppend(&script, "export ", name, "=", QuoteForShell(value), "\n");
  }
  absl::StrAppend(&script, "export DROVER_ENVIRONMENT=", QuoteForShell(environment.native()),
                  "\nmkdir \"$DROVER_ENVIRONMENT/bin\"\n");
  if (!start.setup().requirements().empty()) {
    script +=
#include <absl/memory/memory.h>

#include "agent/environments/setup_key.h"
#include "requirements.inc"
        ;
  }
  return absl::StrCat(script, "export PATH=\"$DROVER_ENVIRONMENT/bin:$PATH\"\nexec sh -ec ",
                      QuoteForShell(start.setup().command()), "\n");
}

fs::path EnvironmentSeenBy(const v1::Start& start, const fs::path& folder) {
  return start.container().image().empty()
             ? SetupTask::EnvironmentIn(folder)
             : fs::path(supervisor::kContainerFolder) / supervisor::kEnvironment;
}

v1::Start StartOfSetup(const Task& parent, const fs::path& folder) {
  const v1::Start& job = parent.start();
  v1::Start start;
  start.set_attempt_id(job.attempt_id());
  start.set_job_id(job.job_id());
  *start.mutable_resources() = job.resources();
  v1::Container& container = *start.mutable_container() = job.container();
  container.clear_environment();
  container.clear_run_folder();
  container.clear_force_pull();
  container.clear_image_entrypoint();
  container.clear_command();
  for (const char* word : {"sh", kScriptFile}) container.add_command(word);
  container.clear_mounts();
  for (const v1::Mount& mount : job.container().mounts()) {
    if (!IsWithin(mount.host_path(), parent.folder.path().native()))
      *container.add_mounts() = mount;
  }
  if (container.image().empty()) return start;
  v1::Mount& mount = *container.add_mounts();
  mount.set_host_path(SetupTask::EnvironmentIn(folder));
  mount.set_container_path(EnvironmentSeenBy(job, folder));
  return start;
}

absl::Status WriteOwnFile(const Fd& folder, const char* name, const std::string& content,
                          std::optional<Owner> owner) {
  ASSIGN_OR_RETURN(const Fd file, OpenAt(folder, name, O_WRONLY | O_CREAT | O_EXCL));
  if (owner && fchown(file.get(), owner->uid, owner->gid) != 0)
    return ErrnoError("cannot create ", name);
  return WriteAll(file.get(), content);
}

std::vector<v1::Device> AllGpusOf(const Task& task) {
  std::vector<v1::Device> gpus = task.gpus;
  gpus.insert(gpus.end(), task.other_gpus.begin(), task.other_gpus.end());
  return gpus;
}

absl::Time ChangeTimeOf(const fs::path& path) {
  struct stat info {};
  return lstat(path.c_str(), &info) == 0 ? absl::TimeFromTimespec(info.st_ctim)
                                         : absl::InfiniteFuture();
}

}  // namespace

SetupTask::SetupTask(const Task& parent, std::unique_ptr<AttemptFolder> folder)
    : parent_(parent),
      folder_(std::move(folder)),
      task_{.folder = *folder_,
            .name = parent.name + ".setup",
            .other_gpus = AllGpusOf(parent),
            .supervisor = parent.supervisor,
            .log_limits = parent.log_limits,
            .stopping = parent.stopping,
            .events = {.waiting = parent.events.waiting, .started = [] {}},
            .pull_timeout = parent.pull_timeout} {}

absl::StatusOr<std::unique_ptr<SetupTask>> SetupTask::Open(const Task& parent,
                                                           const fs::path& folder,
                                                           const UnpackContext& unpack) {
  absl::StatusOr<std::unique_ptr<AttemptFolder>> own = AttemptFolder::Load(folder / kTaskFolder);
  if (own.ok() && (*own)->SupervisorPid())
    return absl::WrapUnique(new SetupTask(parent, *std::move(own)));

  RETURN_IF_ERROR(RemoveTree(folder));
  if (mkdir(folder.c_str(), 0711) != 0) return ErrnoError("cannot create ", folder.native());
  ASSIGN_OR_RETURN(std::unique_ptr<AttemptFolder> created,
                   AttemptFolder::Create(folder / kTaskFolder, StartOfSetup(parent, folder),
                                         parent.folder.boot_id()));
  const std::optional<Owner> owner = parent.OtherUser();
  ASSIGN_OR_RETURN(const Fd top, drover::Open(folder, O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(const Fd environment,
                   OpenFolderBeneath(top, EnvironmentIn(""), /*create=*/true, owner));
  ASSIGN_OR_RETURN(const Fd work, OpenFolderBeneath(created->fd(), supervisor::kWorkFolder,
                                                    /*create=*/true, owner));
  for (const Fd* private_folder : {&environment, &work}) fchmod(private_folder->get(), 0700);
  RETURN_IF_ERROR(unpack(work));
  const v1::Start& job = parent.start();
  RETURN_IF_ERROR(
      WriteOwnFile(work, ".drover-requirements.txt", job.setup().requirements(), owner));
  RETURN_IF_ERROR(
      WriteOwnFile(work, kScriptFile, ScriptOf(job, EnvironmentSeenBy(job, folder)), owner));
  // Files' times advance in ticks of up to 10 ms.
  absl::SleepFor(absl::Milliseconds(20));
  RETURN_IF_ERROR(WriteOwnFile(top, kBeginFile, "", std::nullopt));
  return absl::WrapUnique(new SetupTask(parent, std::move(created)));
}

absl::Status SetupTask::Run(Runtime& runtime) {
  int64_t copied = 0;
  const auto copy_log = [&] {
    for (std::string data;
         !(data = ReadAt(folder_->log(), copied, limits::kChunkBytes).value_or("")).empty();
         copied += std::ssize(data))
      WriteAll(parent_.folder.log().get(), data).IgnoreError();
  };
  std::jthread follower([&](const std::stop_token& stop) {
    while (SleepUnlessStopped(stop, absl::Milliseconds(100))) {
      copy_log();
      if (parent_.stopping) runtime.Kill(task_);
    }
  });
  const v1::Exit exit = runtime.Run(task_);
  follower = {};
  copy_log();
  if (exit.reason() == v1::EXIT_REASON_EXITED && exit.code() == 0) return absl::OkStatus();
  return {exit.reason() == v1::EXIT_REASON_LOST ? absl::StatusCode::kAborted
                                                : absl::StatusCode::kInvalidArgument,
          "its setup failed: " + exit.message()};
}

std::string SetupTask::DigestOfUsedFiles(const fs::path& folder, const Fd& context) {
  return DigestOfFiles(
      context, [&, begin = ChangeTimeOf(folder / kBeginFile)](const std::string& path) {
        struct stat info {};
        return lstat((folder / kTaskFolder / supervisor::kWorkFolder / path).c_str(), &info) == 0 &&
               std::max(absl::TimeFromTimespec(info.st_atim),
                        absl::TimeFromTimespec(info.st_ctim)) >= begin;
      });
}

absl::Status SetupTask::WalkWrittenFiles(const fs::path& folder, TreeSink& sink) {
  ASSIGN_OR_RETURN(const Fd work, drover::Open(folder / kTaskFolder / supervisor::kWorkFolder,
                                               O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  TreeFilter written(
      [&,
       begin = ChangeTimeOf(folder / kBeginFile)](const TreeEntry& entry) -> absl::StatusOr<bool> {
        return entry.changed >= begin ? sink.Add(entry) : entry.is_folder();
      },
      &sink);
  return WalkFolder(work, written);
}

}  // namespace drover::agent
