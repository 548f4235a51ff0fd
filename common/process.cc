#include "common/process.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/file.h"
#include "common/limits.h"
#include "common/status.h"
#include "common/text.h"
#include "common/time.h"

namespace drover {
namespace {

std::vector<char*> PointersTo(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

absl::StatusOr<pid_t> StartProcess(const Spawn& spawn) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup release = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  const int highest =
      spawn.descriptors.empty() ? 2 : std::max(2, spawn.descriptors.rbegin()->first);
  for (int number = 0; number <= highest; ++number) {
    if (const auto given = spawn.descriptors.find(number); given != spawn.descriptors.end()) {
      posix_spawn_file_actions_adddup2(&actions, given->second, number);
    } else {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, highest + 1);
  if (!spawn.folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, spawn.folder.c_str());
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> environment;
  environment.reserve(spawn.environment.size());
  for (const auto& [name, value] : spawn.environment)
    environment.push_back(absl::StrCat(name, "=", value));
  pid_t pid = 0;
  const int error = posix_spawn(&pid, spawn.arguments.at(0).c_str(), &actions, &attributes,
                                PointersTo(spawn.arguments).data(), PointersTo(environment).data());
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start " + spawn.arguments[0]);
  return pid;
}

absl::StatusOr<std::string> RunToEnd(const std::string& what, Spawn spawn, const std::string& input,
                                     absl::Duration timeout) {
  // Its streams are files, so that whatever it leaves running holds nothing up.
  const auto scratch = [] { return Fd(memfd_create("stream", MFD_CLOEXEC)); };
  const std::array<Fd, 3> streams = {scratch(), scratch(), scratch()};
  RETURN_IF_ERROR(WriteAll(streams[0].get(), input));
  lseek(streams[0].get(), 0, SEEK_SET);
  spawn.descriptors = {{0, streams[0].get()}, {1, streams[1].get()}, {2, streams[2].get()}};
  ASSIGN_OR_RETURN(const pid_t pid, StartProcess(spawn));
  const absl::Time deadline = SteadyNow() + timeout;
  int status = 0;
  for (; waitpid(pid, &status, WNOHANG) == 0; absl::SleepFor(absl::Milliseconds(20))) {
    if (SteadyNow() < deadline) continue;
    kill(-pid, SIGKILL);
    waitpid(pid, &status, 0);
    return absl::UnavailableError(what + " ran out of time");
  }
  if (status == 0) return ReadAt(streams[1], 0, 16 * limits::kMiB);
  ASSIGN_OR_RETURN(
      const std::string complaint,
      ReadAt(streams[2], std::max<off_t>(lseek(streams[2].get(), 0, SEEK_END) - 300, 0), 300));
  return absl::FailedPreconditionError(
      absl::StrCat(what, " failed: ", ToText(absl::StripAsciiWhitespace(complaint))));
}

std::string Variable(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace drover
