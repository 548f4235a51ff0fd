#pragma once

#include <mutex>

#include "common/os/archive.h"

namespace drover {

// Caches the most recently used context archives on disk, so that the tasks of a search or a gang
// fetch theirs only once. Thread-safe.
class ContextCache {
 public:
  using Fetcher = std::function<absl::Status(const std::string& digest, const ByteSink& sink)>;

  explicit ContextCache(Fetcher fetch) : fetch_(std::move(fetch)) {}

  // Returns a reader of the archive cached in `folder`, fetching the archive first if it is
  // missing. After UNAVAILABLE the caller may retry.
  absl::StatusOr<ByteSource> Read(const fs::path& folder, const std::string& digest);

 private:
  absl::StatusOr<Fd> OpenOrFetch(const fs::path& folder, const std::string& digest);

  Fetcher fetch_;
  std::mutex fetch_mutex_;
};

}  // namespace drover
