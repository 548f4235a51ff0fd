#include "common/process.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <spawn.h>

#include <algorithm>
#include <csignal>

#include "common/status.h"

namespace drover {
namespace {

std::vector<char*> PointersTo(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

absl::StatusOr<pid_t> StartProcess(const Spawn& spawn) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup release = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };

  const int highest =
      spawn.descriptors.empty() ? 2 : std::max(2, spawn.descriptors.rbegin()->first);
  for (int number = 0; number <= highest; ++number) {
    if (const auto given = spawn.descriptors.find(number); given != spawn.descriptors.end()) {
      posix_spawn_file_actions_adddup2(&actions, given->second, number);
    } else {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, highest + 1);
  if (!spawn.folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, spawn.folder.c_str());
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> environment;
  environment.reserve(spawn.environment.size());
  for (const auto& [name, value] : spawn.environment)
    environment.push_back(absl::StrCat(name, "=", value));
  pid_t pid = 0;
  const int error = posix_spawn(&pid, spawn.arguments.at(0).c_str(), &actions, &attributes,
                                PointersTo(spawn.arguments).data(), PointersTo(environment).data());
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start " + spawn.arguments[0]);
  return pid;
}

std::string Variable(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace drover
