#pragma once

#include "master/service/methods.h"
#include "master/service/router.h"

namespace drover::service {

template <typename Request>
struct ResponseOf;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DROVER_DECLARE(Method, Response)   \
  template <>                              \
  struct ResponseOf<v1::Method##Request> { \
    using Type = v1::Response;             \
  };
DROVER_UNARY_METHODS(DROVER_DECLARE)
DROVER_SUBMITTING_METHODS(DROVER_DECLARE)
#undef DROVER_DECLARE

// Makes calls with one caller's credentials. Each call passes through the interceptor, goes to its
// service, and has its response redacted. Transports need nothing else.
class Requester {
 public:
  Requester(Router& router, auth::Credentials credentials)
      : router_(router), credentials_(std::move(credentials)) {}

  // `response` must be of the type that api.proto gives for the request.
  absl::Status Invoke(const google::protobuf::Message& request,
                      google::protobuf::Message& response) const;

  template <typename Request, typename Response = typename ResponseOf<Request>::Type>
  absl::StatusOr<Response> Call(const Request& request) const {
    Response response;
    RETURN_IF_ERROR(Invoke(request, response));
    return response;
  }

  // Opens a streaming call. The feed ends with UNAVAILABLE when it is polled after the caller's
  // rights have changed.
#define DROVER_DECLARE(Method, Message)                                   \
  telemetry::FeedOr<v1::Message> Open(const v1::Method##Request& request, \
                                      const telemetry::Wake& wake) const;
  DROVER_STREAMING_METHODS(DROVER_DECLARE)
#undef DROVER_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)

  // Starts a call of DROVER_SUBMITTING_METHODS, without blocking. `request`, and whatever the
  // credentials refer to, must stay valid until `reply` is called.
  void Submit(const google::protobuf::Message& request, engine::SubmissionQueue::Reply reply) const;
  struct Admission {
    std::string account;
    authz::ConcurrencyLimiter::Permit permit;
  };
  // These two are for an adapter that must do blocking work of its own around a submission, and do
  // not block. The first admits all of that as one ordinary call, for as long as the permit is
  // held. Further calls of this requester count as submissions, so that none is refused after the
  // commit.
  void Admit(const std::function<void(absl::StatusOr<Admission>)>& then);
  void RunOnAdmissionThread(const std::string& account, std::function<void()> work) const;

  absl::StatusOr<v1::UploadContextResponse> Upload(const ByteSource& source) const;
  absl::StatusOr<v1::UploadContextResponse> Upload(absl::string_view archive) const;

 private:
  // Calls `start` on a thread that may wait for SQL or a password hash, or else `refuse`.
  void AuthenticateLater(const std::function<void()>& start,
                         const std::function<void(absl::Status)>& refuse) const;

  Router& router_;
  auth::Credentials credentials_;
  // If set, it replaces the limits on ordinary calls.
  authz::ConcurrencyLimiter* limiter_ = nullptr;
};

// Opens a streaming call, and passes each message to `on_message`, on this thread, until the feed
// ends or `on_message` fails. While the feed is idle, `on_message` gets null about once a second.
template <typename Request, typename Handler>
absl::Status Drain(const Requester& requester, const Request& request, Handler on_message) {
  const auto wakes = std::make_shared<BlockingQueue<bool>>();
  ASSIGN_OR_RETURN(const auto feed, requester.Open(request, [wakes] { wakes->Put(true, 1); }));
  using Message = typename std::remove_reference_t<decltype(*feed)>::Item;
  for (bool more = true; more;) {
    std::vector<Message> messages;
    ASSIGN_OR_RETURN(more, feed->Poll(messages));
    for (const Message& message : messages) RETURN_IF_ERROR(on_message(&message));
    if (more && messages.empty() && wakes->Take(absl::Seconds(1))->empty())
      RETURN_IF_ERROR(on_message(static_cast<const Message*>(nullptr)));
  }
  return absl::OkStatus();
}

}  // namespace drover::service
