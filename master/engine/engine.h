#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/blocking_queue.h"
#include "common/base/histogram.h"
#include "common/base/status.h"
#include "master/core/core.h"
#include "master/store/audit.h"

namespace drover::engine {

// Runs the core on one thread, and commits its effects on another. While a commit is under way
// the core goes on, and all that it does meanwhile makes up the next commit.
// All methods are thread-safe.
class Engine {
 public:
  struct Callbacks {
    // The methods of the store::Writer whose Lead has just returned the snapshot.
    std::function<absl::Status(const core::Records&, const std::function<void()>& progress)> commit;
    std::function<absl::Status()> probe;
    std::function<int64_t()> last_commit = [] { return 0; };

    // Called when another master has taken over: see store::Writer. It must not return.
    std::function<void(const absl::Status&)> deposed;
    // Called when the database has repeatedly rejected a batch. The core is then ahead of the
    // database, and must restart from what is committed. The batch's waiters have already been
    // given the error. It must not return.
    std::function<void(const absl::Status&)> refused;
  };

  Engine(const core::Settings& settings, core::Snapshot snapshot, Callbacks callbacks);
  ~Engine();

  // Called on the committing thread for each batch that is durable, before anyone who waits for the
  // batch is told. It must not block, and may move out the commands or the late reports.
  using Subscriber = std::function<void(core::Effects&)>;
  // May be called only before Start. Subscribers are called in the order in which they were added.
  void Subscribe(Subscriber subscriber) { subscribers_.push_back(std::move(subscriber)); }

  // Starts the core's thread. Events that were posted earlier wait until then.
  void Start();
  // Stops all threads. No subscriber is called after it returns.
  void Stop();

  // Queues an event from an agent. These are bounded at their source, and are never refused.
  // `on_commit` runs once the event's effects are committed.
  void Post(std::function<void(core::Core&)> apply, std::function<void()> on_commit = nullptr);

  static constexpr std::chrono::seconds kCallTimeout{10};
  static absl::Status TimeoutError() {
    return absl::UnavailableError("the database is slow or down; the change may yet be committed");
  }

  // Like Post, but for a user's event, which is refused under overload or without the database.
  // `on_commit` also runs if the commit has failed for good, with that error.
  using CommitCallback = std::function<void(const absl::Status&)>;
  absl::Status TryPost(std::function<void(core::Core&)> apply, CommitCallback on_commit);

  // Runs a user's event, and returns the result of `apply` once its effects are committed. Under
  // overload or without the database it fails, at once or after kCallTimeout. `apply` may then
  // still run, so it must own what it uses.
  template <typename T>
  absl::StatusOr<T> Call(std::function<absl::StatusOr<T>(core::Core&)> apply) {
    struct Pending {
      std::function<absl::StatusOr<T>(core::Core&)> apply;
      absl::StatusOr<T> result;
      std::promise<absl::StatusOr<T>> committed;
    };
    auto pending = std::make_shared<Pending>();
    pending->apply = std::move(apply);
    std::future<absl::StatusOr<T>> result = pending->committed.get_future();
    RETURN_IF_ERROR(TryPost([pending](core::Core& core) { pending->result = pending->apply(core); },
                            [pending](const absl::Status& outcome) {
                              pending->committed.set_value(outcome.ok() ? std::move(pending->result)
                                                                        : outcome);
                            }));
    if (result.wait_for(kCallTimeout) != std::future_status::ready) return TimeoutError();
    return result.get();
  }

  // Like Call, for an event that changes something. If `apply` succeeds, the audit entry is in the
  // same commit as the change.
  template <typename T>
  absl::StatusOr<T> Change(const store::AuditHandle& audit,
                           std::function<absl::StatusOr<T>(core::Core&)> apply) {
    using State = store::PendingAudit::State;
    if (!audit || audit->state != State::kUncommitted) return Call<T>(std::move(apply));
    absl::StatusOr<T> result =
        Call<T>([entry = audit->entry, apply = std::move(apply)](core::Core& core) {
          absl::StatusOr<T> applied = apply(core);
          if (applied.ok()) core.Audit(entry);
          return applied;
        });
    if (result.ok()) audit->state = State::kCommittedByCore;
    return result;
  }

  // The number of the last commit. Only for subscribers, or before Start.
  int64_t last_commit() const { return callbacks_.last_commit(); }

  // Whether commits are going through.
  bool serving() const;
  absl::Status CheckServing() const;

  // Hold this lock from reading finished work in the database until that work is live again,
  // changed or deleted. The core no longer has such work, and so cannot order those steps.
  std::unique_lock<std::mutex> LockFinishedWork() { return std::unique_lock(finished_work_); }

  // The durations of the core's turns, each of which applies and settles a group of events, and of
  // the commits.
  const Histogram& turn_times() const { return turn_times_; }
  const Histogram& commit_times() const { return commit_times_; }

 private:
  struct Event {
    std::function<void(core::Core&)> apply;
    CommitCallback on_commit;
  };
  struct Batch {
    core::Effects effects;
    std::vector<CommitCallback> waiting;
  };

  void RunCore();
  void RunCommits();
  // A leader with nothing to commit must still show that it is alive, and notice if it has been
  // replaced. That has a thread of its own, since building the core or handing a large batch to the
  // subscribers can outlast the leader's lease.
  void RunProbes(const std::stop_token& stop);
  // These two return false if the engine is stopping.
  bool ProbeIfDue();
  // Repeats a call of the writer until it succeeds. Requires `writer_`.
  bool RetryUntilSuccess(const std::function<absl::Status()>& step,
                         const std::vector<CommitCallback>& waiting = {});
  void RecordProgress();

  std::unique_ptr<core::Core> core_;
  Callbacks callbacks_;
  std::vector<Subscriber> subscribers_;
  std::mutex finished_work_;
  Histogram turn_times_;
  Histogram commit_times_;
  BlockingQueue<Event> events_;
  BlockingQueue<Batch> batches_;
  std::atomic<bool> committing_ = false;
  std::atomic<bool> database_up_ = true;
  // When the writer's current step began or last made progress, in microseconds of SteadyNow. Zero
  // between steps.
  std::atomic<int64_t> step_start_micros_ = 0;
  // Guards calls of `commit` and `probe`, and the time at which one last succeeded.
  std::mutex writer_;
  absl::Time last_contact_;
  std::jthread prober_;
  std::jthread committer_;
  std::jthread core_thread_;
};

}  // namespace drover::engine
