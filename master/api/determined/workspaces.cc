// Workspaces, projects, and the pools that are bound to them.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

std::vector<v1::Experiment> ExperimentsIn(Exchange& x, const v1::Workspace& workspace) {
  return x.CallAllPages<v1::ListExperimentsRequest>({{"filter", {{"workspace", workspace.name()}}}},
                                                    DROVER_ITEMS(experiments));
}

template <typename Record>
Json CommonFields(Exchange& x, const Record& record) {
  return {{"id", record.id()},
          {"name", record.name()},
          {"username", record.owner()},
          {"userId", x.UserId(record.owner())},
          {"immutable", record.id() == kUncategorizedId},
          {"archived", false},
          {"errorMessage", ""},
          {"state", "WORKSPACE_STATE_UNSPECIFIED"}};
}

Json WorkspaceJson(Exchange& x, const v1::Workspace& workspace) {
  Json json = CommonFields(x, workspace);
  json.update({{"name", ToDeterminedWorkspace(workspace.name())},
               {"pinned", false},
               {"numProjects", workspace.projects_size()},
               {"numExperiments", ExperimentsIn(x, workspace).size()}});
  return json;
}

Json ProjectJson(Exchange& x, const v1::Workspace& workspace, const v1::Project& project) {
  int64_t experiments = 0;
  int64_t active = 0;
  int64_t trials = 0;
  for (const v1::Experiment& each : ExperimentsIn(x, workspace)) {
    if ((each.project().empty() ? kUncategorized : each.project()) != project.name()) continue;
    ++experiments;
    active += IsFinished(each.phase()) ? 0 : 1;
    trials += each.trials_created();
  }
  Json json = CommonFields(x, project);
  json.update({{"description", project.description()},
               {"workspaceId", workspace.id()},
               {"workspaceName", ToDeterminedWorkspace(workspace.name())},
               {"key", ""},
               {"notes", Json::array()},
               {"numExperiments", experiments},
               {"numActiveExperiments", active},
               {"numRuns", trials}});
  return json;
}

Json ListWorkspaces(Exchange& x) {
  Json list = Json::array();
  for (const v1::Workspace& each : x.workspaces()) {
    const std::string name = ToDeterminedWorkspace(each.name());
    if (x.MatchesFilter("name", name) && x.MatchesFilter("nameCaseSensitive", name) &&
        x.MatchesFilter("users", each.owner()) &&
        x.MatchesFilter("userIds", absl::StrCat(x.UserId(each.owner()))) &&
        x.MatchesFilter("archived", "false") && x.MatchesFilter("pinned", "false"))
      list.push_back(WorkspaceJson(x, each));
  }
  x.Sort(list, {{"ID", "id"}, {"NAME", "name"}});
  return x.Page("workspaces", list);
}

Json CreateWorkspace(Exchange& x) {
  x.RejectIfPresent({"agentUserGroup", "checkpointStorageConfig", "defaultAuxPool",
                     "defaultComputePool", "clusterNamespaceMeta", "clusterQuotaPairs"});
  const std::string name = FromDeterminedWorkspace(x.body.at("name"));
  if (x.WorkspaceId(name) != 0)
    Must(absl::AlreadyExistsError("there is a workspace " + Quote(name) + " already"));
  return {{"workspace", WorkspaceJson(x, x.Call<v1::SetWorkspaceRequest>({{"name", name}}))},
          {"namespaceBindings", Json::object()}};
}

Json DeleteWorkspace(Exchange& x) {
  x.Call<v1::DeleteWorkspaceRequest>({{"name", x.WorkspaceWithId(x.PathId()).name()}});
  return {{"completed", true}};
}

Json ListProjects(Exchange& x) {
  const v1::Workspace& workspace = x.WorkspaceWithId(x.PathId());
  Json list = Json::array();
  for (const v1::Project& each : workspace.projects()) {
    if (x.MatchesFilter("name", each.name()) && x.MatchesFilter("users", each.owner()) &&
        x.MatchesFilter("userIds", absl::StrCat(x.UserId(each.owner()))) &&
        x.MatchesFilter("archived", "false"))
      list.push_back(ProjectJson(x, workspace, each));
  }
  x.Sort(list,
         {{"ID", "id"}, {"CREATION_TIME", "id"}, {"NAME", "name"}, {"DESCRIPTION", "description"}});
  return x.Page("projects", list);
}

Json SetProject(Exchange& x, const v1::Workspace& workspace, const std::string& name) {
  const Json fields = {{"workspace", workspace.name()},
                       {"name", name},
                       {"description", x.body.value("description", Json())}};
  return {{"project", ProjectJson(x, workspace, x.Call<v1::SetProjectRequest>(fields))}};
}

