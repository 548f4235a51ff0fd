#pragma once

#include "master/auth/directory.h"
#include "master/service/router.h"

namespace drover::service {

// Serves what admins lay down for everyone: policies, and the announcement.
class PolicyService {
 public:
  PolicyService(Router& router, auth::Directory& directory);

  absl::StatusOr<v1::WorkPolicies> SetPolicy(const Caller& caller,
                                             const v1::SetPolicyRequest& request);
  absl::StatusOr<v1::WorkPolicies> GetPolicy(const Caller& caller,
                                             const v1::GetPolicyRequest& request);
  absl::StatusOr<v1::Done> SetAnnouncement(const Caller& caller,
                                           const v1::SetAnnouncementRequest& request);

 private:
  auth::Directory& directory_;
};

}  // namespace drover::service
