#pragma once

#include "drover/v1/api.pb.h"
#include "master/store/logs.h"
#include "master/telemetry/watch_broadcaster.h"

namespace drover::telemetry {

// A job's stored output and, if the request follows it, new output as it is committed.
std::unique_ptr<Feed<v1::LogChunk>> OpenLogFeed(store::Database& database, store::LogStore& logs,
                                                WatchBroadcaster& broadcaster,
                                                const v1::StreamLogsRequest& request,
                                                const Wake& wake);

// The stored output of a request's `job_id` and `more_job_ids`.
std::unique_ptr<Feed<v1::LogChunk>> OpenFeedOfManyLogs(store::Database& database,
                                                       store::LogStore& logs,
                                                       const v1::StreamLogsRequest& request);

}  // namespace drover::telemetry
