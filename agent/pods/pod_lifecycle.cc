#include "agent/pods/pod_lifecycle.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/probes.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

// Notes in the attempt's folder. The first three are for each container, and hold kBegun or kDone.
constexpr char kPostStartNote[] = "postStart";
constexpr char kPreStopNote[] = "preStop";
constexpr char kStartupNote[] = "startup";
constexpr char kFaultNote[] = "fault";
constexpr char kBegun[] = "begun";
constexpr char kDone[] = "done";

constexpr absl::Duration kHookRetryInterval = absl::Milliseconds(50);
// How long after a container's last process its end may be seen.
constexpr absl::Duration kEndDelay = absl::Milliseconds(250);
constexpr absl::Duration kKillInterval = absl::Seconds(2);

int FailuresAllowed(const v1::Probe& probe) { return probe.failures() > 0 ? probe.failures() : 3; }

}  // namespace

PodLifecycle::PodLifecycle(const Task& task, ContainerDriver& driver)
    : task_(task), driver_(driver), progress_(task.folder.container_count()) {
  if (!task.start().has_pod()) return;
  static const RE2 kFault(R"((?s)(\d+) (\d+) (.*))");
  if (Fault fault; RE2::FullMatch(ReadNote(kFaultNote, 0), kFault, &fault.container,
                                  &fault.grace_seconds, &fault.message) &&
                   fault.container < task.folder.container_count()) {
    const std::lock_guard lock(mutex_);
    StopForFault(std::move(fault));
  }
}

PodLifecycle::~PodLifecycle() { finished_ = true; }

bool PodLifecycle::Begin(const TaskContainer& container) {
  const v1::Container& spec = container.spec();
  if (spec.has_pre_stop()) watchers_.emplace_back([this, container] { StopAfterHook(container); });
  if (spec.has_post_start()) {
    const absl::Status result = RunHookOnce(container, kPostStartNote, spec.post_start(),
                                            [&] { return IsOver(container); });
    if (!result.ok()) {
      Fail(container, spec.post_start(), "its postStart hook failed: " + MessageOf(result));
      return false;
    }
  }
  progress_[container.index].started_up =
      !spec.has_startup() || ReadNote(kStartupNote, container.index) == kDone;
  if (spec.has_startup() || spec.has_liveness())
    watchers_.emplace_back([this, container] { WatchHealth(container); });
  return spec.duty() != v1::DUTY_SIDECAR || AwaitStartup(container);
}

void PodLifecycle::WatchReadiness() {
  if (!driver_.ReportsReadiness() ||
      !std::ranges::any_of(ContainersOf(task_.start()), DelaysReadiness))
    return;
  watchers_.emplace_back([this] {
    for (TaskContainer container = {task_}; container.index < task_.folder.container_count();
         ++container.index) {
      if (container.spec().duty() != v1::DUTY_INIT && !AwaitReadiness(container)) return;
    }
    task_.events.ready();
  });
}

v1::Exit PodLifecycle::Ended(const TaskContainer& container, v1::Exit exit) {
  progress_[container.index].ended = true;
  if (container.spec().has_pre_stop() && exit.reason() != v1::EXIT_REASON_STOPPED &&
      exit.reason() != v1::EXIT_REASON_LOST && !ReadNote(kPreStopNote, container.index).empty()) {
    exit.set_reason(v1::EXIT_REASON_STOPPED);
    exit.set_message("stopped; " + exit.message());
  }
  return exit;
}

void PodLifecycle::StopContainers() {
  halting_ = true;
  task_.folder.Terminate();
}

bool PodLifecycle::failed() const {
  const std::lock_guard lock(mutex_);
  return fault_.has_value();
}

std::optional<v1::Exit> PodLifecycle::Failure() const {
  const std::lock_guard lock(mutex_);
  if (!fault_) return std::nullopt;
  const int code =
      task_.folder.SupervisorExit(fault_->container).value_or(ExitBySignal(SIGKILL)).code();
  // A program that leaves cleanly on SIGTERM has still failed.
  return MakeExit(v1::EXIT_REASON_SIGNALED, fault_->message, code != 0 ? code : 128 + SIGTERM);
}

bool PodLifecycle::HasEnded(const TaskContainer& container) const {
  return finished_ || progress_[container.index].ended;
}

bool PodLifecycle::IsOver(const TaskContainer& container) const {
  return halting_ || task_.stopping || HasEnded(container);
}

std::string PodLifecycle::ReadNote(const char* name, int container) const {
  return task_.folder.Read(supervisor::FileOf(name, container).c_str()).value_or("");
}

void PodLifecycle::WriteNote(const char* name, int container, const std::string& text) const {
  if (const absl::Status written = ReplaceFile(
          task_.folder.path() / supervisor::FileOf(name, container), text, /*sync=*/false);
      !written.ok())
    spdlog::error("attempt {}: {}", task_.start().attempt_id(), MessageOf(written));
}

