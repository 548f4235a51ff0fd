#include "master/service/workspace_service.h"

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/authz/authorizer.h"
#include "master/service/requests.h"
#include "master/store/history.h"
#include "master/store/notes.h"
#include "master/store/webhooks.h"

namespace drover::service {
namespace {

using Assignments = google::protobuf::RepeatedPtrField<v1::Assignment>;

template <typename Items, typename Predicate>
bool EraseWhere(Items& items, Predicate predicate) {
  const int before = items.size();
  items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
  return items.size() < before;
}

Assignments& RolesIn(v1::DirectoryEntry& entry) {
  return entry.has_user() ? *entry.mutable_user()->mutable_roles()
                          : *entry.mutable_group()->mutable_roles();
}

void SetRole(Assignments& roles, const std::string& role, const std::string& workspace, bool held) {
  EraseWhere(roles, [&](const v1::Assignment& each) {
    return each.role() == role && each.workspace() == workspace;
  });
  if (!held) return;
  v1::Assignment& added = *roles.Add();
  added.set_role(role);
  added.set_workspace(workspace);
}

// The default workspace exists implicitly, so its entry is created on the first edit.
absl::StatusOr<v1::Workspace*> EditWorkspace(auth::DirectoryTransaction& transaction,
                                             const std::string& name) {
  ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, name == kDefaultWorkspace
                                                   ? transaction.Put("workspace", name)
                                                   : transaction.Edit("workspace", name));
  return entry->mutable_workspace();
}

}  // namespace

WorkspaceService::WorkspaceService(Router& router, const Reloadable<config::MasterConfig>& config,
                                   store::Database& database, auth::Directory& directory,
                                   engine::Engine& engine)
    : config_(config), database_(database), directory_(directory), engine_(engine) {
  router.Add(*this, &WorkspaceService::SetWorkspace);
  router.Add(*this, &WorkspaceService::DeleteWorkspace);
  router.Add(*this, &WorkspaceService::ListWorkspaces);
  router.Add(*this, &WorkspaceService::SetProject);
  router.Add(*this, &WorkspaceService::DeleteProject);
  router.Add(*this, &WorkspaceService::Assign);
}

absl::StatusOr<v1::Workspace> WorkspaceService::SetWorkspace(
    const Caller& caller, const v1::SetWorkspaceRequest& request) {
  const std::string& name = request.name();
  RETURN_IF_ERROR(auth::CheckName("workspace", name));
  RETURN_IF_ERROR(CheckDescription(request.description()));
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        // The right is checked again, since another user may have created the workspace after the
        // call was admitted.
        RETURN_IF_ERROR(transaction.view().Find("workspace/" + name) != nullptr
                            ? authz::CheckRightIn(caller, config::kManage, name)
                            : CreateWorkspace(caller, name, transaction));
        ASSIGN_OR_RETURN(v1::Workspace * workspace, EditWorkspace(transaction, name));
        if (request.has_description()) workspace->set_description(request.description());
        for (const bool bind : {true, false}) {
          for (const std::string& pool : bind ? request.bind() : request.unbind()) {
            const bool was_bound = EraseWhere(
                *workspace->mutable_pools(), [&](const std::string& each) { return each == pool; });
            if (!was_bound && !config_->task_defaults.contains(pool))
              return absl::NotFoundError("there is no pool " + Quote(pool));
            if (bind) workspace->add_pools(pool);
          }
        }
        return absl::OkStatus();
      }));
  return directory_.Get("workspace/" + name).workspace();
}

absl::StatusOr<v1::Done> WorkspaceService::DeleteWorkspace(
    const Caller& caller, const v1::DeleteWorkspaceRequest& request) {
  const std::string& name = request.name();
  if (name == kDefaultWorkspace)
    return absl::FailedPreconditionError("the default workspace cannot be deleted");
  ASSIGN_OR_RETURN(const bool busy, HasContent(name, /*live_only=*/true));
  ASSIGN_OR_RETURN(const std::vector<v1::Webhook> hooks, store::ListWebhooks(database_));
  if (busy || std::any_of(hooks.begin(), hooks.end(),
                          [&](const v1::Webhook& each) { return each.workspace() == name; }))
    return absl::FailedPreconditionError("the workspace has unfinished work, objects or webhooks");
  v1::ListNotesRequest models;
  models.set_about("workspace/" + name);
  models.set_key_prefix("model/");
  ASSIGN_OR_RETURN(const store::NotePage registered,
                   store::ListNotes(database_, models, std::nullopt, {.limit = 1}));
  if (!registered.notes.empty()) return absl::FailedPreconditionError("the workspace has models");
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Edit("workspace", name));
        if (!entry->workspace().pools().empty())
          RETURN_IF_ERROR(authz::CheckAdmin(caller, "delete a workspace that pools are bound to"));
        entry->set_deleted(true);
        for (const char* kind : {"user", "group"}) {
          for (const v1::DirectoryEntry* known : transaction.view().All(kind)) {
            v1::DirectoryEntry holder = *known;
            if (EraseWhere(RolesIn(holder),
                           [&](const v1::Assignment& each) { return each.workspace() == name; }))
              *transaction.Edit(kind, holder.user().name() + holder.group().name()).value() =
                  holder;
          }
        }
        return absl::OkStatus();
      }));
  RETURN_IF_ERROR(store::DeleteWorkspaceNotes(database_, name));
  return v1::Done();
}

