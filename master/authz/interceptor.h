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

// Is told of each call that has ended.
using Tracer = std::function<void(const std::string& method, const std::string& user,
                                  absl::Time began, const absl::Status&)>;

// Every call of a user's passes through this, whatever its transport, as a Call. It authenticates
// the caller, applies their limits, checks the call's rule and writes the audit log. Thread-safe.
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
  // `request` must outlive it.
  Call(const Interceptor& interceptor, std::string method, auth::Credentials credentials,
       const google::protobuf::Message& request);

  // Whether Start can identify the caller without the database or a password hash.
  bool IsCallerCached() const { return interceptor_.authenticator_.IsCached(credentials_); }

  // Authenticates and authorizes. End must follow, whatever this gives. Until then it counts
  // against `limiter`, if that is given. If not, it is a plain call, and a read waits for its turn.
  absl::Status Start(ConcurrencyLimiter* limiter = nullptr);
  const auth::Caller& caller() const { return caller_; }

  // For a stream: whether its caller still has the same rights, and the master still serves. If
  // not, it should stop, and End then tells the client to call again.
  bool MayContinue();
  // For a stream: counts it as a plain call while the result is held.
  absl::StatusOr<std::vector<ConcurrencyLimiter::Permit>> AcquirePermits() const;

  // Returns the status for the caller. It does not block for a submission.
  //
  // A change has committed its own audit entry. This writes the entry of a call that has failed, or
  // that has changed nothing. If such a call hands out access, that waits until the entry is
  // stored.
  absl::Status End(const absl::Status& outcome,
                   const google::protobuf::Message* response = nullptr);

 private:
  bool IsAudited() const;
  v1::AuditEntry Describe() const;

  const Interceptor& interceptor_;
  const std::string method_;
  const Rule* rule_;
  const auth::Credentials credentials_;
  const google::protobuf::Message& request_;
  const absl::Time began_ = absl::Now();
  absl::Time checked_ = SteadyNow();
  auth::Caller caller_;
  std::vector<ConcurrencyLimiter::Permit> permits_;
  bool admitted_ = false;
  bool outdated_ = false;
};

}  // namespace drover::authz
