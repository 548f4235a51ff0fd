#include "agent/pods/pod_run.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "agent/pods/pod_lifecycle.h"
#include "common/base/blocking_queue.h"
#include "common/base/time.h"

namespace drover::agent {
namespace {

// The grace period of the containers that still run when the pod's outcome is known, unless
// they have hooks to run.
constexpr absl::Duration kStopGrace = absl::Seconds(10);

bool Succeeded(const v1::Exit& exit) {
  return exit.reason() == v1::EXIT_REASON_EXITED && exit.code() == 0;
}

class PodRun {
 public:
  PodRun(const Task& task, ContainerDriver& driver) : task_(task), driver_(driver) {}

  v1::Exit Run() {
    bool started = false;
    for (int index = 0; index < task_.folder.container_count(); ++index)
      started = started || task_.folder.SupervisorPid(index);
    if (!started) failure_ = driver_.SetUp();
    for (const bool work : {false, true}) {
      for (TaskContainer container = {task_};
           container.index < task_.folder.container_count() && !failure_; ++container.index) {
        if ((container.spec().duty() == v1::DUTY_WORK) == work) Start(container);
      }
    }
    if (!failure_ && !lifecycle_.failed()) {
      task_.events.started();
      lifecycle_.WatchReadiness();
    }
    AwaitAll();
    return lifecycle_.Failure().value_or(failure_.value_or(stopped_exit_.value_or(main_exit_)));
  }

 private:
  void Start(const TaskContainer& container) {
    if (lifecycle_.failed() && !task_.folder.SupervisorPid(container.index)) return;
    if (std::optional<v1::Exit> exit = driver_.Start(container)) return Fail(container, *exit);
    if (container.spec().duty() == v1::DUTY_INIT) {
      if (const v1::Exit exit = driver_.Await(container); !Succeeded(exit)) Fail(container, exit);
      return;
    }
    running_work_containers_ += container.spec().duty() == v1::DUTY_WORK ? 1 : 0;
    waiters_.emplace_back([this, container] {
      exits_.Put({container.index, lifecycle_.Ended(container, driver_.Await(container))});
    });
    if (!lifecycle_.Begin(container) && container.spec().duty() == v1::DUTY_SIDECAR &&
        !lifecycle_.failed() && !task_.stopping) {
      Fail(container, MakeExit(v1::EXIT_REASON_START_FAILED,
                               "it ended before its postStart hook or startup probe had passed"));
    }
  }

  void Fail(const TaskContainer& container, v1::Exit exit) {
    if (task_.folder.container_count() > 1)
      exit.set_message(container.spec().name() + ": " + exit.message());
    if (!failure_) failure_ = std::move(exit);
  }

  // Waits for every container. Once all work containers have ended, or any container has failed,
  // the rest are stopped.
  void AwaitAll() {
    const absl::Duration grace =
        std::ranges::any_of(ContainersOf(task_.start()), &v1::Container::has_pre_stop)
            ? std::max(kStopGrace, FromProto(task_.start().grace_period()))
            : kStopGrace;
    bool stop_sent = false;
    for (size_t left = waiters_.size(); left > 0;) {
      const bool outcome_known = (failure_ || running_work_containers_ == 0) && !task_.stopping;
      if (outcome_known && !std::exchange(stop_sent, true)) lifecycle_.StopContainers();
      const std::deque<std::pair<int, v1::Exit>> exits =
          *exits_.Take(outcome_known ? grace : absl::InfiniteDuration());
      if (exits.empty()) driver_.Kill();
      for (const auto& [index, exit] : exits) {
        --left;
        const TaskContainer container = {task_, index};
        const bool work = container.spec().duty() == v1::DUTY_WORK;
        if (exit.reason() == v1::EXIT_REASON_STOPPED) {
          if (work) stopped_exit_ = exit;
        } else if (!Succeeded(exit) && !stop_sent) {
          Fail(container, exit);
        }
        if (index == 0) main_exit_ = exit;
        running_work_containers_ -= work ? 1 : 0;
      }
    }
  }

  const Task& task_;
  ContainerDriver& driver_;
  std::optional<v1::Exit> failure_;
  std::optional<v1::Exit> stopped_exit_;
  v1::Exit main_exit_;
  int running_work_containers_ = 0;
  PodLifecycle lifecycle_{task_, driver_};
  BlockingQueue<std::pair<int, v1::Exit>> exits_;
  std::vector<std::jthread> waiters_;
};

}  // namespace

v1::Exit RunPod(const Task& task, ContainerDriver& driver) { return PodRun(task, driver).Run(); }

}  // namespace drover::agent
