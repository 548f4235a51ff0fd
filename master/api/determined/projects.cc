// Projects and their notes.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

std::string NotesKey(const v1::Project& project) {
  return absl::StrCat("determined/project-notes/", project.id());
}

bool IsIn(const v1::Project& project, const v1::Experiment& experiment) {
  return (experiment.project().empty() ? kUncategorized : experiment.project()) == project.name();
}

Json ProjectJson(Exchange& x, const v1::Workspace& workspace, const v1::Project& project,
                 const std::vector<v1::Experiment>& of_workspace) {
  int64_t experiments = 0;
  int64_t active = 0;
  int64_t trials = 0;
  for (const v1::Experiment& each : of_workspace) {
    if (!IsIn(project, each)) continue;
    ++experiments;
    active += IsFinished(each.phase()) ? 0 : 1;
    trials += each.trials_created();
  }
  Json json = OwnedRecordJson(x, project);
  json.update({{"description", project.description()},
               {"archived", project.archived() || workspace.archived()},
               {"workspaceId", workspace.id()},
               {"workspaceName", ToDeterminedWorkspace(workspace.name())},
               {"key", ""},
               {"notes", ProjectNotes(x, workspace, project)},
               {"numExperiments", experiments},
               {"numActiveExperiments", active},
               {"numRuns", trials}});
  return json;
}

Json ProjectResponse(Exchange& x, const v1::Workspace& workspace, const v1::Project& project) {
  return {{"project", ProjectJson(x, workspace, project, ExperimentsIn(x, workspace))}};
}

Json ListProjects(Exchange& x) {
  const v1::Workspace& workspace = x.WorkspaceWithId(x.PathId());
  const std::vector<v1::Experiment> experiments = ExperimentsIn(x, workspace);
  Json list = Json::array();
  for (const v1::Project& each : workspace.projects()) {
    if (x.MatchesFilter("name", each.name()) && x.MatchesFilter("users", each.owner()) &&
        x.MatchesFilter("userIds", absl::StrCat(x.UserId(each.owner()))) &&
        x.MatchesFilter("archived", Json(each.archived()).dump()))
      list.push_back(ProjectJson(x, workspace, each, experiments));
  }
  std::sort(list.begin(), list.end(),
            [](const Json& a, const Json& b) { return a["id"] < b["id"]; });
  x.Sort(list,
         {{"ID", "id"}, {"CREATION_TIME", "id"}, {"NAME", "name"}, {"DESCRIPTION", "description"}});
  return x.Page("projects", list);
}

const v1::Workspace& WorkspaceForProjects(Exchange& x, int64_t id) {
  if (id == kUncategorizedId)
    Must(absl::FailedPreconditionError("Uncategorized takes no projects; use another workspace"));
  return x.WorkspaceWithId(id);
}

Json CreateProject(Exchange& x) {
  x.RejectIfPresent({"key"});
  const v1::Workspace& workspace = WorkspaceForProjects(x, x.PathId());
  for (const v1::Project& each : workspace.projects()) {
    if (x.body.at("name") == each.name())
      Must(absl::AlreadyExistsError("there is a project " + Quote(each.name()) + " already"));
  }
  return ProjectResponse(x, workspace,
                         x.Call<v1::SetProjectRequest>({{"workspace", workspace.name()},
                                                        {"name", x.body.at("name")},
                                                        {"description", x.body["description"]}}));
}

// Returns the project in the path, as the fields that name it in a call.
Json ProjectToChange(Exchange& x) {
  constexpr char kText[] = "Uncategorized cannot be changed";
  if (x.PathId() == kUncategorizedId)
    Must(x.cluster.admin() || x.request.method == "PATCH" ? absl::FailedPreconditionError(kText)
                                                          : absl::PermissionDeniedError(kText));
  const auto [workspace, project] = ProjectWithId(x, x.PathId());
  return {{"workspace", workspace.name()}, {"name", project.name()}};
}

Json ChangeProject(Exchange& x) {
  x.RejectIfPresent({"key"});
  Json request = ProjectToChange(x);
  request["description"] = x.body["description"];
  if (x.body["name"] != request["name"]) request["new_name"] = x.body["name"];
  return ProjectResponse(x, ProjectWithId(x, x.PathId()).first,
                         x.Call<v1::SetProjectRequest>(request));
}

