#pragma once

#include "common/base/time.h"
#include "master/auth/authenticator.h"
#include "master/authz/audit_log.h"
#include "master/authz/authorizer.h"
#include "master/authz/concurrency_limiter.h"
#include "master/authz/rules.h"
#include "master/engine/engine.h"
#include "master/store/database.h"

namespace drover::authz {

// Called when a call has ended.
using Tracer = std::function<void(const std::string& method, const std::string& user,
                                  absl::Time began, const absl::Status&)>;

// Every call by a user passes through the interceptor as a Call, whatever its transport. The
// interceptor authenticates the caller, applies their limits, checks the call's rule and writes the
// audit log. Thread-safe.
class Interceptor {
 public:
  // `tracer` may be null.
  Interceptor(auth::Authenticator& authenticator, engine::Engine& engine, AuditLog& audit,
              const Authorizer& authorizer, CallLimits& call_limits, Tracer tracer)
      : authenticator_(authenticator),
        engine_(engine),
        audit_(audit),
        authorizer_(authorizer),
        call_limits_(call_limits),
        tracer_(std::move(tracer)) {}

  CallLimits& call_limits() const { return call_limits_; }

 private:
  friend class Call;

  auth::Authenticator& authenticator_;
  engine::Engine& engine_;
  AuditLog& audit_;
  const Authorizer& authorizer_;
  CallLimits& call_limits_;
  const Tracer tracer_;
};

// One call, from its arrival to its end. Not thread-safe.
class Call {
 public:
  // `request` must outlive the Call.
  Call(const Interceptor& interceptor, std::string method, auth::Credentials credentials,
       const google::protobuf::Message& request);

  // Whether Start can identify the caller without the database or a password hash.
  bool IsCallerCached() const { return interceptor_.authenticator_.IsCached(credentials_); }

  // Authenticates and authorizes the call. End must follow, whatever this returns. Until End, the
  // call holds a permit of `limiter` or, if that is null, the permits from AcquirePermits.
  absl::Status Start(ConcurrencyLimiter* limiter = nullptr);
  const auth::Caller& caller() const { return caller_; }

  // For a stream: returns whether the caller still has the same rights, and the master still
  // serves. If not, the stream should stop, and End then tells the client to call again.
  bool MayContinue();
  // Acquires the permits of an ordinary call. A call that only reads may wait for its permit. A
  // stream holds these only while it is being polled.
  absl::StatusOr<std::vector<ConcurrencyLimiter::Permit>> AcquirePermits() const;

  // Ends the call, and returns the status to give to the caller. It does not block for a
  // submission.
  //
  // A change commits its own audit entry. End writes the entry of a call that was refused, has
  // failed, or has changed nothing. If the call succeeded, End waits until that entry is stored,
  // and returns UNAVAILABLE if it is not, so that no access is handed out without a record.
  absl::Status End(const absl::Status& outcome,
                   const google::protobuf::Message* response = nullptr);

 private:
  bool IsAudited() const;
  v1::AuditEntry MakeAuditEntry() const;

  const Interceptor& interceptor_;
  const std::string method_;
  const Rule* rule_;
  const auth::Credentials credentials_;
  const google::protobuf::Message& request_;
  const absl::Time began_ = absl::Now();
  absl::Time last_check_ = SteadyNow();
  auth::Caller caller_;
  std::vector<ConcurrencyLimiter::Permit> permits_;
  bool admitted_ = false;
  bool must_restart_ = false;
};

}  // namespace drover::authz
