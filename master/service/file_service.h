#pragma once

#include "master/authz/concurrency_limiter.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/background/job_deleter.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Streams what a job has written, its context and its TensorBoard events, and deletes those.
class FileService {
 public:
  FileService(Router& router, std::string cluster_id, store::Database& database,
              const backends::CommandDispatcher& dispatcher, authz::CallLimits& call_limits,
              background::JobDeleter& deleter);

  telemetry::FeedOr<v1::ListFilesResponse> ListFiles(const Caller& caller,
                                                     const v1::ListFilesRequest& request,
                                                     const telemetry::Wake& wake);
  telemetry::FeedOr<v1::Chunk> DownloadFiles(const Caller& caller,
                                             const v1::DownloadFilesRequest& request,
                                             const telemetry::Wake& wake);
  telemetry::FeedOr<v1::Chunk> DownloadContext(const Caller& caller,
                                               const v1::DownloadContextRequest& request,
                                               const telemetry::Wake& wake);
  telemetry::FeedOr<v1::Chunk> DownloadEvents(const Caller& caller,
                                              const v1::DownloadEventsRequest& request,
                                              const telemetry::Wake& wake);
  absl::StatusOr<v1::Done> DeleteEvents(const Caller& caller,
                                        const v1::DeleteEventsRequest& request);

 private:
  telemetry::FeedOr<v1::Chunk> DownloadEventFiles(const Caller& caller,
                                                  const v1::DownloadEventsRequest& request,
                                                  const telemetry::Wake& wake);

  const std::string cluster_id_;
  store::Database& database_;
  const backends::CommandDispatcher& dispatcher_;
  authz::CallLimits& call_limits_;
  background::JobDeleter& deleter_;
};

}  // namespace drover::service
