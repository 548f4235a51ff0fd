#pragma once

#include <absl/status/statusor.h>
#include <absl/time/clock.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "common/os/supervisor_protocol.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// Everything that a node knows about one attempt. It is on disk, so a new agent picks up where the
// last one stopped. Thread-safe.
//
// Each container of a pod has its own supervisor, and all share one log. Container 0 is the task's
// main container, and the pod's other containers follow in their order.
//
// A task may own some of these files, and may put anything in their place. So they are opened once,
// without following links, and used through their descriptors from then on.
class AttemptFolder {
 public:
  // Byte offsets: how much of the log and of the report file the master has acknowledged, up to
  // where the report file's problems have been logged, and how much of the collected metrics is
  // acknowledged.
  struct Progress {
    int64_t log = 0;
    int64_t report = 0;
    int64_t warned = 0;
    int64_t collected = 0;
  };

  static absl::StatusOr<std::unique_ptr<AttemptFolder>> Create(const fs::path& path,
                                                               const v1::Start& start,
                                                               const std::string& boot_id);
  // Opens an existing folder. NOT_FOUND if its attempt was never fully recorded, or has been
  // forgotten.
  static absl::StatusOr<std::unique_ptr<AttemptFolder>> Load(const fs::path& path);

  const fs::path& path() const { return path_; }
  const v1::Start& start() const { return start_; }
  // The boot during which the attempt arrived.
  const std::string& boot_id() const { return boot_id_; }
  const Fd& fd() const { return folder_; }
  const Fd& log() const { return log_; }
  const Fd& report() const { return report_; }

  // Gives `owner` the report file and, with `include_supervisor_files`, the files that a supervisor
  // running as that user needs.
  absl::Status ChangeOwner(Owner owner, bool include_supervisor_files) const;

  // For a pod, whose images choose their users: only the agent may enter the folder, and any user
  // may write the files that are mounted from it.
  absl::Status ShareWithContainers() const;
  int container_count() const { return 1 + start_.pod().containers_size(); }

  // Adds a line of Drover's own to the task's log.
  void LogToTask(absl::string_view text) const;
  // Returns a count that changes whenever the task adds to its log or its report file.
  int64_t TaskOutputBytes() const;
  // Adds a line to the report file, for a shard of the checkpoint with this name.
  void ReportShard(const std::string& name) const;
  // Sends every supervisor a control byte, such as supervisor::kTerminate. For a supervisor that
  // has not started yet, the byte stays in the pipe.
  void SendControl(char control_byte) const;
  void SendControl(char control_byte, int container_index) const;
  // Sends supervisor::kTerminate, except to running containers with a preStop hook. PodLifecycle
  // sends theirs after the hook.
  void Terminate() const;
  // Gives a supervisor that was started with --await its command. `words` is the content of the
  // launch file.
  absl::Status Launch(int container_index, const std::string& words) const;

  // Asks a container's supervisor to connect back, and returns that connection. See
  // supervisor::kOpenTunnel.
  absl::StatusOr<Fd> ConnectToSupervisor(int container_index) const;

  // The supervisor's process identifier, or nullopt if it never started.
  std::optional<pid_t> SupervisorPid(int container_index = 0) const;
  // The exit that the supervisor recorded, or nullopt if it has recorded none.
  std::optional<v1::Exit> SupervisorExit(int container_index = 0) const;
  // The status file, opened anew so that it can be locked.
  absl::StatusOr<Fd> ReopenStatus(int container_index = 0) const;

  // As in Attempt.image_digest.
  std::string ReadImageDigest() const;
  absl::Status WriteImageDigest(const std::string& digest) const;

  std::optional<v1::Exit> ReadExit() const;
  absl::Status WriteExit(const v1::Exit& exit) const;
  // Remains are recorded only for an attempt that has left files.
  std::optional<v1::Remains> ReadRemains() const;
  absl::Status WriteRemains(const v1::Remains& remains) const;

  // When a status file was last written, by this node's clock: the supervisors' start or, once all
  // have ended, their end.
  absl::Time StatusTime() const;
  absl::Time ArrivalTime() const;

  // Returns the pod environment that were last written, or else those in the Start message.
  v1::Surroundings ReadPodEnvironment() const;
  absl::Status WritePodEnvironment(const v1::Surroundings& pod_environment) const;
  // Reads one of the folder's small files.
  absl::StatusOr<std::string> Read(const char* name) const;

  Progress ReadProgress() const;
  absl::Status WriteProgress(const Progress& progress, bool sync) const;

  // Removes the start file. From then on Load fails, even if the rest of the folder is only partly
  // removed.
  void Forget() const;

 private:
  AttemptFolder() = default;
  absl::Status OpenFiles();

  fs::path path_;
  v1::Start start_;
  std::string boot_id_;
  Fd folder_;
  Fd log_;
  Fd report_;
  // By container index.
  std::vector<Fd> statuses_;
  std::vector<Fd> controls_;
  mutable std::mutex connect_mutex_;
  mutable std::mutex log_mutex_;
  // How much of the log this agent has written.
  mutable int64_t own_log_bytes_ = 0;
};

v1::Exit MakeExit(v1::ExitReason reason, absl::string_view message, int code = 125);
v1::Exit ExitBySignal(int signal);

}  // namespace drover::agent
