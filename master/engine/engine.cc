#include "master/engine/engine.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/time.h"

namespace drover::engine {
namespace {

constexpr int kMaxRefusals = 3;
constexpr size_t kMaxEventsPerSettle = 2048;
// The database counts as down once a statement has taken this long.
constexpr absl::Duration kMaxStepTime = absl::Seconds(5);
constexpr absl::Duration kProbeInterval = absl::Seconds(1);
// With a timer pending, the core's thread wakes at least this often, so that it can notice if the
// process was frozen.
constexpr absl::Duration kMaxSleep = absl::Milliseconds(500);
constexpr absl::Duration kMinFreeze = absl::Seconds(1);
constexpr absl::Duration kMinClockJump = absl::Seconds(1);

}  // namespace

Engine::Engine(const core::Settings& settings, core::Snapshot snapshot, Callbacks callbacks)
    : callbacks_(std::move(callbacks)),
      last_contact_(SteadyNow()),
      prober_([this](const std::stop_token& stop) { RunProbes(stop); }),
      committer_([this] { RunCommits(); }) {
  core_ = std::make_unique<core::Core>(settings, std::move(snapshot), absl::Now());
}

Engine::~Engine() { Stop(); }

void Engine::Start() {
  core_thread_ = std::jthread([this] { RunCore(); });
}

void Engine::Stop() {
  events_.Close();
  batches_.Close();
  core_thread_ = {};
  committer_ = {};
  prober_ = {};
}

void Engine::Post(std::function<void(core::Core&)> apply, std::function<void()> on_commit) {
  Event event = {std::move(apply)};
  if (on_commit)
    event.on_commit = [on_commit = std::move(on_commit)](const absl::Status& outcome) {
      if (outcome.ok()) on_commit();
    };
  events_.Put(std::move(event));
}

bool Engine::serving() const {
  const int64_t began = step_start_micros_;
  return database_up_ && (began == 0 || SteadyNow() - absl::FromUnixMicros(began) < kMaxStepTime);
}

absl::Status Engine::CheckServing() const {
  return serving() ? absl::OkStatus()
                   : absl::UnavailableError("the master cannot reach its database");
}

absl::Status Engine::TryPost(std::function<void(core::Core&)> apply, CommitCallback on_commit) {
  RETURN_IF_ERROR(CheckServing());
  if (events_.Put({std::move(apply), std::move(on_commit)}, limits::kQueuedEvents))
    return absl::OkStatus();
  return absl::ResourceExhaustedError("the master is overloaded; try again shortly");
}

void Engine::RunCore() {
  std::vector<CommitCallback> waiting;
  absl::Time last_turn_start = absl::InfinitePast();
  absl::Duration wall_clock_offset = absl::Now() - SteadyNow();
  absl::Duration timeout = absl::ZeroDuration();
  bool was_serving = false;
  while (std::optional<std::deque<Event>> events = events_.Take(timeout, kMaxEventsPerSettle)) {
    const absl::Time now = absl::Now();
    const absl::Time turn_start = SteadyNow();
    const absl::Duration jump = now - turn_start - wall_clock_offset;
    const bool jumped = absl::AbsDuration(jump) > kMinClockJump;
    if (jumped) {
      spdlog::warn("the clock was set by {}",
                   absl::FormatDuration(absl::Trunc(jump, kMinClockJump)));
      wall_clock_offset += jump;
      core_->JumpClock(jump);
    }
    core_->SetTime(now);
    // Time during which the master could not receive from agents must not count against them: an
    // outage of the database, a freeze of this process or a jump of its clock.
    const bool is_serving = serving();
    const bool frozen = turn_start - last_turn_start > timeout + kMinFreeze;
    if (jumped || frozen || is_serving != was_serving) core_->RestartReconnectWaits();
    was_serving = is_serving;
    last_turn_start = turn_start;

    for (Event& event : *events) {
      if (event.apply) event.apply(*core_);
      if (event.on_commit) waiting.push_back(std::move(event.on_commit));
    }
    if (is_serving) core_->FireTimers();
    core_->Settle();
    if (std::ranges::any_of(*events, [](const Event& event) { return event.apply != nullptr; }))
      turn_times_.Observe(SteadyNow() - turn_start);
    if (!committing_) {
      Batch batch = {core_->TakeEffects(), std::exchange(waiting, {})};
      if (!batch.effects.changes.empty() || !batch.effects.commands.empty() ||
          !batch.effects.late_reports.empty() || !batch.waiting.empty()) {
        committing_ = true;
        batches_.Put(std::move(batch));
      }
    }

    const absl::Time timer = core_->NextTimer();
    timeout = is_serving ? std::clamp(timer - now, absl::ZeroDuration(), kMaxSleep) : kMaxSleep;
    if (timer == absl::InfiniteFuture()) timeout = absl::InfiniteDuration();
  }
}

void Engine::RunProbes(const std::stop_token& stop) {
  while (SleepUnlessStopped(stop, kProbeInterval / 4)) {
    if (!ProbeIfDue()) return;
  }
}

bool Engine::ProbeIfDue() {
  const std::lock_guard lock(writer_);
  return SteadyNow() - last_contact_ < kProbeInterval || RetryUntilSuccess(callbacks_.probe);
}

void Engine::RunCommits() {
  while (std::optional<std::deque<Batch>> batches = batches_.Take(absl::InfiniteDuration())) {
    // After a freeze, a replaced leader must not act even on a batch that has nothing to commit.
    if (!ProbeIfDue()) return;
    for (Batch& batch : *batches) {
      if (const core::Records& changes = batch.effects.changes; !changes.empty()) {
        const std::lock_guard lock(writer_);
        const auto began = SteadyNow();
        if (!RetryUntilSuccess(
                [&] { return callbacks_.commit(changes, [this] { RecordProgress(); }); },
                batch.waiting))
          return;
        commit_times_.Observe(last_contact_ - began);
      }
      for (const Subscriber& subscriber : subscribers_) subscriber(batch.effects);
      for (const CommitCallback& on_commit : batch.waiting) on_commit(absl::OkStatus());
      committing_ = false;
      // Wakes the core's thread, so that it hands over the next batch.
      events_.Put({});
    }
  }
}

void Engine::RecordProgress() { step_start_micros_ = absl::ToUnixMicros(SteadyNow()); }

bool Engine::RetryUntilSuccess(const std::function<absl::Status()>& step,
                               const std::vector<CommitCallback>& waiting) {
  for (int refusals = 0; !batches_.closed();) {
    RecordProgress();
    const absl::Status status = step();
    step_start_micros_ = 0;
    if (absl::IsAborted(status)) callbacks_.deposed(status);
    if (absl::IsInternal(status) && ++refusals == kMaxRefusals) {
      for (const CommitCallback& on_commit : waiting)
        on_commit(absl::InternalError("nothing was changed, since a commit has failed: " +
                                      MessageOf(status)));
      callbacks_.refused(status);
    }
    if (database_up_.exchange(status.ok()) != status.ok()) {
      if (status.ok()) {
        spdlog::info("the database is back");
      } else {
        spdlog::error("cannot commit, and will keep trying: {}", MessageOf(status));
      }
    }
    if (status.ok()) {
      last_contact_ = SteadyNow();
      return true;
    }
    absl::SleepFor(absl::Milliseconds(100));
  }
  return false;
}

}  // namespace drover::engine
