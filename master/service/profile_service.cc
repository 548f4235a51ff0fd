#include "master/service/profile_service.h"

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/service/requests.h"
#include "master/store/profiles.h"

namespace drover::service {

ProfileService::ProfileService(Router& router, store::Database& database,
                               authz::StorageQuota& quota)
    : database_(database), quota_(quota) {
  router.Add(*this, &ProfileService::RecordProfile);
  router.Add(*this, &ProfileService::ListProfile);
}

absl::StatusOr<v1::Done> ProfileService::RecordProfile(const Caller& /*caller*/,
                                                       const v1::RecordProfileRequest& request) {
  const v1::ProfileSample& sample = request.sample();
  if (sample.group().empty() || sample.group().size() > limits::kMetricNameBytes ||
      !IsText(sample.group()))
    return Invalid("group: must be text of 1 to ", limits::kMetricNameBytes, " bytes");
  if (sample.json().size() > limits::kReportLineBytes)
    return Invalid("json: the limit is ", limits::kReportLineBytes, " bytes");
  ASSIGN_OR_RETURN(const Json values, ParseJson(sample.json()));
  if (!values.is_object()) return Invalid("json: must be an object");
  const JobId job{request.job_id()};
  ASSIGN_OR_RETURN(const auto found, store::ReadOwnership(database_, {job}));
  if (found.empty()) return absl::NotFoundError("there is no " + Reference(job).ToString());
  // A task gets twice its owner's limits, since it would fail if its sample were refused.
  RETURN_IF_ERROR(quota_.Reserve(found.at(job).owner, std::ssize(sample.json()), /*slack=*/2));
  RETURN_IF_ERROR(store::WriteProfileSample(database_, job, sample));
  return v1::Done();
}

absl::StatusOr<v1::ListProfileResponse> ProfileService::ListProfile(
    const Caller& /*caller*/, const v1::ListProfileRequest& request) {
  ASSIGN_OR_RETURN(store::PageRange range, PageRangeOf(request.page()));
  if (!IsText(request.group())) return Invalid("group: must be text");
  ASSIGN_OR_RETURN(std::vector<v1::ProfileSample> samples,
                   store::ListProfile(database_, JobId{request.job_id()}, request.group(), range));
  v1::ListProfileResponse response;
  if (std::ssize(samples) == range.limit) response.set_next_page_token(absl::StrCat(range.after));
  for (v1::ProfileSample& sample : samples) *response.add_samples() = std::move(sample);
  return response;
}

}  // namespace drover::service
