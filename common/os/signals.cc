#include "common/os/signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace drover {
namespace {

// These two eventfds count the signals received. They are static, because a signal handler can
// reach only global state.
int StopEvents() {
  static const int kEvents = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  return kEvents;
}

int ReloadEvents() {
  static const int kEvents = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return kEvents;
}

void OnSignal(int number) { eventfd_write(number == SIGHUP ? ReloadEvents() : StopEvents(), 1); }

void InstallHandler(int number) {
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

}  // namespace

void HoldStopSignals() {
  StopEvents();
  for (const int number : {SIGINT, SIGTERM}) InstallHandler(number);
}

void PrepareDaemon() {
  HoldStopSignals();
  signal(SIGPIPE, SIG_IGN);
  ReloadEvents();
  InstallHandler(SIGHUP);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

bool TakeReloadSignal() {
  eventfd_t count = 0;
  return eventfd_read(ReloadEvents(), &count) == 0;
}

bool WaitForStopSignal(absl::Duration timeout) {
  const int millis = timeout == absl::InfiniteDuration()
                         ? -1
                         : static_cast<int>(absl::ToInt64Milliseconds(timeout));
  pollfd events = {StopEvents(), POLLIN, 0};
  eventfd_t one = 0;
  return TEMP_FAILURE_RETRY(poll(&events, 1, millis)) > 0 && eventfd_read(events.fd, &one) == 0;
}

}  // namespace drover