Json SetProjectArchived(Exchange& x, bool archived) {
  Json request = ProjectToChange(x);
  request["archived"] = archived;
  return EmptyResponse(x.Call<v1::SetProjectRequest>(request));
}

Json MoveProject(Exchange& x) {
  Json request = ProjectToChange(x);
  request["new_workspace"] = WorkspaceForProjects(x, x.body.at("destinationWorkspaceId")).name();
  return EmptyResponse(x.Call<v1::SetProjectRequest>(request));
}

// As in Determined, its experiments go with it.
Json DeleteProject(Exchange& x) {
  const Json request = ProjectToChange(x);
  // This changes nothing, and fails for a caller who could not delete the project.
  x.Call<v1::SetWorkspaceRequest>({{"name", request["workspace"]}});
  DeleteWork(x, ExperimentsOfProject(x, x.PathId()), {});
  x.Call<v1::DeleteProjectRequest>(request);
  return {{"completed", true}};
}

// POST adds one note, and PUT replaces all.
Json ChangeNotes(Exchange& x) {
  const auto [workspace, project] = ProjectWithId(x, x.PathId());
  const bool adds = x.request.method == "POST";
  Json notes = adds ? ProjectNotes(x, workspace, project) : Json::array();
  for (const Json& note : adds ? Json::array({x.body}) : x.body.at("notes"))
    notes.push_back({{"name", note.at("name").get<std::string>()},
                     {"contents", note.at("contents").get<std::string>()}});
  x.WriteNote("workspace/" + workspace.name(), NotesKey(project), notes);
  return {{"notes", notes}};
}

}  // namespace

Json ProjectNotes(Exchange& x, const v1::Workspace& workspace, const v1::Project& project) {
  const Json notes = x.ReadNote("workspace/" + workspace.name(), NotesKey(project));
  return notes.is_array() ? notes : Json::array();
}

std::pair<v1::Workspace, v1::Project> ProjectWithId(Exchange& x, int64_t id) {
  for (const v1::Workspace& workspace : x.workspaces()) {
    for (const v1::Project& project : workspace.projects()) {
      if (project.id() == id) return {workspace, project};
    }
  }
  ThrowNotFound(absl::StrCat("project ", id));
}

v1::Project ProjectOf(Exchange& x, const v1::Experiment& experiment) {
  for (const v1::Workspace& workspace : x.workspaces()) {
    if (workspace.name() != experiment.workspace()) continue;
    for (const v1::Project& project : workspace.projects()) {
      if (IsIn(project, experiment)) return project;
    }
  }
  v1::Project none;
  none.set_id(kUncategorizedId);
  return none;
}

bool IsParentArchived(Exchange& x, const v1::Experiment& experiment) {
  const int64_t workspace = x.WorkspaceId(experiment.workspace());
  return ProjectOf(x, experiment).archived() ||
         (workspace != 0 && x.WorkspaceWithId(workspace).archived());
}

std::vector<v1::Experiment> ExperimentsOfProject(Exchange& x, int64_t project) {
  // Experiments without a project of their own are in Uncategorized, whatever their workspace.
  std::vector<v1::Experiment> experiments = ExperimentsIn(
      x, project > kUncategorizedId ? ProjectWithId(x, project).first : v1::Workspace());
  std::erase_if(experiments, [&](const v1::Experiment& each) {
    return project > 0 && ProjectOf(x, each).id() != project;
  });
  return experiments;
}

Routes ProjectRoutes() {
  return {
      {"GET", "/workspaces/*/projects", ListProjects},
      {"POST", "/workspaces/*/projects", CreateProject},
      {"GET", "/projects/*",
       [](Exchange& x) {
         const auto [workspace, project] = ProjectWithId(x, x.PathId());
         return ProjectResponse(x, workspace, project);
       }},
      {"PATCH", "/projects/*", ChangeProject},
      {"DELETE", "/projects/*", DeleteProject},
      {"POST", "/projects/*/archive", [](Exchange& x) { return SetProjectArchived(x, true); }},
      {"POST", "/projects/*/unarchive", [](Exchange& x) { return SetProjectArchived(x, false); }},
      {"POST", "/projects/*/move", MoveProject},
      {"POST", "/projects/*/notes", ChangeNotes},
      {"PUT", "/projects/*/notes", ChangeNotes},
  };
}

}  // namespace drover::determined
