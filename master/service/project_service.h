#pragma once

#include "master/auth/directory.h"
#include "master/engine/engine.h"
#include "master/service/router.h"

namespace drover::service {

// Serves projects, which group the experiments of a workspace.
class ProjectService {
 public:
  ProjectService(Router& router, auth::Directory& directory, engine::Engine& engine);

  absl::StatusOr<v1::Project> SetProject(const Caller& caller,
                                         const v1::SetProjectRequest& request);
  absl::StatusOr<v1::Done> DeleteProject(const Caller& caller,
                                         const v1::DeleteProjectRequest& request);

 private:
  auth::Directory& directory_;
  engine::Engine& engine_;
};

}  // namespace drover::service