Json CreateProject(Exchange& x) {
  x.RejectIfPresent({"key"});
  const v1::Workspace& workspace = x.WorkspaceWithId(x.PathId());
  for (const v1::Project& each : workspace.projects()) {
    if (x.body.at("name") == each.name())
      Must(absl::AlreadyExistsError("there is a project " + Quote(each.name()) + " already"));
  }
  return SetProject(x, workspace, x.body.at("name"));
}

Json ShowProject(Exchange& x) {
  const auto [workspace, project] = ProjectWithId(x, x.PathId());
  return {{"project", ProjectJson(x, workspace, project)}};
}

Json ChangeProject(Exchange& x) {
  x.RejectIfPresent({"key", "name"});
  const auto [workspace, project] = ProjectWithId(x, x.PathId());
  return SetProject(x, workspace, project.name());
}

Json DeleteProject(Exchange& x) {
  const auto [workspace, project] = ProjectWithId(x, x.PathId());
  x.Call<v1::DeleteProjectRequest>({{"workspace", workspace.name()}, {"name", project.name()}});
  return {{"completed", true}};
}

bool IsBound(const v1::Workspace& workspace, const std::string& pool) {
  return std::count(workspace.pools().begin(), workspace.pools().end(), pool) > 0;
}

Json ListBindings(Exchange& x) {
  Json ids = Json::array();
  for (const v1::Workspace& each : x.workspaces()) {
    if (IsBound(each, x.PathParam())) ids.push_back(each.id());
  }
  return x.Page("workspaceIds", ids);
}

// POST adds bindings, DELETE removes them, and PUT replaces them. New bindings are made first, so
// that the pool is never briefly open to every workspace.
Json ChangeBindings(Exchange& x) {
  std::set<int64_t> named = x.body.value("workspaceIds", std::set<int64_t>());
  for (const std::string name : x.body.value("workspaceNames", Json())) {
    if (x.WorkspaceId(FromDeterminedWorkspace(name)) == 0)
      ThrowNotFound("workspace " + Quote(name));
    named.insert(x.WorkspaceId(FromDeterminedWorkspace(name)));
  }
  const auto change = [&](const v1::Workspace& workspace, const char* how) {
    x.Call<v1::SetWorkspaceRequest>(
        {{"name", workspace.name()}, {how, Json::array({x.PathParam()})}});
  };
  for (const int64_t id : named)
    change(x.WorkspaceWithId(id), x.request.method == "DELETE" ? "unbind" : "bind");
  for (const v1::Workspace& each : x.workspaces()) {
    if (x.request.method == "PUT" && IsBound(each, x.PathParam()) && !named.contains(each.id()))
      change(each, "unbind");
  }
  return Json::object();
}

Json ListUsablePools(Exchange& x) {
  const v1::Workspace& workspace = x.WorkspaceWithId(x.PathId());
  const v1::ListPoolsResponse all = x.Call<v1::ListPoolsRequest>();
  Json names = Json::array();
  for (const v1::Pool& pool : all.pools()) {
    const auto is_bound = [&](const v1::Workspace& each) { return IsBound(each, pool.name()); };
    if (is_bound(workspace) || std::ranges::none_of(x.workspaces(), is_bound))
      names.push_back(pool.name());
  }
  return x.Page("resourcePools", names);
}

}  // namespace

std::pair<v1::Workspace, v1::Project> ProjectWithId(Exchange& x, int64_t id) {
  for (const v1::Workspace& workspace : x.workspaces()) {
    for (const v1::Project& project : workspace.projects()) {
      if (project.id() == id) return {workspace, project};
    }
  }
  ThrowNotFound(absl::StrCat("project ", id));
}

Routes WorkspaceRoutes() {
  return {
      {"GET", "/workspaces", ListWorkspaces},
      {"POST", "/workspaces", CreateWorkspace},
      {"GET", "/workspaces/*",
       [](Exchange& x) {
         return Json{{"workspace", WorkspaceJson(x, x.WorkspaceWithId(x.PathId()))}};
       }},
      {"DELETE", "/workspaces/*", DeleteWorkspace},
      {"GET", "/workspaces/*/projects", ListProjects},
      {"POST", "/workspaces/*/projects", CreateProject},
      {"GET", "/workspaces/*/available-resource-pools", ListUsablePools},
      {"GET", "/workspaces/*/list-namespace-bindings",
       [](Exchange& /*x*/) {
         return Json{{"namespaceBindings", Json::object()}};
       }},
      {"GET", "/projects/*", ShowProject},
      {"PATCH", "/projects/*", ChangeProject},
      {"DELETE", "/projects/*", DeleteProject},
      {"GET", "/resource-pools/*/workspace-bindings", ListBindings},
      {"POST", "/resource-pools/*/workspace-bindings", ChangeBindings},
      {"PUT", "/resource-pools/*/workspace-bindings", ChangeBindings},
      {"DELETE", "/resource-pools/*/workspace-bindings", ChangeBindings},
  };
}

}  // namespace drover::determined
