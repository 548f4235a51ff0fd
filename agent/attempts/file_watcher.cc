#include "agent/attempts/file_watcher.h"

#include <absl/time/clock.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <set>
#include <utility>
#include <vector>

#include "agent/runtime/attempt_folder.h"
#include "common/base/status.h"

namespace drover::agent {

FileWatcher::FileWatcher(std::function<void(AttemptId)> changed)
    : changed_(std::move(changed)),
      inotify_(inotify_init1(IN_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Run(); }) {}

FileWatcher::~FileWatcher() { eventfd_write(stop_.get(), 1); }

absl::Status FileWatcher::Watch(const Fd& file, AttemptId attempt) {
  const std::lock_guard lock(mutex_);
  const int watch = inotify_add_watch(inotify_.get(), PathOfFd(file).c_str(), IN_MODIFY);
  if (watch < 0) return ErrnoError("cannot watch a file; see the fs.inotify limits");
  watches_[watch] = attempt;
  return absl::OkStatus();
}

void FileWatcher::Run() {
  std::array<pollfd, 2> sources = {{{inotify_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
  // Events about files carry no name, so all have one size.
  std::vector<char> buffer(4096 * sizeof(inotify_event));
  while (TEMP_FAILURE_RETRY(poll(sources.data(), sources.size(), -1)) > 0 &&
         sources[1].revents == 0) {
    const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
    std::set<AttemptId> modified;
    std::unique_lock lock(mutex_);
    for (ssize_t offset = 0; offset < size; offset += sizeof(inotify_event)) {
      const auto& event = *reinterpret_cast<const inotify_event*>(&buffer[offset]);
      if ((event.mask & IN_Q_OVERFLOW) != 0) {
        for (const auto& watch : watches_) modified.insert(watch.second);
      } else if ((event.mask & IN_IGNORED) != 0) {
        watches_.erase(event.wd);
      } else if (const auto watch = watches_.find(event.wd); watch != watches_.end()) {
        modified.insert(watch->second);
      }
    }
    lock.unlock();
    for (const AttemptId attempt : modified) changed_(attempt);
    // The kernel merges repeated events in the meantime, which bounds the cost of a noisy task.
    absl::SleepFor(absl::Milliseconds(5));
  }
}

}  // namespace drover::agent
