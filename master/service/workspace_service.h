#pragma once

#include "common/base/reloadable.h"
#include "master/auth/directory.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Serves workspaces, their projects, and the assignment of roles.
class WorkspaceService {
 public:
  WorkspaceService(Router& router, const Reloadable<config::MasterConfig>& config,
                   store::Database& database, auth::Directory& directory, engine::Engine& engine);

  absl::StatusOr<v1::Workspace> SetWorkspace(const Caller& caller,
                                             const v1::SetWorkspaceRequest& request);
  absl::StatusOr<v1::Done> DeleteWorkspace(const Caller& caller,
                                           const v1::DeleteWorkspaceRequest& request);
  absl::StatusOr<v1::ListWorkspacesResponse> ListWorkspaces(
      const Caller& caller, const v1::ListWorkspacesRequest& request);
  absl::StatusOr<v1::Project> SetProject(const Caller& caller,
                                         const v1::SetProjectRequest& request);
  absl::StatusOr<v1::Done> DeleteProject(const Caller& caller,
                                         const v1::DeleteProjectRequest& request);
  absl::StatusOr<v1::Done> Assign(const Caller& caller, const v1::AssignRequest& request);

 private:
  absl::StatusOr<bool> HasContent(const std::string& workspace, bool live_only);
  absl::Status CreateWorkspace(const auth::Caller& caller, const std::string& name,
                               auth::DirectoryTransaction& transaction);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;
};

}  // namespace drover::service
