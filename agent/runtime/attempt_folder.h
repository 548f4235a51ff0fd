#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>

#include "common/file.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// All that a node knows about one attempt. It is on disk, so a new agent picks up where the last
// one stopped. Thread-safe.
//
// A task may own some of these files, and may put anything in their place. So they are opened
// once, without following links, and used through their descriptors from then on.
class AttemptFolder {
 public:
  static constexpr char kReportFile[] = "report";
  static constexpr char kWorkFolder[] = "work";

  // How much of the two files the master has, and how much of the report file has been checked.
  struct Progress {
    int64_t log = 0;
    int64_t report = 0;
    int64_t warned = 0;
  };

  static absl::StatusOr<std::unique_ptr<AttemptFolder>> Create(const fs::path& path,
                                                               const v1::Start& start,
                                                               const std::string& boot_id);
  // NOT_FOUND if the folder is the remains of an attempt that was never recorded, or is forgotten.
  static absl::StatusOr<std::unique_ptr<AttemptFolder>> Load(const fs::path& path);

  const fs::path& path() const { return path_; }
  const v1::Start& start() const { return start_; }
  // The boot during which the attempt arrived.
  const std::string& boot_id() const { return boot_id_; }
  const Fd& fd() const { return folder_; }
  const Fd& log() const { return log_; }
  const Fd& report() const { return report_; }

  // Lets a task that runs as another user write its report and, with `all`, run the supervisor.
  absl::Status GiveTo(Owner owner, bool all) const;

  // Adds a line of Drover's own to the task's log.
  void Note(absl::string_view text) const;
  // Sends the supervisor one of its orders. It waits in the pipe if there is no supervisor yet.
  void Order(char order) const;

  // The supervisor's process identifier, if it ever began.
  std::optional<pid_t> Supervisor() const;
  // What the supervisor recorded at the end, if it got that far.
  std::optional<v1::Exit> SupervisorsExit() const;
  // The status file, opened anew so that it can be locked.
  absl::StatusOr<Fd> ReopenStatus() const;

  std::optional<v1::Exit> ReadExit() const;
  absl::Status WriteExit(const v1::Exit& exit) const;
  Progress ReadProgress() const;
  absl::Status WriteProgress(const Progress& progress, bool sync) const;

  // From now on the folder is only rubbish, however far its removal gets.
  void Forget() const;

 private:
  AttemptFolder() = default;
  absl::Status OpenFiles();
  absl::StatusOr<std::string> Read(const char* name) const;

  fs::path path_;
  v1::Start start_;
  std::string boot_id_;
  Fd folder_;
  Fd log_;
  Fd report_;
  Fd status_;
  Fd control_;
};

v1::Exit MakeExit(v1::ExitReason reason, absl::string_view message, int code = 125);
v1::Exit ExitBySignal(int signal);

// The path through which an open file can be opened again, whatever happened to its name.
std::string PathOfFd(const Fd& fd);

}  // namespace drover::agent
