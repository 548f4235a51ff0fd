#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "common/limits.h"

namespace drover::service {

// Counts what callers hold of something scarce, so that no one of them can take it all.
// Thread-safe.
class Allowance {
 public:
  // One is held until the last copy is dropped.
  using Hold = std::shared_ptr<const void>;

  Allowance(const char* what, limits::Share limit, std::chrono::seconds patience = {})
      : what_(what), limit_(limit), patience_(patience) {}

  // Waits up to the patience for one of the holder's own to end. A refusal is UNAVAILABLE, which
  // clients try again.
  absl::StatusOr<Hold> Take(const std::string& holder);

 private:
  struct Account {
    int held = 0;
    int waiting = 0;
    std::condition_variable freed;
  };

  void Release(const std::string& holder);

  const char* what_;
  const limits::Share limit_;
  const std::chrono::seconds patience_;
  std::mutex mutex_;
  int held_ = 0;
  absl::node_hash_map<std::string, Account> accounts_;
};

struct Allowances {
  // These three are by address, since it is unknown who calls.
  Allowance http_connections{"HTTP connections", limits::kHttpConnections};
  Allowance strangers{"calls that are being authenticated", limits::kStrangers};
  Allowance greetings{"tunnels that have not said where to", limits::kGreetings};

  Allowance calls{"calls under way", limits::kCalls};
  // Those of the calls that are let at the database.
  Allowance reads{"reads under way", limits::kReads, std::chrono::seconds(10)};
  Allowance submissions{"submissions under way", limits::kSubmissions};
  Allowance streams{"open streams", limits::kStreams};
  // Each costs the committing thread a step for every change.
  Allowance wide_watches{"watches of everything", limits::kWideWatches};
  // Each is held in memory, to be checked before any of it is stored.
  Allowance uploads{"uploads under way", limits::kUploads};
  Allowance downloads{"downloads under way", limits::kDownloads};
  Allowance tunnels{"open tunnels", limits::kTunnels};
};

}  // namespace drover::service
