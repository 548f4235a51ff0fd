#include "master/authz/interceptor.h"

#include <absl/strings/str_join.h>
#include <google/protobuf/text_format.h>

#include "common/base/text.h"

namespace drover::authz {
namespace {

// Formats the request's fields for the audit log, without those that may be secret or large.
std::string Summarize(const google::protobuf::Message& request) {
  static const std::set<std::string> kOmitted = {"password",
                                                 "old_password",
                                                 "code",
                                                 "content",
                                                 "spec",
                                                 "url",
                                                 "json",
                                                 "line",
                                                 "shell_key",
                                                 "changes",
                                                 "log",
                                                 "hparams_json",
                                                 "value",
                                                 "checkpoint_storage_json",
                                                 "invariant_config_json"};
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  request.GetReflection()->ListFields(request, &fields);
  std::vector<std::string> shown_fields;
  for (const auto* field : fields) {
    if (field->name() == "idempotency_key") continue;
    const int count =
        field->is_repeated() ? std::min(request.GetReflection()->FieldSize(request, field), 20) : 1;
    for (int i = 0; i < count; ++i) {
      std::string value = "...";
      const bool shown = !kOmitted.contains(std::string(field->name()));
      if (shown && field->message_type() == nullptr) {
        google::protobuf::TextFormat::PrintFieldValueToString(
            request, field, field->is_repeated() ? i : -1, &value);
      } else if (shown) {
        const auto& reflection = *request.GetReflection();
        value = "{" +
                Summarize(field->is_repeated() ? reflection.GetRepeatedMessage(request, field, i)
                                               : reflection.GetMessage(request, field)) +
                "}";
      }
      shown_fields.push_back(absl::StrCat(field->name(), "=", value.substr(0, 300)));
    }
  }
  return absl::StrJoin(shown_fields, " ").substr(0, 2000);
}

}  // namespace

Call::Call(const Interceptor& interceptor, std::string method, auth::Credentials credentials,
           const google::protobuf::Message& request)
    : interceptor_(interceptor),
      method_(std::move(method)),
      rule_(FindRule(method_)),
      credentials_(std::move(credentials)),
      request_(request) {}

absl::Status Call::Start(ConcurrencyLimiter* limiter) {
  if (rule_ == nullptr) return absl::PermissionDeniedError("no rule allows " + method_);
  // Another master may have taken over, in which case this one's cached state may be stale.
  RETURN_IF_ERROR(interceptor_.engine_.CheckServing());
  caller_.address = credentials_.address;
  if (rule_->audience != Rule::kAnyone) {
    ASSIGN_OR_RETURN(const ConcurrencyLimiter::Permit permit,
                     interceptor_.call_limits_.unauthenticated.Acquire(credentials_.address));
    ASSIGN_OR_RETURN(caller_, interceptor_.authenticator_.CheckUser(credentials_));
    if (credentials_.on_authenticated) credentials_.on_authenticated(caller_.Account());
  }
  if ((caller_.job && rule_->audience == Rule::kUsers) ||
      (caller_.through_job && !IsOpenToOwnerTokens(method_)))
    return absl::PermissionDeniedError("this call is not for task tokens");
  if (limiter != nullptr) {
    ASSIGN_OR_RETURN(permits_.emplace_back(), limiter->Acquire(caller_.Account()));
  } else {
    ASSIGN_OR_RETURN(permits_, AcquirePermits());
  }
  if (rule_->check) RETURN_IF_ERROR(rule_->check(interceptor_.authorizer_, caller_, request_));
  admitted_ = true;
  if (IsAudited()) {
    caller_.audit = std::make_shared<store::PendingAudit>(store::PendingAudit{MakeAuditEntry()});
    caller_.audit->entry.set_outcome("OK");
  }
  return absl::OkStatus();
}

// Reports from tasks and unmanaged trials are not audited, since they would flood the log.
bool Call::IsAudited() const {
  return admitted_ && rule_->changes && !caller_.job && method_ != "Track" &&
         method_ != "RecordProfile";
}

v1::AuditEntry Call::MakeAuditEntry() const {
  v1::AuditEntry entry;

  *entry.mutable_time() = ToProto(began_);
  entry.set_user(caller_.name);
  entry.set_address(credentials_.address);
  entry.set_method(method_);
  entry.set_request(Summarize(request_));
  if (caller_.through_job)
    absl::StrAppend(entry.mutable_address(), " in ", Reference(*caller_.through_job).ToString());
  return entry;
}

absl::StatusOr<std::vector<ConcurrencyLimiter::Permit>> Call::AcquirePermits() const {
  std::vector<ConcurrencyLimiter::Permit> permits;
  ASSIGN_OR_RETURN(permits.emplace_back(),
                   interceptor_.call_limits_.calls.Acquire(caller_.Account()));
  if (!rule_->changes) {
    ASSIGN_OR_RETURN(permits.emplace_back(),
                     interceptor_.call_limits_.reads.Acquire(caller_.Account()));
  }
  return permits;
}

bool Call::MayContinue() {
  if (const absl::Time now = SteadyNow(); !must_restart_ && now - last_check_ > absl::Seconds(1)) {
    last_check_ = now;
    if (rule_->audience == Rule::kAnyone)
      return rule_->check(interceptor_.authorizer_, caller_, request_).ok();
    const absl::StatusOr<auth::Caller> current =
        interceptor_.engine_.serving() ? interceptor_.authenticator_.CheckUser(credentials_)
                                       : absl::UnavailableError("");
    must_restart_ = !current.ok() || *current->rights != *caller_.rights;
  }
  return !must_restart_;
}

absl::Status Call::End(const absl::Status& outcome, const google::protobuf::Message* response) {
  permits_.clear();
  if (must_restart_)
    return absl::UnavailableError("the caller's rights or the leader have changed; call again");
  if (interceptor_.tracer_) interceptor_.tracer_(method_, caller_.name, began_, outcome);
  const bool refused = absl::IsUnauthenticated(outcome) || absl::IsPermissionDenied(outcome) ||
                       (absl::IsNotFound(outcome) && !admitted_) ||
                       (absl::IsResourceExhausted(outcome) && caller_.name.empty());
  if (!refused && !IsAudited()) return outcome;
  if (caller_.audit) {
    using State = store::PendingAudit::State;
    const State state = caller_.audit->state;
    if (state == State::kCommittedByStore) interceptor_.audit_.Echo(caller_.audit->entry);
    if (outcome.ok() && (rule_->submits || state != State::kUncommitted)) return outcome;
  }

  v1::AuditEntry entry = MakeAuditEntry();
  const auto* token = dynamic_cast<const v1::Token*>(response);
  if (token != nullptr && caller_.name.empty()) entry.set_user(token->name());

  const bool stored =
      interceptor_.audit_.Add(std::move(entry), outcome, refused, /*wait=*/outcome.ok());
  return stored || !outcome.ok() ? outcome
                                 : absl::UnavailableError("the audit log cannot be written");
}

}  // namespace drover::authz