absl::Status PodLifecycle::RunHookOnce(const TaskContainer& container, const char* name,
                                       const v1::Probe& hook, Canceled canceled) {
  const std::string note = ReadNote(name, container.index);
  if (note == kDone) return absl::OkStatus();
  if (canceled() || task_.folder.SupervisorExit(container.index)) return absl::CancelledError();
  if (note == kBegun) {
    task_.folder.LogToTask(absl::StrCat("warning: a restart of the agent cut short the ", name,
                                        " hook of ", container.spec().name(),
                                        ", so it runs again"));
  }
  WriteNote(name, container.index, kBegun);
  absl::Status result = RunHook(driver_, container, hook, canceled);
  while (absl::IsUnavailable(result) && SleepUnlessCanceled(kHookRetryInterval, canceled))
    result = RunHook(driver_, container, hook, canceled);
  if (result.ok()) WriteNote(name, container.index, kDone);
  return result;
}

void PodLifecycle::StopAfterHook(const TaskContainer& container) {
  if (ReadNote(kPreStopNote, container.index).empty())
    SleepUnlessCanceled(absl::InfiniteDuration(), [&] { return IsOver(container); });
  const auto ended = [&] { return HasEnded(container); };
  const absl::Status result =
      RunHookOnce(container, kPreStopNote, container.spec().pre_stop(), ended);
  // A hook that dies with its container has not failed.
  if (!result.ok() && !absl::IsCancelled(result) && SleepUnlessCanceled(kEndDelay, ended)) {
    WriteNote(kPreStopNote, container.index, kDone);
    task_.folder.LogToTask(absl::StrCat("warning: the preStop hook of ", container.spec().name(),
                                        " failed: ", result.message()));
  }
  task_.folder.SendControl(supervisor::kTerminate, container.index);
}

bool PodLifecycle::Repeat(const TaskContainer& container, const v1::Probe& probe, absl::Time first,
                          absl::FunctionRef<bool(const absl::Status&)> settles) {
  const auto over = [&] { return IsOver(container); };
  for (absl::Time next = first; SleepUnlessCanceled(next - SteadyNow(), over);) {
    next = SteadyNow() + absl::Seconds(std::max(probe.period_seconds(), 1));
    const absl::Status result = RunProbe(driver_, container, probe, over);
    if (!absl::IsUnavailable(result) && !over() && settles(result)) return true;
  }
  return false;
}

void PodLifecycle::WatchHealth(const TaskContainer& container) {
  const absl::Time start = SteadyNow();
  // Returns whether it ended because the probe passed.
  const auto watch = [&](const char* name, const v1::Probe& probe, bool until_passed) {
    int failures = 0;
    const auto settles = [&](const absl::Status& result) {
      failures = result.ok() ? 0 : failures + 1;
      if (failures < FailuresAllowed(probe)) return result.ok() && until_passed;
      Fail(container, probe,
           absl::StrCat("its ", name, " probe failed ", Count(failures, "time"), ": ",
                        result.message()));
      return true;
    };
    return Repeat(container, probe, start + absl::Seconds(probe.initial_delay_seconds()),
                  settles) &&
           failures == 0;
  };
  if (!progress_[container.index].started_up) {
    if (!watch("startup", container.spec().startup(), /*until_passed=*/true)) return;
    WriteNote(kStartupNote, container.index, kDone);
    progress_[container.index].started_up = true;
  }
  if (container.spec().has_liveness())
    watch("liveness", container.spec().liveness(), /*until_passed=*/false);
}

bool PodLifecycle::AwaitStartup(const TaskContainer& container) const {
  const std::atomic<bool>& started_up = progress_[container.index].started_up;
  SleepUnlessCanceled(absl::InfiniteDuration(), [&] { return started_up || IsOver(container); });
  return started_up;
}

bool PodLifecycle::AwaitReadiness(const TaskContainer& container) {
  const v1::Probe& probe = container.spec().readiness();
  const absl::Time first = SteadyNow() + absl::Seconds(probe.initial_delay_seconds());
  if (!AwaitStartup(container)) return false;
  if (!container.spec().has_readiness()) return true;
  int passed = 0;
  absl::Status last_logged;
  return Repeat(container, probe, first, [&](const absl::Status& result) {
    passed = result.ok() ? passed + 1 : 0;
    if (!result.ok() && std::exchange(last_logged, result) != result) {
      task_.folder.LogToTask(
          absl::StrCat(container.spec().name(), " is not ready yet: ", result.message()));
    }
    return passed >= std::max(probe.successes(), 1);
  });
}

void PodLifecycle::Fail(const TaskContainer& container, const v1::Probe& cause,
                        const std::string& message) {
  // A container that has just ended fails its probe or hook too, and then its own exit counts.
  if (!SleepUnlessCanceled(kEndDelay, [&] { return IsOver(container); }) ||
      task_.folder.SupervisorExit(container.index))
    return;
  const std::lock_guard lock(mutex_);
  if (fault_) return;
  Fault fault = {container.index,
                 cause.has_grace_seconds()
                     ? cause.grace_seconds()
                     : static_cast<int>(task_.start().grace_period().seconds()),
                 progress_.size() > 1 ? container.spec().name() + ": " + message : message};
  WriteNote(kFaultNote, 0,
            absl::StrCat(fault.container, " ", fault.grace_seconds, " ", fault.message));
  StopForFault(std::move(fault));
}

void PodLifecycle::StopForFault(Fault fault) {
  killer_ = std::jthread([this, grace = absl::Seconds(fault.grace_seconds)] {
    for (absl::Duration wait = grace; SleepUnlessCanceled(wait, [&] { return finished_.load(); });
         wait = kKillInterval)
      driver_.Kill();
  });
  fault_ = std::move(fault);
  StopContainers();
}

}  // namespace drover::agent
