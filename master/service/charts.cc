#include "common/limits.h"
#include "common/time.h"
#include "master/service/service.h"
#include "master/store/activity.h"
#include "master/store/curves.h"

namespace drover::service {

absl::StatusOr<v1::ListMetricNamesResponse> Service::ListMetricNames(
    const Caller& /*caller*/, const v1::ListMetricNamesRequest& request) {
  return store::ReadMetricNames(parts_.database, request);
}

absl::StatusOr<v1::SampleMetricResponse> Service::SampleMetric(
    const Caller& /*caller*/, const v1::SampleMetricRequest& request) {
  if (!request.name().starts_with("training/") && !request.name().starts_with("validation/"))
    return Invalid("name: must begin with training/ or validation/");
  v1::SampleMetricRequest whole = request;
  if (whole.buckets() == 0) whole.set_buckets(500);
  if (whole.buckets() < 3 || int64_t{whole.buckets()} * request.job_ids_size() > limits::kBuckets)
    return Invalid("buckets: must be 3 at least, and ", limits::kBuckets,
                   " at most for all jobs together");
  return store::ReadCurves(parts_.database, whole);
}

absl::StatusOr<v1::SampleActivityResponse> Service::SampleActivity(
    const Caller& caller, const v1::SampleActivityRequest& request) {
  if (!request.has_job_id()) RETURN_IF_ERROR(CheckSeesPool(caller, request.pool()));
  return store::ReadActivity(parts_.database,
                             request.has_job_id() ? Reference(JobId{request.job_id()}).ToString()
                                                  : "pool/" + request.pool(),
                             FromProto(request.since()));
}

}  // namespace drover::service
