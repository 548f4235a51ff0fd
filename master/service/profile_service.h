#pragma once

#include "master/authz/storage_quota.h"
#include "master/service/router.h"

namespace drover::service {

// Stores and lists what tasks' profilers measure.
class ProfileService {
 public:
  ProfileService(Router& router, store::Database& database, authz::StorageQuota& quota);

  absl::StatusOr<v1::Done> RecordProfile(const Caller& caller,
                                         const v1::RecordProfileRequest& request);
  absl::StatusOr<v1::ListProfileResponse> ListProfile(const Caller& caller,
                                                      const v1::ListProfileRequest& request);

 private:
  store::Database& database_;
  authz::StorageQuota& quota_;
};

}  // namespace drover::service
