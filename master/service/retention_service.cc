#include "master/service/retention_service.h"

#include "master/store/retention.h"

namespace drover::service {

RetentionService::RetentionService(Router& router, const Reloadable<config::MasterConfig>& config,
                                   store::Database& database, store::LogStore& logs)
    : config_(config), database_(database), logs_(logs) {
  router.Add(*this, &RetentionService::SetLogRetention);
  router.Add(*this, &RetentionService::ApplyRetention);
}

absl::StatusOr<v1::Done> RetentionService::SetLogRetention(
    const Caller& caller, const v1::SetLogRetentionRequest& request) {
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(request.reference()));
  if (request.days() < -1 || request.days() > INT16_MAX)
    return Invalid("days: must be from -1 to ", INT16_MAX);
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::SetLogRetention(transaction, reference, request.days());
  }));
  return v1::Done();
}

absl::StatusOr<v1::ApplyRetentionResponse> RetentionService::ApplyRetention(
    const Caller& /*caller*/, const v1::ApplyRetentionRequest& /*request*/) {
  const Json policy = config_->At("/retention_policy");
  ASSIGN_OR_RETURN(const int64_t logs, store::ApplyRetention(database_, logs_,
                                                             {policy["log_retention_days"],
                                                              policy["metric_retention_days"],
                                                              policy["audit_retention_days"]},
                                                             absl::Now()));
  v1::ApplyRetentionResponse response;
  response.set_logs(logs);
  return response;
}

}  // namespace drover::service
