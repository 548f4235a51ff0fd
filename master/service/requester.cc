#include "master/service/requester.h"

#include <absl/strings/strip.h>

#include "master/authz/redaction.h"
#include "master/authz/rules.h"

namespace drover::service {
namespace {

std::string MethodOf(const google::protobuf::Message& request) {
  return std::string(absl::StripSuffix(request.GetDescriptor()->name(), "Request"));
}

template <typename Handle>
absl::Status RunCall(authz::Call call, google::protobuf::Message& response, Handle handle,
                     authz::ConcurrencyLimiter* limiter = nullptr) {
  absl::Status status = call.Start(limiter);
  if (status.ok()) status = handle(call.caller());
  RETURN_IF_ERROR(call.End(status, status.ok() ? &response : nullptr));
  authz::Redact(call.caller(), response);
  return absl::OkStatus();
}

template <typename Request, typename Message>
class InterceptedFeed : public telemetry::Feed<Message> {
 public:
  InterceptedFeed(const authz::Interceptor& interceptor, const char* name,
                  const auth::Credentials& credentials, Request request)
      : request_(std::move(request)), call_(interceptor, name, credentials, request_) {}

  ~InterceptedFeed() override {
    if (inner_) call_.End(absl::CancelledError()).IgnoreError();
  }

