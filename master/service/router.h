#pragma once

#include <absl/container/flat_hash_map.h>

#include <any>

#include "common/base/fair_thread_pool.h"
#include "common/base/thread_pool.h"
#include "common/os/file.h"
#include "drover/v1/api.pb.h"
#include "master/authz/interceptor.h"
#include "master/engine/submission_queue.h"
#include "master/telemetry/change_notifier.h"
#include "master/telemetry/feed.h"

namespace drover::service {

using auth::Caller;

// Maps each call of api.proto to the service method that handles it. A service adds its methods
// when it is constructed. A method gets a caller whom the interceptor has admitted, may block, and
// must be thread-safe. Transports make calls through a Requester.
class Router {
 public:
  Router(const authz::Interceptor& interceptor, telemetry::ChangeNotifier& notifier)
      : interceptor_(interceptor), notifier_(notifier) {}

  template <typename Service, typename Request, typename Response>
  void Add(Service& service,
           absl::StatusOr<Response> (Service::*method)(const Caller&, const Request&)) {
    unary_[Request::descriptor()] = [&service, method](const Caller& caller, const Proto& request,
                                                       Proto& response) {
      ASSIGN_OR_RETURN(static_cast<Response&>(response),
                       (service.*method)(caller, static_cast<const Request&>(request)));
      return absl::OkStatus();
    };
  }

  template <typename Service, typename Request, typename Message>
  void Add(Service& service,
           telemetry::FeedOr<Message> (Service::*method)(const Caller&, const Request&,
                                                         const telemetry::Wake&)) {
    streaming_[Request::descriptor()] =
        Streaming<Request, Message>(std::bind_front(method, &service));
  }

  // Adds a submitting call. Thousands may be under way, so the method replies later instead of
  // blocking.
  template <typename Service, typename Request>
  void Add(Service& service,
           void (Service::*method)(const Caller&, const Request&, engine::SubmissionQueue::Reply)) {
    submitting_[Request::descriptor()] = [&service, method](const Caller& caller,
                                                            const Proto& request,
                                                            engine::SubmissionQueue::Reply reply) {
      (service.*method)(caller, static_cast<const Request&>(request), std::move(reply));
    };
  }

  // For UploadContext, whose request is a stream.
  template <typename Service>
  void Add(Service& service,
           absl::StatusOr<v1::UploadContextResponse> (Service::*method)(const Caller&,
                                                                        const ByteSource&)) {
    upload_ = std::bind_front(method, &service);
  }

  // Returns an error that names any call in api.proto without a method here or a rule in
  // authz/rules.cc.
  absl::Status CheckComplete() const;

  authz::CallLimits& call_limits() const { return interceptor_.call_limits(); }

 private:
  friend class Requester;

  using Proto = google::protobuf::Message;
  using Unary = std::function<absl::Status(const Caller&, const Proto&, Proto&)>;
  template <typename Request, typename Message>
  using Streaming = std::function<telemetry::FeedOr<Message>(const Caller&, const Request&,
                                                             const telemetry::Wake&)>;

  const authz::Interceptor& interceptor_;
  telemetry::ChangeNotifier& notifier_;
  // These three are keyed by the request's type.
  absl::flat_hash_map<const google::protobuf::Descriptor*, Unary> unary_;
  absl::flat_hash_map<const google::protobuf::Descriptor*, std::any> streaming_;
  absl::flat_hash_map<
      const google::protobuf::Descriptor*,
      std::function<void(const Caller&, const Proto&, engine::SubmissionQueue::Reply)>>
      submitting_;
  std::function<absl::StatusOr<v1::UploadContextResponse>(const Caller&, const ByteSource&)>
      upload_;
  // Threads for submissions that must wait for SQL or a password hash. The pools are separate, so
  // that unauthenticated callers cannot delay authenticated ones.

  FairThreadPool admission_pool_{/*threads=*/16, /*threads_per_account=*/4};
  ThreadPool authentication_pool_{4};
};

}  // namespace drover::service
