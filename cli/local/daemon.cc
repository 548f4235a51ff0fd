#include "cli/local/daemon.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/base/status.h"
#include "common/base/time.h"

namespace drover::cli::local {
namespace {

// The last whole lines of a file.
std::string TailOf(const Fd& file) {
  constexpr int64_t kBytes = 1500;
  const int64_t start = std::max<int64_t>(lseek(file.get(), 0, SEEK_END) - kBytes, 0);
  const std::string tail = ReadAt(file, start, kBytes).value_or("");
  return std::string(
      absl::StripAsciiWhitespace(start == 0 ? tail : tail.substr(tail.find('\n') + 1)));
}

}  // namespace

std::optional<pid_t> Daemon::Find() const {
  const std::string text = ReadFile(pid_file).value_or("");
  pid_t pid = 0;
  if (absl::SimpleAtoi(text.substr(0, text.find('\n')), &pid) && MatchesProcess(pid)) return pid;
  return std::nullopt;
}

bool Daemon::MatchesProcess(pid_t pid) const {
  const fs::path process = absl::StrCat("/proc/", pid);
  std::error_code error;
  if (ReadFile(process / "comm").value_or("") != program + "\n") return false;
  if (fs::equivalent(process / "cwd", folder, error)) return true;
  // In a container, even root may not read another user's working folder. A zombie is then
  // recognized by its empty command line.
  return error == std::errc::permission_denied &&
         !ReadFile(process / "cmdline").value_or("").empty();
}

absl::StatusOr<pid_t> Daemon::Start(Spawn spawn) const {
  ASSIGN_OR_RETURN(const Fd log, Open(log_file, O_WRONLY | O_CREAT | O_APPEND));
  spawn.descriptors[STDOUT_FILENO] = spawn.descriptors[STDERR_FILENO] = log.get();
  return StartProcess(spawn);
}

void Daemon::Stop(int signal) const {
  const std::optional<pid_t> pid = Find();
  if (!pid) return;
  kill(*pid, signal);
  kill(*pid, SIGCONT);
  for (const absl::Time deadline = SteadyNow() + absl::Seconds(30); MatchesProcess(*pid);) {
    if (SteadyNow() > deadline) kill(*pid, SIGKILL);
    absl::SleepFor(absl::Milliseconds(5));
  }
  waitpid(*pid, nullptr, WNOHANG);
}

absl::Status Daemon::Failure(const std::string& what) const {
  const absl::StatusOr<Fd> log = Open(log_file, O_RDONLY);
  return absl::InternalError(absl::StrCat(program, " ", what, "; ", log_file.native(),
                                          " ends with:\n", log.ok() ? TailOf(*log) : ""));
}

Spawn SpawnOf(const std::string& program, const std::vector<std::string>& flags,
              const fs::path& folder) {
  Spawn spawn = {.arguments = {ProgramFolder() / program}, .folder = folder};
  spawn.arguments.insert(spawn.arguments.end(), flags.begin(), flags.end());
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (absl::StartsWith(*variable, "DROVER_") || absl::StartsWith(*variable, "PG")) continue;
    spawn.environment.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*variable, absl::MaxSplits('=', 1))));
  }
  return spawn;
}

absl::StatusOr<std::string> RunToEnd(Spawn spawn) {
  const Fd output(memfd_create("output", MFD_CLOEXEC));
  const Fd errors(memfd_create("errors", MFD_CLOEXEC));
  spawn.descriptors[STDOUT_FILENO] = output.get();
  spawn.descriptors[STDERR_FILENO] = errors.get();
  ASSIGN_OR_RETURN(const pid_t pid, StartProcess(spawn));
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0) return TailOf(output);
  return absl::InternalError(absl::StrCat(spawn.arguments[0], " failed:\n", TailOf(errors)));
}

}  // namespace drover::cli::local
