#include "master/service/project_service.h"

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/authz/authorizer.h"
#include "master/service/requests.h"
#include "master/service/workspace_service.h"
#include "master/store/experiment_edits.h"
#include "master/store/renaming.h"

namespace drover::service {
namespace {

auto FindProject(v1::Workspace& workspace, const std::string& name) {
  return std::find_if(workspace.mutable_projects()->begin(), workspace.mutable_projects()->end(),
                      [&](const v1::Project& each) { return each.name() == name; });
}

absl::StatusOr<v1::Project*> AddProject(v1::Workspace& workspace, const std::string& name) {
  RETURN_IF_ERROR(auth::CheckName("project", name));
  if (FindProject(workspace, name) != workspace.mutable_projects()->end())
    return absl::AlreadyExistsError("a project " + Quote(name) + " already exists");
  if (workspace.projects_size() >= limits::kProjects)
    return absl::ResourceExhaustedError(
        absl::StrCat("a workspace may have ", limits::kProjects, " projects"));
  return workspace.add_projects();
}

absl::StatusOr<v1::Workspace*> EditUnarchived(auth::DirectoryTransaction& transaction,
                                              const std::string& name) {
  ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, EditWorkspace(transaction, name));
  if (entry->workspace().archived())
    return absl::FailedPreconditionError("the workspace " + Quote(name) + " is archived");
  return entry->mutable_workspace();
}

// `request` has both of its new names.
absl::Status MoveExperiments(store::Database& database, const auth::Caller& caller,
                             const v1::SetProjectRequest& request) {
  v1::ListExperimentsRequest listing;
  listing.mutable_filter()->set_workspace(request.workspace());
  ASSIGN_OR_RETURN(const std::vector<v1::Experiment> experiments,
                   store::ListExperiments(database, listing, std::nullopt, {.limit = INT32_MAX}));
  v1::ExperimentEdits edits;
  edits.set_project(request.new_name());
  for (const v1::Experiment& experiment : experiments) {
    if (experiment.project() != request.name()) continue;
    const ExperimentId id{experiment.id()};
    RETURN_IF_ERROR(store::EditExperiment(database, id, edits));
    if (request.new_workspace() == request.workspace()) continue;
    if (caller.rights->own_only && experiment.owner() != caller.name)
      return absl::PermissionDeniedError(Reference(id).ToString() + " belongs to " +
                                         experiment.owner());
    RETURN_IF_ERROR(store::MoveExperiment(database, id, request.new_workspace()));
  }
  return absl::OkStatus();
}

absl::Status MoveProject(const auth::Caller& caller, v1::SetProjectRequest request,
                         v1::Workspace& source, v1::Project& project,
                         auth::DirectoryTransaction& transaction) {
  if (request.new_name().empty()) request.set_new_name(request.name());
  if (request.new_workspace().empty()) request.set_new_workspace(request.workspace());
  RETURN_IF_ERROR(authz::CheckRightIn(caller, config::kEditProjects, request.new_workspace()));
  ASSIGN_OR_RETURN(v1::Workspace * target, EditUnarchived(transaction, request.new_workspace()));
  source.mutable_projects()->erase(FindProject(source, request.name()));
  ASSIGN_OR_RETURN(v1::Project * added, AddProject(*target, request.new_name()));
  project.set_name(request.new_name());
  *added = project;
  transaction.AlsoWrite([&caller, request, id = project.id()](store::Database& database) {
    RETURN_IF_ERROR(
        store::MoveProjectNotes(database, id, request.workspace(), request.new_workspace()));
    return MoveExperiments(database, caller, request);
  });
  return absl::OkStatus();
}

}  // namespace

ProjectService::ProjectService(Router& router, auth::Directory& directory, engine::Engine& engine)
    : directory_(directory), engine_(engine) {
  router.Add(*this, &ProjectService::SetProject);
  router.Add(*this, &ProjectService::DeleteProject);
}

absl::StatusOr<v1::Project> ProjectService::SetProject(const Caller& caller,
                                                       const v1::SetProjectRequest& request) {
  RETURN_IF_ERROR(CheckDescription(request.description()));
  const bool moves = !request.new_name().empty() || !request.new_workspace().empty();
  const auto lock = moves ? engine_.LockFinishedWork() : std::unique_lock<std::mutex>();
  v1::Project result;
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::Workspace * workspace,
                         EditUnarchived(transaction, request.workspace()));
        const auto found = FindProject(*workspace, request.name());
        v1::Project* project = found == workspace->mutable_projects()->end() ? nullptr : &*found;
        if (project == nullptr) {
          if (moves || request.has_archived())
            return absl::NotFoundError("there is no project " + Quote(request.name()));
          ASSIGN_OR_RETURN(project, AddProject(*workspace, request.name()));
          project->set_id(transaction.NewId());
          project->set_name(request.name());
          project->set_owner(caller.name);
        }
        if (caller.rights->own_only && project->owner() != caller.name)
          return absl::PermissionDeniedError("the project belongs to " + project->owner());
        if (project->archived() && !request.has_archived())
          return absl::FailedPreconditionError("the project is archived");
        if (request.has_description()) project->set_description(request.description());
        if (request.has_archived()) project->set_archived(request.archived());
        result = *project;
        return moves ? MoveProject(caller, request, *workspace, result, transaction)
                     : absl::OkStatus();
      }));
  return result;
}

absl::StatusOr<v1::Done> ProjectService::DeleteProject(const Caller& caller,
                                                       const v1::DeleteProjectRequest& request) {
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry,
                         EditWorkspace(transaction, request.workspace()));
        v1::Workspace& workspace = *entry->mutable_workspace();
        const auto found = FindProject(workspace, request.name());
        if (found == workspace.mutable_projects()->end())
          return absl::NotFoundError("there is no project " + Quote(request.name()));
        workspace.mutable_projects()->erase(found);
        return absl::OkStatus();
      }));
  return v1::Done();
}

}  // namespace drover::service