  template <typename Open>
  absl::Status Begin(authz::ConcurrencyLimiter& limiter, const Open& open,
                     const telemetry::Wake& wake) {
    const absl::Status admitted = call_.Start(&limiter);
    telemetry::FeedOr<Message> opened =
        admitted.ok() ? open(call_.caller(), request_, wake) : admitted;
    if (!opened.ok()) return call_.End(opened.status());
    inner_ = *std::move(opened);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Poll(std::vector<Message>& out) override {
    // If no permit is free, nothing is returned now, and the reader polls again after a pause.
    const auto permits = call_.AcquirePermits();
    if (!permits.ok()) return true;
    const absl::StatusOr<bool> more = call_.MayContinue() ? inner_->Poll(out) : false;
    for (Message& message : out) authz::Redact(call_.caller(), message);
    if (more.value_or(false)) return true;
    inner_.reset();
    RETURN_IF_ERROR(call_.End(more.status()));
    return false;
  }

 private:
  const Request request_;
  authz::Call call_;
  std::unique_ptr<telemetry::Feed<Message>> inner_;
};

}  // namespace

absl::Status Requester::Invoke(const google::protobuf::Message& request,
                               google::protobuf::Message& response) const {
  if (router_.submitting_.contains(request.GetDescriptor())) {
    const auto answer = std::make_shared<std::promise<absl::StatusOr<v1::SubmitResponse>>>();
    Submit(request, [answer](absl::StatusOr<v1::SubmitResponse> reply) {
      answer->set_value(std::move(reply));
    });
    ASSIGN_OR_RETURN(static_cast<v1::SubmitResponse&>(response), answer->get_future().get());
    return absl::OkStatus();
  }
  const Router::Unary& method = router_.unary_.at(request.GetDescriptor());

  return RunCall(
      {router_.interceptor_, MethodOf(request), credentials_, request}, response,
      [&](const Caller& caller) {
        RETURN_IF_ERROR(method(caller, request, response));
        if (!caller.job && authz::FindRule(MethodOf(request))->changes)
          router_.notifier_.NotifyAll();
        return absl::OkStatus();
      },
      limiter_);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DROVER_DEFINE(Method, Message)                                                         \
  telemetry::FeedOr<v1::Message> Requester::Open(const v1::Method##Request& request,           \
                                                 const telemetry::Wake& wake) const {          \
    auto feed = std::make_unique<InterceptedFeed<v1::Method##Request, v1::Message>>(           \
        router_.interceptor_, #Method, credentials_, request);                                 \
    RETURN_IF_ERROR(                                                                           \
        feed->Begin(router_.call_limits().streams,                                             \
                    std::any_cast<const Router::Streaming<v1::Method##Request, v1::Message>&>( \
                        router_.streaming_.at(request.GetDescriptor())),                       \
                    wake));                                                                    \
    return feed;                                                                               \
  }
DROVER_STREAMING_METHODS(DROVER_DEFINE)
#undef DROVER_DEFINE
// NOLINTEND(bugprone-macro-parentheses)

void Requester::Submit(const google::protobuf::Message& request,
                       engine::SubmissionQueue::Reply reply) const {
  const auto call =
      std::make_shared<authz::Call>(router_.interceptor_, MethodOf(request), credentials_, request);
  const auto finish = [call, reply = std::move(reply)](absl::StatusOr<v1::SubmitResponse> answer) {
    call->End(answer.status(), answer.ok() ? &*answer : nullptr).IgnoreError();
    if (answer.ok()) authz::Redact(call->caller(), *answer);
    reply(std::move(answer));
  };
  const auto end = [call, finish, &router = router_](absl::StatusOr<v1::SubmitResponse> answer) {
    if (!answer.ok() || answer->jobs().empty()) return finish(std::move(answer));
    // This runs on the committing thread, which must not encode a dry run's many specs.
    router.admission_pool_.Run(
        call->caller().Account(),
        [finish, answer = std::move(answer)]() mutable { finish(std::move(answer)); });
  };
  const auto start = [call, end, &request, &router = router_, limiter = limiter_] {
    const auto* job = dynamic_cast<const v1::SubmitJobRequest*>(&request);
    // Apply and Launch cost more than SubmitJob, so they count against the limit on ordinary calls.
    if (const absl::Status started =
            call->Start(job != nullptr ? &router.call_limits().submissions : limiter);
        !started.ok())
      return end(started);
    const auto& method = router.submitting_.at(request.GetDescriptor());
    // Only a SubmitJob that names no other work is admitted without SQL, and so may run here.
    if (job != nullptr && job->spec().after().empty() && job->spec().inputs().empty() &&
        !job->has_rerun())
      return method(call->caller(), request, end);
    router.admission_pool_.Run(call->caller().Account(), [call, end, &request, &method] {
      method(call->caller(), request, end);
    });
  };
  call->IsCallerCached() ? start() : AuthenticateLater(start, end);
}

void Requester::Admit(const std::function<void(absl::StatusOr<Admission>)>& then) {
  limiter_ = &router_.call_limits().submissions;
  const auto call = std::make_shared<authz::Call>(router_.interceptor_, "GetCluster", credentials_,
                                                  v1::GetClusterRequest::default_instance());
  const auto start = [call, then, &router = router_] {
    const absl::Status admitted = call->End(call->Start(&router.call_limits().submissions));
    if (!admitted.ok()) return then(admitted);
    const std::string account = call->caller().Account();
    const auto permit = router.call_limits().calls.Acquire(account);
    permit.ok() ? then(Admission{account, *permit}) : then(permit.status());
  };
  call->IsCallerCached() ? start() : AuthenticateLater(start, then);
}

void Requester::RunOnAdmissionThread(const std::string& account, std::function<void()> work) const {
  router_.admission_pool_.Run(account, std::move(work));
}

void Requester::AuthenticateLater(const std::function<void()>& start,
                                  const std::function<void(absl::Status)>& refuse) const {
  auto permit = router_.call_limits().unauthenticated.Acquire(credentials_.address);
  if (!permit.ok()) return refuse(permit.status());
  router_.authentication_pool_.Run([start, queued = *std::move(permit)]() mutable {
    queued.reset();  // Call::Start acquires its own permit.
    start();
  });
}

absl::StatusOr<v1::UploadContextResponse> Requester::Upload(const ByteSource& source) const {
  v1::UploadContextResponse response;
  const auto upload = [&](const Caller& caller) -> absl::Status {
    ASSIGN_OR_RETURN(response, router_.upload_(caller, source));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      RunCall({router_.interceptor_, "UploadContext", credentials_, v1::Done::default_instance()},
              response, upload, &router_.call_limits().uploads));
  return response;
}

absl::StatusOr<v1::UploadContextResponse> Requester::Upload(absl::string_view archive) const {
  return Upload([&]() -> absl::StatusOr<absl::string_view> { return std::exchange(archive, {}); });
}

}  // namespace drover::service
