#include "master/service/policy_service.h"

#include "common/base/time.h"
#include "master/admission/overrides.h"
#include "master/formats/specs/job_spec.h"
#include "master/service/requests.h"
#include "master/service/workspace_service.h"

namespace drover::service {
namespace {

absl::Status CheckPolicy(const v1::WorkPolicy& policy) {
  if (policy.max_slots() < 0) return Invalid("max_slots: must not be negative");
  if (policy.has_priority_limit()) RETURN_IF_ERROR(formats::CheckPriority(policy.priority_limit()));
  return policy.invariant_config_json().empty()
             ? absl::OkStatus()
             : admission::CheckInvariantConfig(policy.invariant_config_json());
}

}  // namespace

PolicyService::PolicyService(Router& router, auth::Directory& directory) : directory_(directory) {
  router.Add(*this, &PolicyService::SetPolicy);
  router.Add(*this, &PolicyService::GetPolicy);
  router.Add(*this, &PolicyService::SetAnnouncement);
}

absl::StatusOr<v1::WorkPolicies> PolicyService::SetPolicy(const Caller& caller,
                                                          const v1::SetPolicyRequest& request) {
  const v1::WorkPolicies& given = request.policies();
  if (!given.jobs().invariant_config_json().empty())
    return Invalid("invariant_config: is only for experiments");
  RETURN_IF_ERROR(CheckPolicy(given.experiments()));
  RETURN_IF_ERROR(CheckPolicy(given.jobs()));
  v1::WorkPolicies result;
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry,
                         request.workspace().empty()
                             ? transaction.Put("cluster", "settings")
                             : EditWorkspace(transaction, request.workspace()));
        v1::WorkPolicies& stored = *entry->mutable_policies();
        if (given.has_experiments()) *stored.mutable_experiments() = given.experiments();
        if (given.has_jobs()) *stored.mutable_jobs() = given.jobs();
        result = stored;
        return absl::OkStatus();
      }));
  return result;
}

absl::StatusOr<v1::WorkPolicies> PolicyService::GetPolicy(const Caller& /*caller*/,
                                                          const v1::GetPolicyRequest& request) {
  return directory_
      .Get(request.workspace().empty() ? "cluster/settings" : "workspace/" + request.workspace())
      .policies();
}

absl::StatusOr<v1::Done> PolicyService::SetAnnouncement(const Caller& caller,
                                                        const v1::SetAnnouncementRequest& request) {
  v1::Announcement announcement = request.announcement();
  RETURN_IF_ERROR(CheckDescription(announcement.text()));
  *announcement.mutable_create_time() = ToProto(absl::Now());
  if (!announcement.has_start_time())
    *announcement.mutable_start_time() = announcement.create_time();
  if (announcement.has_end_time() &&
      FromProto(announcement.end_time()) <=
          std::max(FromProto(announcement.start_time()), absl::Now()))
    return Invalid("end_time: must be in the future, and after the start");
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("cluster", "settings"));
        entry->clear_announcement();
        if (!announcement.text().empty()) *entry->mutable_announcement() = announcement;
        return absl::OkStatus();
      }));
  return v1::Done();
}

}  // namespace drover::service
