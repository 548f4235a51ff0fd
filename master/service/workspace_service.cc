#include "master/service/workspace_service.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/authz/authorizer.h"
#include "master/formats/storage.h"
#include "master/service/requests.h"
#include "master/store/history.h"
#include "master/store/notes.h"
#include "master/store/renaming.h"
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

}  // namespace

absl::StatusOr<v1::DirectoryEntry*> EditWorkspace(auth::DirectoryTransaction& transaction,
                                                  const std::string& name) {
  return name == kDefaultWorkspace ? transaction.Put("workspace", name)
                                   : transaction.Edit("workspace", name);
}

WorkspaceService::WorkspaceService(Router& router, const Reloadable<config::MasterConfig>& config,
                                   store::Database& database, auth::Directory& directory,
                                   const auth::Vault& vault, engine::Engine& engine)
    : config_(config), database_(database), directory_(directory), vault_(vault), engine_(engine) {
  router.Add(*this, &WorkspaceService::SetWorkspace);
  router.Add(*this, &WorkspaceService::DeleteWorkspace);
  router.Add(*this, &WorkspaceService::ListWorkspaces);
  router.Add(*this, &WorkspaceService::Assign);
}

absl::StatusOr<v1::Workspace> WorkspaceService::SetWorkspace(
    const Caller& caller, const v1::SetWorkspaceRequest& request) {
  const std::string& name = request.name();
  RETURN_IF_ERROR(auth::CheckName("workspace", name));
  RETURN_IF_ERROR(CheckDescription(request.description()));
  RETURN_IF_ERROR(CheckUnixNames(request.run_as().name(), request.run_as().group()));
  const bool renames = !request.new_name().empty() && request.new_name() != name;
  if (name == kDefaultWorkspace && (renames || request.archived()))
    return absl::FailedPreconditionError("the default workspace cannot be renamed or archived");
  const auto lock = renames ? engine_.LockFinishedWork() : std::unique_lock<std::mutex>();
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        const bool exists = transaction.view().Find("workspace/" + name) != nullptr;
        if (!exists && name != kDefaultWorkspace && (renames || request.has_archived()))
          return absl::NotFoundError("there is no workspace " + Quote(name));
        // The right is checked again, since another user may have created the workspace after the
        // call was admitted.
        RETURN_IF_ERROR(exists ? authz::CheckRightIn(caller, config::kManage, name)
                               : CreateWorkspace(caller, name, transaction));
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, EditWorkspace(transaction, name));
        RETURN_IF_ERROR(ChangeSettings(request, *entry));
        return renames ? Rename(caller, request, transaction) : absl::OkStatus();
      }));
  return directory_.Get("workspace/" + (renames ? request.new_name() : name)).workspace();
}

absl::Status WorkspaceService::ChangeSettings(const v1::SetWorkspaceRequest& request,
                                              v1::DirectoryEntry& entry) const {
  const auto check_pool = [&](const std::string& pool) {
    return config_->task_defaults.contains(pool)
               ? absl::OkStatus()
               : absl::NotFoundError("there is no pool " + Quote(pool));
  };
  v1::Workspace& workspace = *entry.mutable_workspace();
  if (request.has_description()) workspace.set_description(request.description());
  if (request.has_archived()) workspace.set_archived(request.archived());
  if (request.has_run_as()) *workspace.mutable_run_as() = request.run_as();
  if (!workspace.run_as().has_uid() && !workspace.run_as().has_gid()) workspace.clear_run_as();
  for (const std::string& pool : {request.compute_pool(), request.aux_pool()}) {
    if (!pool.empty()) RETURN_IF_ERROR(check_pool(pool));
  }
  if (request.has_compute_pool()) workspace.set_compute_pool(request.compute_pool());
  if (request.has_aux_pool()) workspace.set_aux_pool(request.aux_pool());
  for (const bool bind : {true, false}) {
    for (const std::string& pool : bind ? request.bind() : request.unbind()) {
      if (!EraseWhere(*workspace.mutable_pools(),
                      [&](const std::string& each) { return each == pool; }))
        RETURN_IF_ERROR(check_pool(pool));
      if (bind) workspace.add_pools(pool);
    }
  }
  return request.has_checkpoint_storage_json()
             ? SetStorage(request.checkpoint_storage_json(), entry)
             : absl::OkStatus();
}

absl::Status WorkspaceService::SetStorage(const std::string& json,
                                          v1::DirectoryEntry& entry) const {
  entry.clear_checkpoint_storage();
  entry.mutable_workspace()->clear_checkpoint_storage_json();
  Diagnostics diagnostics;
  const std::vector<Node> nodes = ParseYaml(json, "checkpoint_storage", diagnostics);
  if (nodes.empty() || (nodes[0].kind == Node::Kind::kMap && nodes[0].children.empty()))
    return diagnostics.status();
  const Cursor given(nodes[0], diagnostics, false);
  Json whole = formats::MasterStorageSchema().Read(given);
  RETURN_IF_ERROR(diagnostics.status());
  std::erase_if(whole.get_ref<Json::object_t&>(), [&](const auto& entry) {
    return entry.first.starts_with("save_") && !given[entry.first].present();
  });
  Json shown = whole;
  for (const char* key : {"access_key", "secret_key", "connection_string", "credential"})
    shown.erase(key);
  entry.mutable_workspace()->set_checkpoint_storage_json(shown.dump());
  v1::Value& stored = *entry.mutable_checkpoint_storage();
  stored.set_data(whole.dump());
  if (shown != whole) stored.set_protection(v1::PROTECTION_SECRET);
  return vault_.Seal(stored);
}

absl::Status WorkspaceService::Rename(const auth::Caller& caller,
                                      const v1::SetWorkspaceRequest& request,
                                      auth::DirectoryTransaction& transaction) {
  if (request.new_name() == kDefaultWorkspace || request.new_name() == "Uncategorized")
    return absl::AlreadyExistsError("that is the default workspace's name");
  RETURN_IF_ERROR(transaction.Rename("workspace", request.name(), request.new_name()));
  RETURN_IF_ERROR(CheckMayTakeName(caller, request.new_name(), transaction.view()));
  // Where security.allow goes by workspaces' names, choosing one is as much as creating one.
  if (config_->At("/security").value("allow", Json()).dump().find("workspace") != std::string::npos)
    RETURN_IF_ERROR(authz::CheckRightIn(caller, config::kCreateWorkspaces, ""));
  transaction.AlsoWrite([request](store::Database& database) {
    return store::RenameWorkspace(database, request.name(), request.new_name());
  });
  return absl::OkStatus();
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
      return !caller.rights->May(config::kViewModels, each.name());
    });
    return response;
  });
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

// Only an admin may reuse a name, since its taker would see what others have left under it.
absl::Status WorkspaceService::CheckMayTakeName(const auth::Caller& caller, const std::string& name,
                                                const auth::DirectoryView& view) {
  ASSIGN_OR_RETURN(const bool used, HasContent(name, /*live_only=*/false));
  return used || name == kDefaultWorkspace || name == "Uncategorized" ||
                 view.HasEverExisted("workspace/" + name)
             ? authz::CheckAdmin(caller, "give a workspace a name that has been in use")
             : absl::OkStatus();
}

absl::Status WorkspaceService::CreateWorkspace(const auth::Caller& caller, const std::string& name,
                                               auth::DirectoryTransaction& transaction) {
  RETURN_IF_ERROR(CheckMayTakeName(caller, name, transaction.view()));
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
