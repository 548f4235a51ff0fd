#pragma once

#include <atomic>
#include <mutex>

#include "agent/link.h"

namespace drover::agent {

// The context archives that this node used last, so that a search fetches its own only once.
// Thread-safe.
class ContextCache {
 public:
  ContextCache(fs::path folder, Link& link) : folder_(std::move(folder)), link_(link) {}

  // Unpacks a context into `target`. If it must be fetched, this waits for the master for as long
  // as it takes, unless `cancel` is set.
  absl::Status UnpackInto(const std::string& digest, const Fd& target, std::optional<Owner> owner,
                          const std::atomic<bool>& cancel);

 private:
  absl::StatusOr<Fd> OpenOrFetch(const std::string& digest);
  void Evict();

  fs::path folder_;
  Link& link_;
  std::mutex fetching_;
};

}  // namespace drover::agent
