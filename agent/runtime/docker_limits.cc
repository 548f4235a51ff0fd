#include "agent/runtime/docker_limits.h"

#include <re2/re2.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <utility>

#include "common/os/file.h"

namespace drover::agent {
namespace {

// Returns the process that listens on this socket, or zero if it is not visible from here.
pid_t PeerProcessOf(const std::string& path) {
  const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

}  // namespace

DockerLimits::Values DockerLimits::Get() {
  const std::lock_guard lock(mutex_);
  return limits_;
}

bool DockerLimits::Lower(Values& requested, absl::string_view message) const {
  // runc gives the limit's number, and crun its name. What follows a slash may be a user's path.
  std::string which;
  if (!RE2::PartialMatch(std::string(message),
                         "^[^/]*rlimit(?: type | `RLIMIT_)(3|8|STACK|MEMLOCK)", &which))
    return false;
  const bool stack = which == "3" || which == "STACK";
  uint64_t& value = requested[stack ? "stack" : "memlock"];
  // An engine that may not raise a limit can still pass on its own hard limit, which is likely to
  // be the agent's too.
  uint64_t next = 0;
  for (const pid_t pid : {PeerProcessOf(socket_), 0}) {
    if (rlimit limit{}; prlimit(pid, stack ? RLIMIT_STACK : RLIMIT_MEMLOCK, nullptr, &limit) == 0 &&
                        limit.rlim_max < value)
      next = std::max<uint64_t>(next, limit.rlim_max);
  }
  return std::exchange(value, next) != 0;
}

void DockerLimits::Remember(const Values& values) {
  const std::lock_guard lock(mutex_);
  limits_ = values;
}

nlohmann::json UlimitsOf(const DockerLimits::Values& values) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [name, limit] : values) {
    // No limit is -1. The supervisor sets the command's soft limits.
    const auto value = static_cast<int64_t>(limit);
    if (limit != 0) list.push_back({{"Name", name}, {"Soft", value}, {"Hard", value}});
  }
  return list;
}

}  // namespace drover::agent
