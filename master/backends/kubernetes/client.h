#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "common/config/yaml.h"
#include "common/net/http_client.h"
#include "master/backends/kubernetes/credentials.h"

namespace drover::kubernetes {

// Calls an API server. Calls block, and are thread-safe.
//
// An error has the server's message. Its code is NOT_FOUND, ALREADY_EXISTS, OUT_OF_RANGE for a
// resource version that is too old, UNAVAILABLE if a retry may work, or else FAILED_PRECONDITION.
class Client {
 public:
  explicit Client(std::string kubeconfig) : kubeconfig_(std::move(kubeconfig)) {}

  // A PATCH is a merge patch.
  absl::StatusOr<Json> Call(const char* method, const std::string& path,
                            const Json& body = nullptr);
  // Calls `on_event` for each event until the server ends the watch, which it does within a minute.
  // `path` must already have a query string.
  absl::Status Watch(const std::string& path, const std::function<void(const Json&)>& on_event);

 private:
  absl::StatusOr<std::string> Send(HttpCall call);

  const std::string kubeconfig_;
  std::mutex mutex_;
  std::optional<Access> access_;
  // After a 429 or a Retry-After header, all calls wait until this time.
  absl::Time throttled_until_ = absl::InfinitePast();
};

}  // namespace drover::kubernetes
