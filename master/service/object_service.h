#pragma once

#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"
#include "master/telemetry/object_index.h"

namespace drover::service {

// Reads and deletes named objects, such as secrets, runtimes and crons. The Apply call creates
// them.
class ObjectService {
 public:
  ObjectService(Router& router, store::Database& database, engine::Engine& engine,
                telemetry::ObjectIndex& index);

  absl::StatusOr<v1::Object> GetObject(const Caller& caller, const v1::GetObjectRequest& request);
  absl::StatusOr<v1::ListObjectsResponse> ListObjects(const Caller& caller,
                                                      const v1::ListObjectsRequest& request);
  absl::StatusOr<v1::DeleteObjectResponse> DeleteObject(const Caller& caller,
                                                        const v1::DeleteObjectRequest& request);
  absl::StatusOr<v1::ObjectVersions> ListObjectVersions(
      const Caller& caller, const v1::ListObjectVersionsRequest& request);
  telemetry::FeedOr<v1::ObjectVersions> WatchObjects(const Caller& caller,
                                                     const v1::WatchObjectsRequest& request,
                                                     const telemetry::Wake& wake);
  absl::StatusOr<v1::DescribeObjectsResponse> DescribeObjects(
      const Caller& caller, const v1::DescribeObjectsRequest& request);

 private:
  store::Database& database_;
  engine::Engine& engine_;
  telemetry::ObjectIndex& index_;
};

}  // namespace drover::service
