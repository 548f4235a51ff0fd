#pragma once

#include "common/base/reloadable.h"
#include "master/auth/directory.h"
#include "master/auth/vault.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Returns a workspace to modify, or NOT_FOUND. The default workspace exists implicitly, so its
// entry is created on the first edit.
absl::StatusOr<v1::DirectoryEntry*> EditWorkspace(auth::DirectoryTransaction& transaction,
                                                  const std::string& name);

// Serves workspaces, and the assignment of roles.
class WorkspaceService {
 public:
  WorkspaceService(Router& router, const Reloadable<config::MasterConfig>& config,
                   store::Database& database, auth::Directory& directory, const auth::Vault& vault,
                   engine::Engine& engine);

  absl::StatusOr<v1::Workspace> SetWorkspace(const Caller& caller,
                                             const v1::SetWorkspaceRequest& request);
  absl::StatusOr<v1::Done> DeleteWorkspace(const Caller& caller,
                                           const v1::DeleteWorkspaceRequest& request);
  absl::StatusOr<v1::ListWorkspacesResponse> ListWorkspaces(
      const Caller& caller, const v1::ListWorkspacesRequest& request);
  absl::StatusOr<v1::Done> Assign(const Caller& caller, const v1::AssignRequest& request);

 private:
  absl::StatusOr<bool> HasContent(const std::string& workspace, bool live_only);
  absl::Status CheckMayTakeName(const auth::Caller& caller, const std::string& name,
                                const auth::DirectoryView& view);
  absl::Status SetStorage(const std::string& json, v1::DirectoryEntry& entry) const;
  absl::Status ChangeSettings(const v1::SetWorkspaceRequest& request,
                              v1::DirectoryEntry& entry) const;
  absl::Status Rename(const auth::Caller& caller, const v1::SetWorkspaceRequest& request,
                      auth::DirectoryTransaction& transaction);
  absl::Status CreateWorkspace(const auth::Caller& caller, const std::string& name,
                               auth::DirectoryTransaction& transaction);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  auth::Directory& directory_;
  const auth::Vault& vault_;
  engine::Engine& engine_;
};

}  // namespace drover::service
