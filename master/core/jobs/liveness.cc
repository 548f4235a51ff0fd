#include "master/core/jobs/liveness.h"

#include <absl/strings/str_cat.h>

#include "master/core/jobs/attempts.h"
#include "master/core/jobs/first_to_stop.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"
#include "master/core/jobs/waste.h"

namespace drover::core {
namespace {

constexpr absl::Duration kShortestStall = absl::Seconds(30);
// A job is stalled once it has been quiet for this many times its longest gap.
constexpr int kGapFactor = 5;
// Tasks that are all busy may be compiling or evaluating. They may also be spinning in a
// collective.
constexpr absl::Duration kShortestBusyStall = absl::Minutes(10);
// For a job that has shown no rhythm, and of which nothing is active.
constexpr absl::Duration kShortestStallWithoutRhythm = absl::Minutes(30);
constexpr absl::Duration kShortestIdleness = absl::Minutes(10);
constexpr absl::Duration kInspectTimeout = absl::Seconds(20);
// The part of an idle timeout that is left when the owner is warned.
constexpr double kWarningShare = 0.25;

absl::Duration TimeoutOrNever(const google::protobuf::Duration& timeout) {
  return FromProto(timeout) > absl::ZeroDuration() ? FromProto(timeout) : absl::InfiniteDuration();
}

// One look at the running tasks of a job.
class LivenessWatcher {
 public:
  LivenessWatcher(State& state, LiveJob& job)
      : state_(state), job_(job), threshold_(LivenessThreshold(job.spec())) {}

  absl::Time Run() {
    v1::Job& record = *job_.record;
    const std::pair before(record.has_stall(), record.has_idleness());
    if (!IsActive(record.phase()) || job_.attempts == 0) {
      // The attempts' waste goes on until they end.
      if (before.first || before.second) state_.Touch(job_);
      record.clear_stall();
      record.clear_idleness();
      return next_;
    }
    Gather();
    WatchIdleness();
    if (!job_.spec().has_interactive()) WatchStall();
    if (before != std::pair(record.has_stall(), record.has_idleness())) {
      state_.Touch(job_);
      UpdateWaste(state_, job_);
    }
    return next_;
  }

 private:
  struct Watched {
    const v1::Attempt* attempt;
    SignsOfLife* signs;
  };
  using Measure = const google::protobuf::Duration& (v1::Liveness::*)() const;

  void Gather() {
    for (const v1::Task& task : job_.record->tasks()) {
      if (!IsLive(task)) continue;
      const AttemptId id{task.attempt_id()};
      const v1::Attempt& attempt = state_.attempts.at(id);
      if (attempt.has_end_time()) continue;
      starting_ = !attempt.has_start_time();
      if (starting_) return;
      SignsOfLife* signs =
          state_.agents.at(attempt.agent()).session ? state_.attempts.FindSigns(id) : nullptr;
      if (signs != nullptr) tasks_.push_back({&attempt, signs});
      has_unknown_ = has_unknown_ || signs == nullptr;
    }
  }

  // Returns since when the task has been quiet, inactive or idle, or the infinite future if it is
  // not.
  absl::Time Since(const Watched& task, Measure measure) const {
    const absl::Duration length = FromProto((task.signs->liveness.*measure)());
    return length >= threshold_ ? task.signs->report_time - length : absl::InfiniteFuture();
  }

  // The same for all tasks whose state is known.
  absl::Time AllSince(Measure measure) const {
    absl::Time since = starting_ ? absl::InfiniteFuture() : absl::InfinitePast();
    for (const Watched& task : tasks_) since = std::max(since, Since(task, measure));
    return since;
  }

  bool KnowsAll() const { return !tasks_.empty() && !has_unknown_; }

  bool IsDue(absl::Time time) {
    if (time > state_.now) next_ = std::min(next_, time);
    return time <= state_.now;
  }

  void Alert(const char* type, const std::string& text) const {
    v1::Alert& alert = state_.effects.changes.alerts.emplace_back();
    alert.set_type(type);
    alert.set_reference(Reference(job_.id()).ToString());
    alert.set_text(text);
    alert.set_owner(*job_.owner);
    alert.set_workspace(job_.spec().workspace());
  }