absl::StatusOr<v1::ListWorkspacesResponse> WorkspaceService::ListWorkspaces(
    const Caller& caller, const v1::ListWorkspacesRequest& /*request*/) {
  return directory_.Read([&](const auth::DirectoryView& view) {
    v1::ListWorkspacesResponse response;
    if (!view.HasEverExisted(absl::StrCat("workspace/", kDefaultWorkspace)))
      response.add_workspaces()->set_name(kDefaultWorkspace);
    for (const v1::DirectoryEntry* entry : view.All("workspace"))
      *response.add_workspaces() = entry->workspace();
    EraseWhere(*response.mutable_workspaces(), [&](const v1::Workspace& each) {
      return !caller.rights->May(config::kView, each.name());
    });
    return response;
  });
}

absl::StatusOr<v1::Project> WorkspaceService::SetProject(const Caller& caller,
                                                         const v1::SetProjectRequest& request) {
  RETURN_IF_ERROR(auth::CheckName("project", request.name()));
  RETURN_IF_ERROR(CheckDescription(request.description()));
  v1::Project result;
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::Workspace * workspace,
                         EditWorkspace(transaction, request.workspace()));
        auto& projects = *workspace->mutable_projects();
        const auto found =
            std::find_if(projects.begin(), projects.end(),
                         [&](const v1::Project& each) { return each.name() == request.name(); });
        if (found == projects.end() && projects.size() >= limits::kProjects)
          return absl::ResourceExhaustedError(
              absl::StrCat("a workspace may have ", limits::kProjects, " projects"));
        v1::Project& project = found != projects.end() ? *found : *projects.Add();
        if (project.id() == 0) {
          project.set_id(transaction.NewId());
          project.set_name(request.name());
          project.set_owner(caller.name);
        }
        if (caller.rights->own_only && project.owner() != caller.name)
          return absl::PermissionDeniedError("the project belongs to " + project.owner());
        if (request.has_description()) project.set_description(request.description());
        result = project;
        return absl::OkStatus();
      }));
  return result;
}

absl::StatusOr<v1::Done> WorkspaceService::DeleteProject(const Caller& caller,
                                                         const v1::DeleteProjectRequest& request) {
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::Workspace * workspace,
                         EditWorkspace(transaction, request.workspace()));
        return EraseWhere(*workspace->mutable_projects(),
                          [&](const v1::Project& each) { return each.name() == request.name(); })
                   ? absl::OkStatus()
                   : absl::NotFoundError("there is no project " + Quote(request.name()));
      }));
  return v1::Done();
}

absl::StatusOr<v1::Done> WorkspaceService::Assign(const Caller& caller,
                                                  const v1::AssignRequest& request) {
  const auto* role = std::ranges::find_if(
      config::kRoles, [&](const config::AccessRole& each) { return each.name == request.role(); });
  if (role == config::kRoles.end()) {
    std::string names;
    for (const config::AccessRole& each : config::kRoles)
      absl::StrAppend(&names, names.empty() ? "" : ", ", each.name);
    return Invalid("role: must be one of ", names);
  }
  if (!role->in_workspace && !request.workspace().empty())
    return Invalid(role->name, " is for the whole cluster, and not for a workspace");
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        if (!request.workspace().empty())
          RETURN_IF_ERROR(EditWorkspace(transaction, request.workspace()).status());
        ASSIGN_OR_RETURN(v1::DirectoryEntry * holder,
                         transaction.Edit(request.has_group() ? "group" : "user",
                                          request.user() + request.group()));
        SetRole(RolesIn(*holder), role->name, request.workspace(), !request.remove());
        return absl::OkStatus();
      }));
  return v1::Done();
}

// Whether the workspace has any object, job or experiment. With `live_only`, finished work does not
// count.
absl::StatusOr<bool> WorkspaceService::HasContent(const std::string& workspace, bool live_only) {
  v1::Filter filter;
  filter.set_workspace(workspace);
  for (int phase = v1::PHASE_QUEUED; live_only && phase <= v1::Phase_MAX; ++phase) {
    if (!IsFinished(static_cast<v1::Phase>(phase)))
      filter.add_phases(static_cast<v1::Phase>(phase));
  }
  v1::ListJobsRequest of_jobs;
  v1::ListExperimentsRequest of_experiments;
  *of_jobs.mutable_filter() = *of_experiments.mutable_filter() = filter;
  ASSIGN_OR_RETURN(const auto jobs,
                   store::ListJobs(database_, of_jobs, std::nullopt, {.limit = 1}));
  ASSIGN_OR_RETURN(const auto experiments,
                   store::ListExperiments(database_, of_experiments, std::nullopt, {.limit = 1}));
  if (!jobs.empty() || !experiments.empty()) return true;
  return engine_.Call<bool>([workspace](core::Core& core) { return core.HasObjectsIn(workspace); });
}

absl::Status WorkspaceService::CreateWorkspace(const auth::Caller& caller, const std::string& name,
                                               auth::DirectoryTransaction& transaction) {
  // Only an admin may reuse a name, since the creator would see what others have left under it.
  ASSIGN_OR_RETURN(const bool used, HasContent(name, /*live_only=*/false));
  if (used || name == kDefaultWorkspace || name == "Uncategorized" ||
      transaction.view().HasEverExisted("workspace/" + name))
    RETURN_IF_ERROR(authz::CheckAdmin(caller, "create a workspace whose name has been in use"));
  ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("workspace", name));
  entry->mutable_workspace()->set_owner(caller.name);
  if (const Json creator_role = config_->At("/security/authz/workspace_creator_assign_role");
      creator_role["enabled"]) {
    SetRole(RolesIn(*transaction.Edit("user", caller.name).value()),
            std::ranges::find(config::kRoles, creator_role["role_id"].get<int64_t>(),
                              &config::AccessRole::id)
                ->name,
            name, true);
  }
  return absl::OkStatus();
}

}  // namespace drover::service
