#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "agent/pods/pod_run.h"
#include "agent/pods/probe.h"

namespace drover::agent {

// The probes and hooks of one pod's containers. What has been done is noted in the attempt's
// folder, so the next agent repeats only a hook that was cut short, and says so in the task's log.
//
// One thread makes all calls, except that any may call Ended.
class PodLifecycle {
 public:
  PodLifecycle(const Task& task, ContainerDriver& driver);
  ~PodLifecycle();

  // Takes charge of a work container or a sidecar that has been started. Blocks during its
  // postStart hook and, for a sidecar, until its startup probe has passed. Returns false if the
  // container has not got that far.
  bool Begin(const TaskContainer& container);
  // Reports the task as ready once its probes have passed. Call it when all containers have begun.
  void WatchReadiness();
  // Returns what the container's exit means. One that follows a preStop hook is a stop, even if the
  // hook has made the program leave by itself.
  v1::Exit Ended(const TaskContainer& container, v1::Exit exit);

  // Runs the preStop hooks, and sends each container SIGTERM after its own.
  void StopContainers();

  // Whether a probe or a hook has failed the pod. Its containers are then being stopped.
  bool failed() const;
  // The task's exit in that case, once its containers have ended.
  std::optional<v1::Exit> Failure() const;

 private:
  struct Progress {
    std::atomic<bool> started_up = false;
    std::atomic<bool> ended = false;
  };
  struct Fault {
    int container = 0;
    int grace_seconds = 0;
    std::string message;
  };

  bool HasEnded(const TaskContainer& container) const;
  // Whether there is no more point in probing the container.
  bool IsOver(const TaskContainer& container) const;

  std::string ReadNote(const char* name, int container) const;
  void WriteNote(const char* name, int container, const std::string& text) const;

  absl::Status RunHookOnce(const TaskContainer& container, const char* name, const v1::Probe& hook,
                           Canceled canceled);
  void StopAfterHook(const TaskContainer& container);

  // Runs the probe every period, from `first`, and gives `settles` each result until it returns
  // true. Returns false if the container is over before that.
  bool Repeat(const TaskContainer& container, const v1::Probe& probe, absl::Time first,
              absl::FunctionRef<bool(const absl::Status&)> settles);
  void WatchHealth(const TaskContainer& container);
  bool AwaitStartup(const TaskContainer& container) const;
  bool AwaitReadiness(const TaskContainer& container);

  void Fail(const TaskContainer& container, const v1::Probe& cause, const std::string& message);
  // The caller must hold `mutex_`.
  void StopForFault(Fault fault);

  const Task& task_;
  ContainerDriver& driver_;
  // By container index.
  std::vector<Progress> progress_;
  std::atomic<bool> halting_ = false;
  std::atomic<bool> finished_ = false;
  mutable std::mutex mutex_;
  std::optional<Fault> fault_;
  // The threads come last, so that they are joined before the rest is destroyed.
  std::jthread killer_;
  std::vector<std::jthread> watchers_;
};

}  // namespace drover::agent
