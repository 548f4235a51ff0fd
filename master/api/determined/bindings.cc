// The pools that are bound to workspaces.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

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

Routes BindingRoutes() {
  return {
      {"GET", "/workspaces/*/available-resource-pools", ListUsablePools},
      {"GET", "/resource-pools/*/workspace-bindings", ListBindings},
      {"POST", "/resource-pools/*/workspace-bindings", ChangeBindings},
      {"PUT", "/resource-pools/*/workspace-bindings", ChangeBindings},
      {"DELETE", "/resource-pools/*/workspace-bindings", ChangeBindings},
  };
}

}  // namespace drover::determined
