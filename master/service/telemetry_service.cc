#include "master/service/telemetry_service.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/hparams.h"
#include "master/service/requests.h"
#include "master/store/activity.h"
#include "master/store/curves.h"
#include "master/store/history.h"
#include "master/store/metrics.h"
#include "master/telemetry/log_feed.h"
#include "master/telemetry/watch_feed.h"

namespace drover::service {

TelemetryService::TelemetryService(Router& router, store::Database& database, store::LogStore& logs,
                                   telemetry::WatchBroadcaster& broadcaster,
                                   telemetry::ChangeNotifier& notifier,
                                   const authz::Authorizer& authorizer,
                                   authz::CallLimits& call_limits)
    : database_(database),
      logs_(logs),
      broadcaster_(broadcaster),
      notifier_(notifier),
      authorizer_(authorizer),
      call_limits_(call_limits) {
  router.Add(*this, &TelemetryService::ListMetrics);
  router.Add(*this, &TelemetryService::ListMetricNames);
  router.Add(*this, &TelemetryService::SampleMetric);
  router.Add(*this, &TelemetryService::SampleActivity);
  router.Add(*this, &TelemetryService::StreamLogs);
  router.Add(*this, &TelemetryService::Watch);
  router.Add(*this, &TelemetryService::WatchChanges);
  router.Add(*this, &TelemetryService::ListRuns);
}

absl::StatusOr<v1::ListMetricsResponse> TelemetryService::ListMetrics(
    const Caller& /*caller*/, const v1::ListMetricsRequest& request) {
  ASSIGN_OR_RETURN(const int size, PageSize(request.page()));
  if (!request.group().empty() && request.group() != "training" &&
      request.group() != "validation") {
    return Invalid("group: must be training or validation, not ", Quote(request.group()));
  }
  store::MetricPosition position;
  const std::pair<std::string, std::string> token = absl::StrSplit(request.page().token(), ':');
  if (request.page().token().empty()) {
    RETURN_IF_ERROR(store::ReadPhase(database_, JobId{request.job_id()}).status());
  } else if (!absl::SimpleAtoi(token.first, &position.attempt) ||
             !absl::SimpleAtoi(token.second, &position.offset)) {
    return BadPageToken();
  }
  if (request.last()) {
    ASSIGN_OR_RETURN(position, store::PositionBeforeLastMetrics(database_, JobId{request.job_id()},
                                                                request.group()));
  }
  v1::ListMetricsResponse response;
  ASSIGN_OR_RETURN(const int lines,
                   store::ReadMetrics(database_, JobId{request.job_id()}, request.group(), size,
                                      position, *response.mutable_points()));
  if (lines == size && !request.last())
    response.set_next_page_token(absl::StrCat(position.attempt, ":", position.offset));
  return response;
}

absl::StatusOr<v1::ListMetricNamesResponse> TelemetryService::ListMetricNames(
    const Caller& /*caller*/, const v1::ListMetricNamesRequest& request) {
  return store::ReadMetricNames(database_, request);
}

absl::StatusOr<v1::SampleMetricResponse> TelemetryService::SampleMetric(
    const Caller& /*caller*/, const v1::SampleMetricRequest& request) {
  if (!request.name().starts_with("training/") && !request.name().starts_with("validation/"))
    return Invalid("name: must begin with training/ or validation/");
  v1::SampleMetricRequest with_defaults = request;
  if (with_defaults.buckets() == 0) with_defaults.set_buckets(500);
  if (with_defaults.buckets() < 3 ||
      int64_t{with_defaults.buckets()} * request.job_ids_size() > limits::kCurveBuckets)
    return Invalid("buckets: must be 3 at least, and ", limits::kCurveBuckets,
                   " at most for all jobs together");
  return store::ReadCurves(database_, with_defaults);
}

absl::StatusOr<v1::SampleActivityResponse> TelemetryService::SampleActivity(
    const Caller& caller, const v1::SampleActivityRequest& request) {
  if (!request.has_job_id()) RETURN_IF_ERROR(authorizer_.CheckSeesPool(caller, request.pool()));
  return store::ReadActivity(database_,
                             request.has_job_id() ? Reference(JobId{request.job_id()}).ToString()
                                                  : "pool/" + request.pool(),
                             FromProto(request.since()));
}

telemetry::FeedOr<v1::LogChunk> TelemetryService::StreamLogs(const Caller& /*caller*/,
                                                             const v1::StreamLogsRequest& request,
                                                             const telemetry::Wake& wake) {
  for (const auto& [attempt, offset] : request.offsets()) {
    if (offset < 0 || offset > int64_t{1} << 60)
      return Invalid("offsets: ", offset, " is out of range");
  }
  if (request.tail_bytes() < 0) return Invalid("tail_bytes: must not be negative");
  if (!request.more_job_ids().empty()) {
    if (request.follow() || request.has_tail_bytes())
      return Invalid("more_job_ids: cannot be combined with follow or tail_bytes");
    return telemetry::OpenFeedOfManyLogs(database_, logs_, request);
  }
  return telemetry::OpenLogFeed(database_, logs_, broadcaster_, request, wake);
}

telemetry::FeedOr<v1::WatchResponse> TelemetryService::Watch(const Caller& caller,
                                                             const v1::WatchRequest& request,
                                                             const telemetry::Wake& wake) {
  telemetry::WatchBroadcaster::Filter filter = {.trials = request.include_trials()};
  for (const std::string& text : request.references()) {
    ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
    filter.references.push_back(reference);
  }
  if (filter.references.empty()) {
    ASSIGN_OR_RETURN(authz::ConcurrencyLimiter::Permit permit,
                     call_limits_.cluster_watches.Acquire(caller.Account()));
    return telemetry::OpenClusterWatchFeed(database_, broadcaster_, caller, request.resume_token(),
                                           wake, std::move(permit));
  }
  if (!request.resume_token().empty())
    return Invalid(
        "resume_token: a watch with references needs none, since it begins with their current "
        "state");
  return telemetry::OpenWatchFeed(database_, broadcaster_, filter, wake);
}

telemetry::FeedOr<v1::Done> TelemetryService::WatchChanges(const Caller& /*caller*/,
                                                           const v1::WatchChangesRequest& request,
                                                           const telemetry::Wake& wake) {
  if (request.reference().empty()) return notifier_.Open(std::nullopt, wake);
  ASSIGN_OR_RETURN(const Reference subject, Reference::Parse(request.reference()));
  return notifier_.Open(subject, wake);
}

absl::StatusOr<v1::ListRunsResponse> TelemetryService::ListRuns(
    const Caller& caller, const v1::ListRunsRequest& request) {
  v1::ListJobsRequest listing;
  *listing.mutable_filter() = request.filter();
  *listing.mutable_references() = request.references();
  ASSIGN_OR_RETURN(const store::PageRange range, PageRangeOf(request.page(), /*descending=*/true));
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                   store::ListJobs(database_, listing, caller.rights->Scope(), range));
  std::vector<int64_t> ids(jobs.size());
  std::ranges::transform(jobs, ids.begin(), &v1::Job::id);
  ASSIGN_OR_RETURN(store::LatestMetrics metrics,
                   store::ReadLatestMetrics(database_, /*per_job=*/50, ids));
  ASSIGN_OR_RETURN(auto specs, store::ReadSpecs(database_, ids));

  v1::ListRunsResponse response;
  if (std::ssize(jobs) == range.limit) response.set_next_page_token(absl::StrCat(ids.back()));
  for (const v1::Job& job : jobs) {
    const v1::JobSpec& spec = specs[job.spec_digest()];
    v1::Run& run = *response.add_runs();
    *run.mutable_job() = job;
    FlatHparams hparams =
        FlattenHparams(job.has_trial() ? job.trial().hparams_json() : spec.hparams_json());
    if (hparams.empty() && !spec.roles().empty()) hparams = FlagsOf(spec.roles(0).container());
    run.set_hparams_json(Json(hparams).dump());
    run.mutable_metrics()->insert(metrics[job.id()].begin(), metrics[job.id()].end());
    run.set_commit(spec.provenance().commit());
    run.set_dirty(spec.provenance().dirty());
  }
  return response;
}

}  // namespace drover::service
