#pragma once

#include "master/api/http/server.h"
#include "master/service/requester.h"

// Helpers that the adapters on the HTTP port share.
namespace drover::api {

auth::Credentials CredentialsOf(const HttpRequest& request);

// Returns the line {"error": {"code": 5, "message": "..."}}, with gRPC's code.
std::string ErrorLine(const absl::Status& status);
HttpResponse ErrorResponse(const absl::Status& status);

// Returns a response that streams what `write` appends for each message. After an error it appends
// the text from `fail` or, if that is null, aborts the connection. An error from the first poll is
// returned instead.
template <typename Message, typename Write>
absl::StatusOr<HttpResponse> StreamingResponse(telemetry::FeedOr<Message> opened,
                                               const char* content_type, const Write& write,
                                               std::string (*fail)(const absl::Status&) = nullptr) {
  ASSIGN_OR_RETURN(const std::shared_ptr<telemetry::Feed<Message>> feed, std::move(opened));
  const auto poll = [feed, write](std::string& out) mutable -> absl::StatusOr<bool> {
    while (true) {
      std::vector<Message> messages;
      ASSIGN_OR_RETURN(const bool more, feed->Poll(messages));
      for (const Message& message : messages) write(message, out);
      if (!more || messages.empty() || !out.empty()) return more;
    }
  };
  HttpResponse response = {.headers = {{"content-type", content_type}}};
  response.more = poll;
  ASSIGN_OR_RETURN(const bool more, response.more(response.body));
  if (!more) response.more = nullptr;
  if (!more || fail == nullptr) return response;
  response.more = [next = std::move(response.more), fail](std::string& out) {
    const absl::StatusOr<bool> has_more = next(out);
    if (!has_more.ok()) out += fail(has_more.status());
    return has_more.value_or(false);
  };
  return response;
}

// A response that another thread will make, and that no thread waits for.
struct DeferredResponse {
  explicit DeferredResponse(const HttpRequest& request);

  // What the handler returns.
  HttpResponse pending;
  // To be called once, on any thread.
  std::function<void(HttpResponse)> deliver;
};

}  // namespace drover::api
