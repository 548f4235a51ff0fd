#pragma once

#include <absl/strings/string_view.h>
#include <nlohmann/json.hpp>

#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace drover::agent {

// The highest limits on locked memory and on the stack that an engine can give a container. An
// engine does not report them, and refuses to start a container that asks for more. So this begins
// with no limit, and steps down at each refusal. Thread-safe.
class DockerLimits {
 public:
  // Limits by Docker's name for them. Zero leaves a limit at the engine's default.
  using Values = std::map<std::string, uint64_t>;

  explicit DockerLimits(std::string socket) : socket_(std::move(socket)) {}

  Values Get();
  // If `message` says that a start failed because of one of the `requested` limits, lowers that
  // limit and returns true.
  bool Lower(Values& requested, absl::string_view message) const;
  // Remembers limits with which a container has started.
  void Remember(const Values& values);

 private:
  const std::string socket_;
  std::mutex mutex_;
  Values limits_ = {{"memlock", UINT64_MAX}, {"stack", UINT64_MAX}};
};

// Returns the value of `HostConfig.Ulimits`.
nlohmann::json UlimitsOf(const DockerLimits::Values& values);

}  // namespace drover::agent
