#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <vector>

namespace drover::telemetry {

// Tells a feed's reader to poll again. It is called on any thread, and must not block.
using Wake = std::function<void()>;

// A streamed response. Its reader pulls, so a slow or idle one holds no thread. Not thread-safe.
template <typename Message>
class Feed {
 public:
  using Item = Message;

  virtual ~Feed() = default;

  // Adds the messages that are ready to `out`, which must be empty, without waiting. Returns
  // whether more will follow. If so and nothing was added, the reader should wait to be woken.
  virtual absl::StatusOr<bool> Poll(std::vector<Message>& out) = 0;
};

template <typename Message>
using FeedOr = absl::StatusOr<std::unique_ptr<Feed<Message>>>;

}  // namespace drover::telemetry
