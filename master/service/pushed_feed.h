#pragma once

#include <thread>
#include <variant>

#include "common/base/blocking_queue.h"
#include "common/base/status.h"
#include "common/os/file.h"
#include "common/os/file_tree.h"
#include "drover/v1/api.pb.h"
#include "master/auth/rights.h"
#include "master/authz/concurrency_limiter.h"
#include "master/telemetry/feed.h"

namespace drover::service {

// Adapts a source that pushes messages to a Feed. The source runs on a thread of its own, which
// blocks while the reader is behind, and may outlive the feed.
template <typename Message>
class PushedFeed : public telemetry::Feed<Message> {
 public:
  using Push = std::function<absl::Status(Message)>;

  static telemetry::FeedOr<Message> Begin(authz::CallLimits& call_limits,
                                          const auth::Caller& caller, const telemetry::Wake& wake,
                                          std::function<absl::Status(const Push&)> source) {
    ASSIGN_OR_RETURN(const authz::ConcurrencyLimiter::Permit permit,
                     call_limits.downloads.Acquire(caller.Account()));
    auto feed = std::make_unique<PushedFeed>();
    std::thread([permit, wake, source = std::move(source), pieces = feed->pieces_] {
      const absl::Status outcome = source([&](Message message) {
        if (!pieces->PutBlocking(std::move(message), 2)) return absl::CancelledError();
        wake();
        return absl::OkStatus();
      });
      pieces->Put(outcome);
      wake();
    }).detach();
    return feed;
  }

  ~PushedFeed() override { pieces_->Close(); }

  absl::StatusOr<bool> Poll(std::vector<Message>& out) override {
    std::optional<std::deque<Piece>> taken = pieces_->Take(absl::ZeroDuration(), 1);
    if (taken->empty()) return true;
    if (const auto* outcome = std::get_if<absl::Status>(&taken->front())) {
      RETURN_IF_ERROR(*outcome);
      return false;
    }
    out.push_back(std::get<Message>(std::move(taken->front())));
    return true;
  }

 private:
  using Piece = std::variant<Message, absl::Status>;

  const std::shared_ptr<BlockingQueue<Piece>> pieces_ = std::make_shared<BlockingQueue<Piece>>();
};

// Returns a feed of the bytes that `source` writes to its sink.
inline telemetry::FeedOr<v1::Chunk> BeginDownload(
    authz::CallLimits& call_limits, const auth::Caller& caller, const telemetry::Wake& wake,
    std::function<absl::Status(const ByteSink&)> source) {
  return PushedFeed<v1::Chunk>::Begin(call_limits, caller, wake,
                                      [source = std::move(source)](const auto& push) {
                                        return source([&](absl::string_view data) {
                                          v1::Chunk chunk;
                                          chunk.set_data(data.data(), data.size());
                                          return push(std::move(chunk));
                                        });
                                      });
}

}  // namespace drover::service
