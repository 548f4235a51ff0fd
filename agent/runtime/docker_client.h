#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <nlohmann/json.hpp>

#include <atomic>
#include <functional>
#include <string>

namespace drover::agent {

// Calls the Docker Engine API on its Unix socket. Paths carry no version: each field that Drover
// uses has meant the same since API 1.40, and no single version suits all engines. Thread-safe.
class DockerClient {
 public:
  struct Request {
    const char* method;
    std::string path;
    nlohmann::json body;
    std::string header;
    absl::Duration timeout = absl::Minutes(2);
    // If set, a successful response is given to this line by line, as it arrives.
    std::function<void(const nlohmann::json&)> on_line;
    const std::atomic<bool>* cancel = nullptr;
    // DEADLINE_EXCEEDED if nothing arrives for this long.
    absl::Duration idle_timeout = absl::InfiniteDuration();
    // If set, a successful response is stored here unparsed. A response beyond 16 MiB is
    // OUT_OF_RANGE.
    std::string* bytes = nullptr;
  };

  explicit DockerClient(std::string socket);

  // The response's JSON, or null. UNAVAILABLE means that no answer came. An answer of 404 is
  // NOT_FOUND, 409 is ALREADY_EXISTS and any other error is UNKNOWN, with the engine's message.
  absl::StatusOr<nlohmann::json> Call(const Request& request) const;

 private:
  std::string socket_;
};

}  // namespace drover::agent
