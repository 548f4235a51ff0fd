#pragma once

#include "master/authz/authorizer.h"
#include "master/authz/concurrency_limiter.h"
#include "master/service/router.h"
#include "master/store/database.h"
#include "master/store/logs.h"
#include "master/telemetry/watch_broadcaster.h"

namespace drover::service {

// Serves jobs' metrics and logs, and watches.
class TelemetryService {
 public:
  TelemetryService(Router& router, store::Database& database, store::LogStore& logs,
                   telemetry::WatchBroadcaster& broadcaster, telemetry::ChangeNotifier& notifier,
                   const authz::Authorizer& authorizer, authz::CallLimits& call_limits);

  absl::StatusOr<v1::ListMetricsResponse> ListMetrics(const Caller& caller,
                                                      const v1::ListMetricsRequest& request);
  absl::StatusOr<v1::ListMetricNamesResponse> ListMetricNames(
      const Caller& caller, const v1::ListMetricNamesRequest& request);
  absl::StatusOr<v1::SampleMetricResponse> SampleMetric(const Caller& caller,
                                                        const v1::SampleMetricRequest& request);
  absl::StatusOr<v1::SampleActivityResponse> SampleActivity(
      const Caller& caller, const v1::SampleActivityRequest& request);
  telemetry::FeedOr<v1::LogChunk> StreamLogs(const Caller& caller,
                                             const v1::StreamLogsRequest& request,
                                             const telemetry::Wake& wake);
  telemetry::FeedOr<v1::WatchResponse> Watch(const Caller& caller, const v1::WatchRequest& request,
                                             const telemetry::Wake& wake);

  telemetry::FeedOr<v1::Done> WatchChanges(const Caller& caller,
                                           const v1::WatchChangesRequest& request,
                                           const telemetry::Wake& wake);
  absl::StatusOr<v1::ListRunsResponse> ListRuns(const Caller& caller,
                                                const v1::ListRunsRequest& request);

 private:
  store::Database& database_;
  store::LogStore& logs_;
  telemetry::WatchBroadcaster& broadcaster_;
  telemetry::ChangeNotifier& notifier_;
  const authz::Authorizer& authorizer_;
  authz::CallLimits& call_limits_;
};

}  // namespace drover::service
