#pragma once

#include "master/engine/engine.h"
#include "master/service/router.h"

namespace drover::service {

// Reads and deletes named objects, such as secrets, runtimes and crons. The Apply call creates
// them.
class ObjectService {
 public:
  ObjectService(Router& router, engine::Engine& engine);

  absl::StatusOr<v1::Object> GetObject(const Caller& caller, const v1::GetObjectRequest& request);
  absl::StatusOr<v1::ListObjectsResponse> ListObjects(const Caller& caller,
                                                      const v1::ListObjectsRequest& request);
  absl::StatusOr<v1::DeleteObjectResponse> DeleteObject(const Caller& caller,
                                                        const v1::DeleteObjectRequest& request);

 private:
  engine::Engine& engine_;
};

}  // namespace drover::service
