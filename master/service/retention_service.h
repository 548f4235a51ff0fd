#pragma once

#include "master/service/router.h"
#include "master/store/logs.h"

namespace drover::service {

// Serves changes to how long logs are kept, and their deletion ahead of the schedule.
class RetentionService {
 public:
  RetentionService(Router& router, const Reloadable<config::MasterConfig>& config,
                   store::Database& database, store::LogStore& logs);

  absl::StatusOr<v1::Done> SetLogRetention(const Caller& caller,
                                           const v1::SetLogRetentionRequest& request);
  absl::StatusOr<v1::ApplyRetentionResponse> ApplyRetention(
      const Caller& caller, const v1::ApplyRetentionRequest& request);

 private:
  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  store::LogStore& logs_;
};

}  // namespace drover::service
