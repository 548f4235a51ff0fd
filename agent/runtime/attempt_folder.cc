#include "agent/runtime/attempt_folder.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <re2/re2.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <map>
#include <utility>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/pod.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using supervisor::kStartFile;

constexpr char kExitFile[] = "exit";
constexpr char kImageFile[] = "image";
constexpr char kRemainsFile[] = "remains";
constexpr char kPodEnvironmentFile[] = "surroundings";
constexpr char kProgressFile[] = "progress";

int64_t SizeOf(const Fd& file) { return lseek(file.get(), 0, SEEK_END); }

// Opens one of the folder's own files. A file with a second hard link is refused, since it could be
// somebody else's.
absl::StatusOr<Fd> OpenUnsharedFile(const Fd& folder, const char* name, int flags,
                                    mode_t type = S_IFREG) {
  ASSIGN_OR_RETURN(Fd file, OpenAt(folder, name, flags | O_NOFOLLOW | O_NONBLOCK));
  struct stat info {};
  if (fstat(file.get(), &info) != 0 || (info.st_mode & S_IFMT) != type || info.st_nlink != 1) {
    return absl::FailedPreconditionError(absl::StrCat("the file ", name, " was replaced"));
  }
  return file;
}

// Puts a fresh file in the place of one that is missing or was replaced.
absl::StatusOr<Fd> OpenOrRecreate(const Fd& folder, const char* name, mode_t type = S_IFREG) {
  const int flags = type == S_IFREG ? O_RDWR | O_APPEND : O_RDWR;
  if (mknodat(folder.get(), name, type | 0600, 0) != 0) {
    if (errno != EEXIST) return ErrnoError("cannot create the file ", name);
    if (absl::StatusOr<Fd> file = OpenUnsharedFile(folder, name, flags, type);
        !absl::IsFailedPrecondition(file.status())) {
      return file;
    }
    RETURN_IF_ERROR(RemoveTree(folder, name));
    mknodat(folder.get(), name, type | 0600, 0);
  }
  return OpenUnsharedFile(folder, name, flags, type);
}

}  // namespace

