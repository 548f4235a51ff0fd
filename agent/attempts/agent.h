#pragma once

#include <absl/container/btree_set.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "agent/attempts/file_watcher.h"
#include "agent/attempts/node.h"
#include "agent/attempts/node_monitor.h"
#include "agent/attempts/spool.h"
#include "agent/health/task_monitor.h"
#include "agent/link/link.h"
#include "common/base/blocking_queue.h"
#include "common/base/thread_pool.h"

namespace drover::agent {

// Carries out the master's commands, and sends each attempt's reports until they are acknowledged.
// The thread that calls Run owns all state here. Each attempt has its own thread for blocking work.
//
// Tasks do not depend on the agent, and all their state is on disk. So the agent stops by exiting
// the process, and this object is never destroyed while attempts run.
class Agent {
 public:
  Agent(Node& node, Link& link);

  // Takes over the attempts that an earlier agent left. With `to_stop`, each is told to terminate
  // first, so that none starts its command.
  absl::Status Recover(bool to_stop);
  // Joins the cluster and serves it forever. In a Kubernetes pod, exits once the master has
  // acknowledged the attempt's exit.
  [[noreturn]] void Run();
  bool has_attempts() const { return !attempts_.empty(); }
  // Used instead of Run: stops every task, and returns once all have ended. The exits are reported
  // when an agent next runs on this node.
  void StopTasks(absl::Duration grace);

 private:
  struct Attempt {
    // Null if the folder could not be created, in which case the attempt has failed.
    std::shared_ptr<AttemptFolder> folder;
    std::optional<MetricCollector> collector;
    std::optional<Spool> spool;
    std::optional<Task> task;
    std::optional<TaskMonitor> monitor;
    // When it is next sampled. That is never while a sample is being taken.
    absl::Time sample_time = absl::InfiniteFuture();
    // The latest sample, and what the master was last told in this session.
    std::optional<v1::Liveness> liveness;
    std::optional<v1::Liveness> reported_liveness;
    bool liveness_changed = false;
    bool inspected = false;
    bool released = false;
    bool release_reported = false;
    std::atomic<bool> stopping = false;
    absl::Time kill_time = absl::InfiniteFuture();
    // The master wants only the exit, and no logs or metrics.
    bool discarded = false;
    bool given_up = false;

    bool started = false;
    bool start_reported = false;
    bool ready = false;
    bool ready_reported = false;
    // These two flags are cleared when a report carries them. After a reconnect, the master sends
    // its Confirm again.
    bool confirmed = false;
    bool waiting_changed = false;
    std::string waiting_for;
    absl::Time confirm_time = absl::InfiniteFuture();
    // Both times are by the node's clock. `end_time` is known before `exit`, which waits for the
    // task's files to be saved, and is reported once in each session.
    absl::Time start_time;
    std::optional<absl::Time> end_time;
    bool end_reported = false;
    std::optional<v1::Exit> exit;
    v1::Remains remains;

    // The report that awaits its Ack.
    struct PendingReport {
      int64_t sequence;
      bool started;
      bool ready;
      // The report carries the exit.
      bool has_exit;
      // The spool has data that did not fit into the report.
      bool has_more;
      // The spool was read for this report, so its Ack acknowledges what was read.
      bool from_spool;
    };
    std::optional<PendingReport> pending_report;
    // Until this time, output is batched instead of being sent line by line.
    absl::Time batch_until = absl::InfinitePast();
    std::jthread thread;
  };

  void Post(std::function<void()> work) { inbox_.Put(std::move(work)); }
  // Waits for posted work or the next timer, and runs all that is due.
  void ProcessEvents();

  // Resets the per-session state, and returns the first message of a new session.
  v1::Hello BeginSession(const std::string& address);
  void Receive(const v1::MasterMessage& message);
  void OnWelcome(const v1::Welcome& welcome);
  void OnStart(const v1::Start& start);
  void OnPodEnvironment(const v1::Surroundings& pod_environment);
  void OnAppend(const v1::Append& append);
  void OnOpenTunnel(const v1::OpenTunnel& request);
  void OnConfirm(const v1::Confirm& confirm);
  void OnGather(const v1::Gather& gather);
  void OnInspect(const v1::Inspect& request);
  void OnNotice(const v1::Notice& notice);
  void OnAck(const v1::Ack& ack);
  void OnStorageRequest(const v1::StorageRequest& request);

  // Starts tracking an attempt, and starts the thread that runs it.
  void Adopt(std::unique_ptr<AttemptFolder> folder);
  void Stop(AttemptId id, absl::Duration grace);
  void StopGivenUp(AttemptId id, absl::Duration grace);
  // Looks for tasks that the master has replaced while it could not tell this agent so.
  void FenceReplacedTasks();
  // Does whatever is due for an attempt: kills its task, or sends its next report.
  void Reconcile(AttemptId id);
  void Report(AttemptId id, Attempt& attempt);
  // Takes a sample of the task's signs of life, if one is due.
  void Sample(AttemptId id, Attempt& attempt);

  // Drops an attempt whose exit has been acknowledged, and removes its folder.
  void Forget(AttemptId id, const v1::Ack& ack);
  void SendReadings(v1::Readings readings);

  Node& node_;
  Link& link_;
  BlockingQueue<std::function<void()>> inbox_;
  // An attempt is shared with the pool threads that kill it, refresh it or upload its checkpoints.
  std::map<AttemptId, std::shared_ptr<Attempt>> attempts_;
  absl::btree_set<std::pair<absl::Time, AttemptId>> timers_;
  std::string cluster_id_;
  bool welcomed_ = false;
  bool fence_pending_ = false;
  int64_t last_started_attempt_ = 0;
  int64_t last_sequence_ = 0;
  NodeMonitor node_monitor_;
  FileWatcher watcher_;
  ThreadPool kill_pool_{8};
  ThreadPool refresh_pool_{2};
  ThreadPool cleanup_pool_{4};
  ThreadPool storage_pool_{16};
  ThreadPool upload_pool_{4};
  ThreadPool confirm_pool_{1};
  ThreadPool fence_pool_{1};
  ThreadPool sample_pool_{4};
  // Apart from the clean-up of local folders, which a hung mount must not hold up.
  ThreadPool shared_cleanup_pool_{2};
};

}  // namespace drover::agent
