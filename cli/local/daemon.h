#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "common/os/process.h"

namespace drover::cli::local {

// A background process of a local cluster.
struct Daemon {
  // Returns the process identifier if the daemon is running. The one in `pid_file` may have been
  // reused, so this also checks the process's name and working folder.
  std::optional<pid_t> Find() const;
  // Whether this process has the daemon's name and working folder.
  bool MatchesProcess(pid_t pid) const;

  // Starts the daemon, with its output appended to `log_file`.
  absl::StatusOr<pid_t> Start(Spawn spawn) const;
  // Sends `signal`, and SIGKILL if that is not enough. Returns when the process has gone.
  void Stop(int signal) const;
  // An error that quotes the end of the log.
  absl::Status Failure(const std::string& what) const;

  // As in /proc/PID/comm.
  std::string program;
  fs::path folder;
  fs::path pid_file;
  fs::path log_file;
};

// Returns a Spawn for a program that is installed beside this one. It gets this process's
// environment, without the DROVER_* and PG* variables, which would override the cluster's settings.
Spawn SpawnOf(const std::string& program, const std::vector<std::string>& flags,
              const fs::path& folder);

// Runs a program to its end. Returns its standard output, or an error with its standard error.
absl::StatusOr<std::string> RunToEnd(Spawn spawn);

}  // namespace drover::cli::local