absl::StatusOr<std::unique_ptr<AttemptFolder>> AttemptFolder::Create(const fs::path& path,
                                                                     const v1::Start& start,
                                                                     const std::string& boot_id) {
  if (mkdir(path.c_str(), 0711) != 0) return ErrnoError("cannot create ", path.native());
  std::unique_ptr<AttemptFolder> folder(new AttemptFolder);
  folder->path_ = path;
  folder->start_ = start;
  folder->boot_id_ = boot_id;
  ASSIGN_OR_RETURN(folder->folder_, Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  RETURN_IF_ERROR(folder->OpenFiles());
  // Created now, because a folder can be mounted into a container only at its start.
  if (!start.container().image().empty())
    mkdirat(folder->folder_.get(), supervisor::kTunnelFolder, 0700);
  RETURN_IF_ERROR(ReplaceFile(path / kStartFile,
                              absl::StrCat(boot_id, "\n", start.SerializeAsString()),
                              /*sync=*/false));
  return folder;
}

absl::StatusOr<std::unique_ptr<AttemptFolder>> AttemptFolder::Load(const fs::path& path) {
  std::unique_ptr<AttemptFolder> folder(new AttemptFolder);
  folder->path_ = path;
  ASSIGN_OR_RETURN(folder->folder_, Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  ASSIGN_OR_RETURN(const std::string stored, folder->Read(kStartFile));
  const std::pair<std::string, std::string> fields =
      absl::StrSplit(stored, absl::MaxSplits('\n', 1));
  folder->boot_id_ = fields.first;
  if (!folder->start_.ParseFromString(fields.second) || folder->start_.attempt_id() == 0) {
    return absl::NotFoundError("a power failure cut its record short");
  }
  RETURN_IF_ERROR(folder->OpenFiles());
  return folder;
}

absl::Status AttemptFolder::OpenFiles() {
  ASSIGN_OR_RETURN(log_, OpenOrRecreate(folder_, supervisor::kLogFile));
  ASSIGN_OR_RETURN(report_, OpenOrRecreate(folder_, supervisor::kReportFile));
  for (int container_index = 0; container_index < container_count(); ++container_index) {
    ASSIGN_OR_RETURN(
        statuses_.emplace_back(),
        OpenOrRecreate(folder_,
                       supervisor::FileOf(supervisor::kStatusFile, container_index).c_str()));
    ASSIGN_OR_RETURN(
        controls_.emplace_back(),
        OpenOrRecreate(folder_,
                       supervisor::FileOf(supervisor::kControlFile, container_index).c_str(),
                       S_IFIFO));
  }
  return absl::OkStatus();
}

absl::Status AttemptFolder::ShareWithContainers() const {
  if (fchmod(folder_.get(), 0700) != 0) return ErrnoError("cannot protect ", path_.native());
  fchmodat(folder_.get(), supervisor::kTunnelFolder, 0755, 0);
  for (int container_index = 0; container_index < container_count(); ++container_index) {
    for (const Fd* file :
         {&report_, &log_, &statuses_[container_index], &controls_[container_index]})
      fchmod(file->get(), 0666);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> AttemptFolder::Read(const char* name) const {
  ASSIGN_OR_RETURN(const Fd file, OpenUnsharedFile(folder_, name, O_RDONLY));
  return ReadAt(file, 0, std::min<int64_t>(SizeOf(file), limits::kMessageBytes));
}

absl::Status AttemptFolder::ChangeOwner(Owner owner, bool include_supervisor_files) const {
  for (const Fd* file : {&report_, &log_, &statuses_.front(), &controls_.front()}) {
    if ((include_supervisor_files || file == &report_) &&
        fchown(file->get(), owner.uid, owner.gid) != 0) {
      return ErrnoError("cannot run a task as another user, which needs a root agent");
    }
  }
  if (include_supervisor_files &&
      fchownat(folder_.get(), supervisor::kTunnelFolder, owner.uid, -1, AT_SYMLINK_NOFOLLOW) != 0)
    return ErrnoError("cannot prepare ", path_.native());
  return absl::OkStatus();
}

void AttemptFolder::LogToTask(absl::string_view text) const {
  const std::lock_guard lock(log_mutex_);
  const int64_t size = SizeOf(log_);
  const bool mid_line = size > 0 && ReadAt(log_, size - 1, 1).value_or("") != "\n";
  const std::string line = absl::StrCat(mid_line ? "\n" : "", "[drover] ", text, "\n");
  if (WriteAll(log_.get(), line).ok()) own_log_bytes_ += std::ssize(line);
}

int64_t AttemptFolder::TaskOutputBytes() const {
  const std::lock_guard lock(log_mutex_);
  return SizeOf(log_) - own_log_bytes_ + SizeOf(report_);
}

void AttemptFolder::ReportShard(const std::string& name) const {
  const nlohmann::json line = {{"step", 0}, {"shard", name}};
  // The task's own last line may lack its newline.
  WriteAll(report_.get(), absl::StrCat("\n", line.dump(), "\n")).IgnoreError();
}

void AttemptFolder::SendControl(char control_byte) const {
  for (int index = 0; index < container_count(); ++index) SendControl(control_byte, index);
}

void AttemptFolder::SendControl(char control_byte, int container_index) const {
  WriteAll(controls_[container_index].get(), {&control_byte, 1}).IgnoreError();
}

void AttemptFolder::Terminate() const {
  int index = 0;
  for (const v1::Container* container : ContainersOf(start_)) {
    if (!container->has_pre_stop() || !SupervisorPid(index))
      SendControl(supervisor::kTerminate, index);
    ++index;
  }
}

absl::Status AttemptFolder::Launch(int container_index, const std::string& words) const {
  ASSIGN_OR_RETURN(
      const Fd file,
      OpenUnsharedFile(folder_,
                       supervisor::FileOf(supervisor::kLaunchFile, container_index).c_str(),
                       O_WRONLY | O_TRUNC));
  RETURN_IF_ERROR(WriteAll(file.get(), words));
  return WriteAll(controls_[container_index].get(), {&supervisor::kLaunch, 1});
}

absl::StatusOr<Fd> AttemptFolder::ConnectToSupervisor(int container_index) const {
  const std::lock_guard lock(connect_mutex_);
  if (!SupervisorPid(container_index) || SupervisorExit(container_index))
    return Invalid("it is not running");
  mkdirat(folder_.get(), supervisor::kTunnelFolder, 0700);
  ASSIGN_OR_RETURN(const Fd socket_folder, OpenFolderBeneath(folder_, supervisor::kTunnelFolder));
  sockaddr_un address = {.sun_family = AF_UNIX};
  (PathOfFd(socket_folder) + "/" + supervisor::kTunnelSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  // The folder's permissions decide who may connect.
  unlink(address.sun_path);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      !ChangeMode(socket_folder, supervisor::kTunnelSocket, 0666).ok() ||
      listen(listener.get(), 1) != 0)
    return ErrnoError("cannot make a socket");
  RETURN_IF_ERROR(WriteAll(controls_[container_index].get(), {&supervisor::kOpenTunnel, 1}));
  if (pollfd incoming = {listener.get(), POLLIN, 0}; poll(&incoming, 1, 5000) != 1)
    return Invalid("its supervisor does not answer");
  return Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

std::optional<pid_t> AttemptFolder::SupervisorPid(int container_index) const {
  const std::string status = ReadAt(statuses_[container_index], 0, 16).value_or("");
  if (status.empty()) return std::nullopt;
  pid_t pid = 0;
  return absl::SimpleAtoi(status.substr(0, status.find('\n')), &pid) ? pid : 0;
}

std::optional<v1::Exit> AttemptFolder::SupervisorExit(int container_index) const {
  static const RE2 kStatus(R"(\d+\n(\S+) (\d{1,3}) ([01]) (.*)\n)", RE2::Latin1);
  std::string kind;
  int number = 0;
  int stopped = 0;
  std::string message;
  if (!RE2::FullMatch(ReadAt(statuses_[container_index], 0, 4096).value_or(""), kStatus, &kind,
                      &number, &stopped, &message)) {
    return std::nullopt;
  }
  v1::Exit exit = MakeExit(v1::EXIT_REASON_START_FAILED, message, number);
  if (kind == supervisor::kSignaled) exit = ExitBySignal(number);
  if (kind == supervisor::kNotFound) {
    exit = MakeExit(v1::EXIT_REASON_COMMAND_NOT_FOUND, "command not found: " + message, number);
  }
  if (kind == supervisor::kExited) {
    exit =
        MakeExit(v1::EXIT_REASON_EXITED,
                 absl::StrCat("exited with code ", number,
                              number == 127 ? ", which from a shell means command not found" : ""),
                 number);
  }
  if ((kind == supervisor::kExited || kind == supervisor::kSignaled) && !message.empty())
    exit.set_message(exit.message() + "; " + ToText(message));
  if (stopped == 1) {
    exit.set_reason(v1::EXIT_REASON_STOPPED);
    exit.set_message(exit.message().empty() ? "stopped before it started"
                                            : "stopped; " + exit.message());
  }
  return exit;
}

absl::StatusOr<Fd> AttemptFolder::ReopenStatus(int container_index) const {
  return Open(PathOfFd(statuses_[container_index]), O_RDONLY);
}

std::string AttemptFolder::ReadImageDigest() const { return ToText(Read(kImageFile).value_or("")); }

absl::Status AttemptFolder::WriteImageDigest(const std::string& digest) const {
  return ReplaceFile(path_ / kImageFile, digest, /*sync=*/false);
}

std::optional<v1::Exit> AttemptFolder::ReadExit() const {
  v1::Exit exit;
  if (!exit.ParseFromString(Read(kExitFile).value_or("")) ||
      exit.reason() == v1::EXIT_REASON_UNSPECIFIED) {
    return std::nullopt;
  }
  return exit;
}

absl::Status AttemptFolder::WriteExit(const v1::Exit& exit) const {
  return ReplaceFile(path_ / kExitFile, exit.SerializeAsString(), /*sync=*/false);
}

std::optional<v1::Remains> AttemptFolder::ReadRemains() const {
  v1::Remains remains;
  if (!remains.ParseFromString(Read(kRemainsFile).value_or("")) || !remains.has_files())
    return std::nullopt;
  return remains;
}

absl::Status AttemptFolder::WriteRemains(const v1::Remains& remains) const {
  return ReplaceFile(path_ / kRemainsFile, remains.SerializeAsString());
}

absl::Time AttemptFolder::StatusTime() const {
  absl::Time latest = absl::InfinitePast();
  for (const Fd& status : statuses_) {
    if (struct stat info{}; fstat(status.get(), &info) == 0)
      latest = std::max(latest, absl::TimeFromTimespec(info.st_mtim));
  }
  return latest;
}

absl::Time AttemptFolder::ArrivalTime() const {
  struct stat info {};
  return fstatat(folder_.get(), kStartFile, &info, AT_SYMLINK_NOFOLLOW) == 0
             ? absl::TimeFromTimespec(info.st_mtim)
             : absl::Now();
}

v1::Surroundings AttemptFolder::ReadPodEnvironment() const {
  v1::Surroundings latest;
  return latest.ParseFromString(Read(kPodEnvironmentFile).value_or("")) && latest.attempt_id() != 0
             ? latest
             : start_.surroundings();
}

absl::Status AttemptFolder::WritePodEnvironment(const v1::Surroundings& pod_environment) const {
  return ReplaceFile(path_ / kPodEnvironmentFile, pod_environment.SerializeAsString(),
                     /*sync=*/false);
}

AttemptFolder::Progress AttemptFolder::ReadProgress() const {
  static const RE2 kNumbers(R"((\d+) (\d+) (\d+) *(\d*) *)");
  Progress progress;
  std::string collected;
  RE2::FullMatch(Read(kProgressFile).value_or(""), kNumbers, &progress.log, &progress.report,
                 &progress.warned, &collected);
  if (!absl::SimpleAtoi(collected, &progress.collected)) progress.collected = 0;
  return progress;
}

absl::Status AttemptFolder::WriteProgress(const Progress& progress, bool sync) const {
  // One short write in place: replacing a file by renaming makes ext4 flush it.
  std::string text = absl::StrCat(progress.log, " ", progress.report, " ", progress.warned, " ",
                                  progress.collected);
  text.resize(80, ' ');
  ASSIGN_OR_RETURN(const Fd file, OpenUnsharedFile(folder_, kProgressFile, O_WRONLY | O_CREAT));
  RETURN_IF_ERROR(WriteAll(file.get(), text));
  return sync && fdatasync(file.get()) != 0 ? ErrnoError("cannot sync") : absl::OkStatus();
}

void AttemptFolder::Forget() const { unlinkat(folder_.get(), kStartFile, 0); }

v1::Exit MakeExit(v1::ExitReason reason, absl::string_view message, int code) {
  v1::Exit exit;
  exit.set_reason(reason);
  exit.set_code(code);
  exit.set_message(ToText(message.substr(0, 2000)));
  return exit;
}

v1::Exit ExitBySignal(int signal) {
  static const std::map<int, const char*> kNames = {
      {SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},   {SIGTRAP, "TRAP"},
      {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},
      {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"}, {SIGTERM, "TERM"},
      {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}, {SIGSYS, "SYS"}};
  std::string message = absl::StrCat("killed by signal ", signal);
  if (kNames.contains(signal)) absl::StrAppend(&message, " (SIG", kNames.at(signal), ")");
  v1::Exit exit = MakeExit(v1::EXIT_REASON_SIGNALED, message, 128 + signal);
  exit.set_signal(signal);
  return exit;
}

}  // namespace drover::agent