  void WatchIdleness() {
    v1::Job& record = *job_.record;
    const absl::Duration timeout = TimeoutOrNever(job_.spec().idle_timeout());
    absl::Time since = starting_ ? absl::InfiniteFuture() : absl::InfinitePast();
    double slots = 0;
    for (const Watched& task : tasks_) {
      slots += static_cast<double>(task.attempt->slot_millis()) / scheduler::kWholeSlot;
      if (task.attempt->slot_millis() > 0 || timeout != absl::InfiniteDuration())
        since = std::max(since, Since(task, &v1::Liveness::idle));
    }
    if (since == absl::InfiniteFuture()) return record.clear_idleness();
    if (!KnowsAll() || since == absl::InfinitePast()) return;
    if (!record.has_idleness()) {
      if (!IsDue(since + std::min(kShortestIdleness, timeout / 2))) return;
      *record.mutable_idleness()->mutable_since() = ToProto(since);
      record.mutable_idleness()->set_slots(slots);
    }
    EnforceIdleTimeout(timeout);
  }

  // Unused GPUs are not enough: the job may be preparing its data.
  void EnforceIdleTimeout(absl::Duration timeout) {
    v1::Idleness& idleness = *job_.record->mutable_idleness();
    const absl::Time since = AllSince(&v1::Liveness::inactive);
    if (timeout == absl::InfiniteDuration() || !IsDue(since + timeout * (1 - kWarningShare))) {
      if (idleness.has_pause_time()) state_.Touch(job_);
      return idleness.clear_pause_time();
    }
    if (!idleness.has_pause_time()) {
      *idleness.mutable_pause_time() = ToProto(state_.now + timeout * kWarningShare);
      state_.Touch(job_);
      v1::MasterMessage message;
      message.mutable_notice()->set_attempt_id(tasks_.front().attempt->id());
      message.mutable_notice()->set_text(absl::StrCat(
          "it has done nothing for ", RoughDuration(state_.now - since), ", and will be paused in ",
          RoughDuration(timeout * kWarningShare), " unless it is used"));
      Alert("JOB_IDLE", message.notice().text());
      state_.Send(state_.agents.at(tasks_.front().attempt->agent()), std::move(message));
    }
    if (IsDue(FromProto(idleness.pause_time())))
      Advance(state_, job_, Trigger::kPause,
              "it did nothing for " + absl::FormatDuration(timeout) +
                  "; drover resume starts it again");
  }

  // Returns when the job counts as stalled, by the rhythm of the task that last made progress.
  absl::Time StallTime(absl::Time quiet_since) const {
    const Watched& latest = *std::ranges::max_element(
        tasks_, {}, [&](const Watched& task) { return Since(task, &v1::Liveness::quiet); });
    if (!latest.signs->liveness.has_longest_gap())
      return AllSince(&v1::Liveness::inactive) + kShortestStallWithoutRhythm;
    const bool any_stopped = std::ranges::any_of(tasks_, [&](const Watched& task) {
      return task.signs->liveness.frozen() ||
             Since(task, &v1::Liveness::inactive) != absl::InfiniteFuture();
    });
    return quiet_since + std::max(kGapFactor * FromProto(latest.signs->liveness.longest_gap()),
                                  any_stopped ? kShortestStall : kShortestBusyStall);
  }

  v1::Stall DescribeStall(absl::Time since) const {
    std::vector<TaskLiveness> tasks;
    for (const Watched& task : tasks_) {
      v1::Liveness& liveness =
          tasks
              .emplace_back(
                  TaskLiveness{task.attempt->rank(), task.attempt->agent(), task.signs->liveness})
              .liveness;
      const auto length = [&](Measure measure) {
        return ToProto(std::max(state_.now - Since(task, measure), absl::ZeroDuration()));
      };
      *liveness.mutable_quiet() = length(&v1::Liveness::quiet);
      *liveness.mutable_inactive() = length(&v1::Liveness::inactive);
    }
    v1::Stall stall;
    *stall.mutable_since() = ToProto(since);
    if (const std::optional<FirstToStop> first = FindFirstToStop(tasks)) {
      stall.set_rank(first->rank);
      stall.set_description(first->description);
    }
    return stall;
  }

  static std::string StallText(absl::Duration length, const v1::Stall& stall) {
    return absl::StrCat("it made no progress for ", RoughDuration(length),
                        stall.description().empty() ? "" : "; ", stall.description());
  }

