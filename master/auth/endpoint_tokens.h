// The proxy's paths to tasks' ports, and the tokens that admit a browser to them.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

namespace drover::auth {

// One port of one task.
struct TaskPort {
  std::string ToString() const;

  int64_t job = 0;
  int rank = 0;
  int port = 0;
};

// Returns the unguessable part of a port's path. The pages of all tasks share one origin, so one
// task's page must not be able to guess another's path.
std::string EndpointKey(const std::string& signing_key, const TaskPort& task_port);
// Returns "/proxy/JOB-RANK-PORT-KEY/".
std::string EndpointPath(const std::string& signing_key, const TaskPort& task_port);
// How many leading digits of the EndpointKey admit a connection to a shell's sshd, which then asks
// for the SSH key.
inline constexpr size_t kShellKeyDigits = 10;
// Returns the token with which the master's proxy authenticates to a task's own server.
std::string ProxySecret(const std::string& signing_key, int64_t job);

// Authenticates a user for one port of one task. It is signed and not stored, and a change of
// password invalidates it.
struct EndpointToken {
  static constexpr char kPrefix[] = "drover_pass_";
  static constexpr absl::Duration kLifetime = absl::Hours(24 * 7);

  // Does not check the signature.
  static std::optional<EndpointToken> Parse(const std::string& text);
  std::string Sign(const std::string& signing_key, const TaskPort& task_port,
                   const std::string& password_hash) const;

  std::string user;
  absl::Time expiry;
};

}  // namespace drover::auth
