#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <future>
#include <memory>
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
    // Those of a store::Writer that has just returned the snapshot from Lead.
    std::function<absl::Status(const core::Records&, const std::function<void()>& progress)> commit;
    std::function<absl::Status()> probe;
    std::function<int64_t()> last_commit = [] { return 0; };

    // This master must not go on: see store::Writer. It must not return.
    std::function<void(const absl::Status&)> deposed;
    // The database refuses a batch for good, so the core is ahead of it and must begin again from
    // what is committed. Those who waited for the batch have been told. It must not return.
    std::function<void(const absl::Status&)> refused;
  };

  Engine(const core::Settings& settings, core::Snapshot snapshot, Callbacks callbacks);
  ~Engine();

  // Called on the committing thread for each batch that is durable, before anyone who waits for the
  // batch is told. It must not block, and may move out the commands or the late reports.
  using Subscriber = std::function<void(core::Effects&)>;
  // Only before Start. Subscribers are called in the order in which they were added.
  void Subscribe(Subscriber subscriber) { subscribers_.push_back(std::move(subscriber)); }

  // Events wait until then.
  void Start();
  // Returns once no subscriber is called any more.
  void Stop();

  // For events from agents, which are bounded at their source and are never refused. `then` runs
  // once the event's effects are committed.
  void Post(std::function<void(core::Core&)> apply, std::function<void()> then = nullptr);

  static constexpr std::chrono::seconds kLongestCall{10};
  static absl::Status TooSlow() {
    return absl::UnavailableError("the database is slow or down; the change may yet be committed");
  }

  // Like Post, but for users: it is refused under overload or without the database.
  // `then` also runs if the commit has failed for good, with that error.
  using Then = std::function<void(const absl::Status&)>;
  absl::Status Offer(std::function<void(core::Core&)> apply, Then then);

  // For users. Returns what `apply` returned, once that is committed. Under overload or without
  // the database it fails quickly, or after a wait; `apply` may then still run, so it must own
  // what it uses.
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
    RETURN_IF_ERROR(Offer([pending](core::Core& core) { pending->result = pending->apply(core); },
                          [pending](const absl::Status& outcome) {
                            pending->committed.set_value(outcome.ok() ? std::move(pending->result)
                                                                      : outcome);
                          }));
    if (result.wait_for(kLongestCall) != std::future_status::ready) return TooSlow();
    return result.get();
  }

  // As Call, for an event that changes something. If it succeeds, its audit entry is in its commit.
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

  // To be held from reading finished work in the database until it is live again, changed or
  // deleted. The core no longer has such work, and so cannot order those steps.
  std::unique_lock<std::mutex> LockFinishedWork() { return std::unique_lock(finished_work_); }

  // How long the core's turns take, and the commits.
  const Histogram& turn_times() const { return turn_times_; }
  const Histogram& commit_times() const { return commit_times_; }

 private:
  struct Event {
    std::function<void(core::Core&)> apply;
    Then then;
  };
  struct Batch {
    core::Effects effects;
    std::vector<Then> waiting;
  };

  void RunCore();
  void RunCommits();
  // Repeats a step of the writer until it works. Returns false if the engine is closing.
  bool Persist(const std::function<absl::Status()>& step, const std::vector<Then>& waiting = {});
  void NoteProgress();

  // The leader must go on showing life while this is built, so the committer starts first.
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
  std::atomic<int64_t> step_began_ = 0;
  std::jthread committer_;
  std::jthread core_thread_;
};

}  // namespace drover::engine