  void WatchStall() {
    v1::Job& record = *job_.record;
    const absl::Time since = AllSince(&v1::Liveness::quiet);
    if (since == absl::InfiniteFuture()) {
      for (const Watched& task : tasks_) task.signs->inspect_time.reset();
      return record.clear_stall();
    }
    if (!KnowsAll()) return;
    const absl::Duration timeout = TimeoutOrNever(job_.spec().stall_timeout());
    if (!record.has_stall() && IsDue(std::min(StallTime(since), since + timeout))) {
      *record.mutable_stall() = DescribeStall(since);
      Alert("JOB_STALLED", StallText(state_.now - since, record.stall()));
    }
    if (!IsDue(since + timeout) || !Inspect()) return;
    const v1::Stall stall = DescribeStall(since);
    JobEvent job_event = {v1::EVENT_STALLED, StallText(timeout, stall), std::nullopt,
                          kTimedOutExitCode};
    if (stall.has_rank()) {
      job_event.rank = stall.rank();
      AddSuspectAgent(
          job_, state_.attempts.at(AttemptId{record.tasks(stall.rank()).attempt_id()}).agent());
    }
    // If a policy lets the job run on, the event is not raised again for this silence.
    for (const Watched& task : tasks_) task.signs->inspect_time = absl::InfiniteFuture();
    RaiseEvent(state_, job_, job_event);
  }

  // Has each task's processes described in its log. The answers also confirm that the tasks are
  // still quiet. Returns whether the event is due.
  bool Inspect() {
    bool done = true;
    bool raised = true;
    for (const auto& [attempt, signs] : tasks_) {
      if (!signs->inspect_time) {
        signs->inspect_time = state_.now;
        signs->inspected = false;
        v1::MasterMessage message;
        message.mutable_inspect()->set_attempt_id(attempt->id());
        state_.Send(state_.agents.at(attempt->agent()), std::move(message));
      }
      if (*signs->inspect_time == absl::InfiniteFuture()) continue;
      raised = false;
      done = (signs->inspected || IsDue(*signs->inspect_time + kInspectTimeout)) && done;
    }
    return done && !raised;
  }

  State& state_;
  LiveJob& job_;
  const absl::Duration threshold_;
  // The running tasks whose state is known.
  std::vector<Watched> tasks_;
  bool starting_ = false;
  // A task is out of contact, or has yet to be reported. It may be the one that makes progress.
  bool has_unknown_ = false;
  absl::Time next_ = absl::InfiniteFuture();
};

}  // namespace

absl::Duration LivenessThreshold(const v1::JobSpec& spec) {
  return std::min({kShortestStall, TimeoutOrNever(spec.stall_timeout()) / 2,
                   TimeoutOrNever(spec.idle_timeout()) / 2});
}

void RecordLiveness(State& state, LiveJob& job, const v1::Report& report) {
  SignsOfLife& signs = state.attempts.SignsOf(AttemptId{report.attempt_id()});
  signs.liveness = report.liveness();
  signs.report_time = state.now;
  signs.inspected = signs.inspected || report.inspected();
  state.jobs.MarkUnsettled(job.id());
}

absl::Time WatchLiveness(State& state, LiveJob& job) {
  return job.spec().unmanaged() ? absl::InfiniteFuture() : LivenessWatcher(state, job).Run();
}

std::string DescribeLiveness(const State& state, const LiveJob& job) {
  const v1::Job& record = *job.record;
  const auto since = [&](const google::protobuf::Timestamp& time) {
    return RoughDuration(state.now - FromProto(time));
  };
  std::string text;
  if (record.has_stall()) {
    const std::string& description = record.stall().description();
    text = absl::StrCat("stalled, without progress for ", since(record.stall().since()),
                        description.empty() ? "" : "; ", description, "; see drover stacks ",
                        Reference(job.id()).ToString());
  } else if (record.has_idleness()) {
    text = "idle for " + since(record.idleness().since());
  }
  if (record.idleness().has_pause_time())
    absl::StrAppend(&text, "; it will be paused in ",
                    RoughDuration(std::max(FromProto(record.idleness().pause_time()) - state.now,
                                           absl::ZeroDuration())));
  return text;
}

}  // namespace drover::core
