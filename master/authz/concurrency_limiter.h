#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "common/base/limits.h"

namespace drover::authz {

// Limits the concurrent use of a resource, for each caller and in total, so that no caller can take
// all of it. Thread-safe.
class ConcurrencyLimiter {
 public:
  // A permit is released when its last copy is destroyed.
  using Permit = std::shared_ptr<const void>;

  ConcurrencyLimiter(const char* what, limits::Concurrency limit, std::chrono::seconds timeout = {})
      : what_(what), limit_(limit), timeout_(timeout) {}

  // Returns a permit. A holder at its own limit waits up to the timeout for one of its permits to
  // be released. A refusal is UNAVAILABLE, which clients retry.
  absl::StatusOr<Permit> Acquire(const std::string& holder);

 private:
  struct Account {
    int held = 0;
    int waiting = 0;
    std::condition_variable freed;
  };

  void Release(const std::string& holder);

  const char* what_;
  const limits::Concurrency limit_;
  const std::chrono::seconds timeout_;
  std::mutex mutex_;
  int held_ = 0;
  absl::node_hash_map<std::string, Account> accounts_;
};

struct CallLimits {
  // These three count by address, since the caller is not known yet.
  ConcurrencyLimiter http_connections{"HTTP connections", limits::kHttpConnections};
  ConcurrencyLimiter unauthenticated{"calls that are being authenticated",
                                     limits::kUnauthenticatedCalls};
  ConcurrencyLimiter tunnel_handshakes{"tunnels that have not said where to",
                                       limits::kTunnelHandshakes};

  ConcurrencyLimiter calls{"calls under way", limits::kCalls};
  // Limits the calls that only read. It bounds one caller's load on the database.
  ConcurrencyLimiter reads{"reads under way", limits::kReads, std::chrono::seconds(10)};
  ConcurrencyLimiter submissions{"submissions under way", limits::kSubmissions};
  ConcurrencyLimiter streams{"open streams", limits::kStreams};
  // Each watch of the whole cluster adds work to the committing thread for every change.
  ConcurrencyLimiter cluster_watches{"watches of everything", limits::kClusterWatches};
  // Each upload is held in memory, to be checked before any of it is stored.
  ConcurrencyLimiter uploads{"uploads under way", limits::kUploads};
  ConcurrencyLimiter downloads{"downloads under way", limits::kDownloads};
  ConcurrencyLimiter tunnels{"open tunnels", limits::kTunnels};
};

}  // namespace drover::authz
