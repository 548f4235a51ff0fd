// Workspaces and their settings.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

std::string PinKey(Exchange& x) {
  return absl::StrCat("determined/pin/", x.UserId(x.cluster.user()));
}

bool IsPinned(Exchange& x, const v1::Workspace& workspace) {
  const auto notes = x.requester.Call(MakeMessage<v1::ListNotesRequest>(
      {{"about", "workspace/" + workspace.name()}, {"key_prefix", PinKey(x)}}));
  return notes.ok() && std::ranges::any_of(notes->notes(), [&](const v1::Note& note) {
           return note.key() == PinKey(x) && note.json() == "true";
         });
}

Json RunAsJson(const v1::RunAs& run_as) {
  Json json;
  if (run_as.has_uid()) json.update({{"agentUid", run_as.uid()}, {"agentUser", run_as.name()}});
  if (run_as.has_gid()) json.update({{"agentGid", run_as.gid()}, {"agentGroup", run_as.group()}});
  return json;
}

Json WorkspaceJson(Exchange& x, const v1::Workspace& workspace) {
  Json json = OwnedRecordJson(x, workspace);
  const std::string& storage = workspace.checkpoint_storage_json();
  json.update({{"name", ToDeterminedWorkspace(workspace.name())},
               {"pinned", IsPinned(x, workspace)},
               {"agentUserGroup", RunAsJson(workspace.run_as())},
               {"checkpointStorageConfig", storage.empty() ? Json() : Json::parse(storage)},
               {"defaultComputePool", workspace.compute_pool()},
               {"defaultAuxPool", workspace.aux_pool()},
               {"numProjects", workspace.projects_size()},
               {"numExperiments", ExperimentsIn(x, workspace).size()}});
  return json;
}

Json ListWorkspaces(Exchange& x) {
  Json list = Json::array();
  for (const v1::Workspace& each : x.workspaces()) {
    const std::string name = ToDeterminedWorkspace(each.name());
    if (x.MatchesFilter("name", name) && x.MatchesFilter("nameCaseSensitive", name) &&
        x.MatchesFilter("users", each.owner()) &&
        x.MatchesFilter("userIds", absl::StrCat(x.UserId(each.owner()))) &&
        x.MatchesFilter("archived", Json(each.archived()).dump()) &&
        (x.Query("pinned").empty() || x.MatchesFilter("pinned", Json(IsPinned(x, each)).dump())))
      list.push_back({{"id", each.id()}, {"name", name}});
  }
  x.Sort(list, {{"ID", "id"}, {"NAME", "name"}});
  Json page = x.Page("workspaces", list);
  for (Json& each : page["workspaces"]) each = WorkspaceJson(x, x.WorkspaceWithId(each["id"]));
  return page;
}

// Clients may send back all that they have read, so only what differs from `before` is set.
Json SettingsFrom(Exchange& x, const v1::Workspace& before) {
  x.RejectIfPresent({"clusterNamespaceMeta", "clusterQuotaPairs"});
  Json request = {{"name", before.name()}};
  Json account = x.body["agentUserGroup"];
  if (account.is_object())
    std::erase_if(account.get_ref<Json::object_t&>(),
                  [](const auto& entry) { return entry.second.is_null(); });
  if (!account.empty() && account != RunAsJson(before.run_as())) {
    if (account.contains("agentUid") != account.contains("agentUser") ||
        account.contains("agentGid") != account.contains("agentGroup"))
      Must(Invalid("agentUserGroup: a number and its name go together"));
    Json all = RunAsJson(before.run_as());
    all.update(account);
    request["run_as"] = {{"uid", all["agentUid"]},
                         {"name", all["agentUser"]},
                         {"gid", all["agentGid"]},
                         {"group", all["agentGroup"]}};
  }
  if (const Json& storage = x.body["checkpointStorageConfig"];
      !storage.is_null() && storage.dump() != before.checkpoint_storage_json())
    request["checkpoint_storage_json"] = storage.dump();
  for (const auto& [key, role] : {std::pair("compute_pool", "Compute"), {"aux_pool", "Aux"}}) {
    request[key] = x.body[absl::StrCat("default", role, "ResourcePool")];
    if (const Json& older = x.body[absl::StrCat("default", role, "Pool")];
        request[key].is_null() && older != "")
      request[key] = older;
  }
  return request;
}

void SetPinned(Exchange& x, const std::string& workspace, bool pinned) {
  x.WriteNote("workspace/" + workspace, PinKey(x), pinned);
}

Json WorkspaceResponse(Exchange& x, const v1::Workspace& workspace) {
  return {{"workspace", WorkspaceJson(x, workspace)}, {"namespaceBindings", Json::object()}};
}

Json CreateWorkspace(Exchange& x) {
  v1::Workspace blank;
  blank.set_name(FromDeterminedWorkspace(x.body.at("name")));
  if (x.WorkspaceId(blank.name()) != 0)
    Must(absl::AlreadyExistsError("there is a workspace " + Quote(blank.name()) + " already"));
  const v1::Workspace made = x.Call<v1::SetWorkspaceRequest>(SettingsFrom(x, blank));
  // Under roles, its creator may have no right in it.
  x.requester
      .Call(MakeMessage<v1::SetNoteRequest>(
          {{"about", "workspace/" + made.name()}, {"key", PinKey(x)}, {"json", "true"}}))
      .IgnoreError();
  return WorkspaceResponse(x, made);
}

Json ChangeWorkspace(Exchange& x) {
  const v1::Workspace& before = x.WorkspaceWithId(x.PathId());
  if (before.archived()) Must(absl::FailedPreconditionError("the workspace is archived"));
  Json request = SettingsFrom(x, before);
  request["new_name"] = FromDeterminedWorkspace(x.BodyText("name"));
  if (before.id() == kUncategorizedId && request["new_name"] != "" &&
      request["new_name"] != before.name())
    Must(absl::FailedPreconditionError("this workspace cannot be renamed"));
  x.Call<v1::SetWorkspaceRequest>(request);
  x.ForgetDirectory();
  return WorkspaceResponse(x, x.WorkspaceWithId(x.PathId()));
}

void RefuseForUncategorized(Exchange& x) {
  if (x.PathId() != kUncategorizedId) return;
  constexpr char kText[] = "Uncategorized cannot be archived or deleted";
  Must(x.cluster.admin() ? absl::FailedPreconditionError(kText)
                         : absl::PermissionDeniedError(kText));
}

Json SetWorkspaceArchived(Exchange& x, bool archived) {
  RefuseForUncategorized(x);
  return EmptyResponse(x.Call<v1::SetWorkspaceRequest>(
      {{"name", x.WorkspaceWithId(x.PathId()).name()}, {"archived", archived}}));
}

// As in Determined, its experiments and webhooks go with it, and its other tasks are killed.
Json DeleteWorkspace(Exchange& x) {
  RefuseForUncategorized(x);
  const v1::Workspace& workspace = x.WorkspaceWithId(x.PathId());
  // This changes nothing, and fails for a caller who could not delete the workspace.
  x.Call<v1::SetWorkspaceRequest>({{"name", workspace.name()}});
  if (!x.Notes("workspace/" + workspace.name(), "model/").empty())
    Must(absl::FailedPreconditionError("the workspace has models; move or delete them first"));
  // Whatever would refuse the deletion in the end must do so before anything is deleted.
  if (!workspace.pools().empty() && !x.cluster.admin())
    Must(absl::PermissionDeniedError(
        "only an admin may delete a workspace that pools are bound to"));
  for (const v1::Object& object :
       x.CallAllPages<v1::ListObjectsRequest>(Json::object(), DROVER_ITEMS(objects))) {
    if (const ObjectKey key = Must(ObjectKey::Parse(object.key()));
        !key.is_global() && key.workspace == workspace.name())
      Must(
          absl::FailedPreconditionError("the workspace has " + object.key() + "; delete it first"));
  }
  DeleteWork(x, ExperimentsIn(x, workspace),
             x.CallAllPages<v1::ListJobsRequest>(
                 {{"without_trials", true},
                  {"filter", {{"workspace", workspace.name()}, {"phases", LivePhases()}}}},
                 DROVER_ITEMS(jobs)));
  const v1::ListWebhooksResponse hooks = x.Call<v1::ListWebhooksRequest>();
  for (const v1::Webhook& hook : hooks.webhooks()) {
    if (hook.workspace() == workspace.name()) x.Call<v1::DeleteWebhookRequest>({{"id", hook.id()}});
  }
  x.Call<v1::DeleteWorkspaceRequest>({{"name", workspace.name()}});
  return {{"completed", true}};
}

Json Pin(Exchange& x, bool pinned) {
  SetPinned(x, x.WorkspaceWithId(x.PathId()).name(), pinned);
  return Json::object();
}

}  // namespace

std::vector<v1::Experiment> ExperimentsIn(Exchange& x, const v1::Workspace& workspace) {
  return x.CallAllPages<v1::ListExperimentsRequest>({{"filter", {{"workspace", workspace.name()}}}},
                                                    DROVER_ITEMS(experiments));
}

Routes WorkspaceRoutes() {
  return {
      {"GET", "/workspaces", ListWorkspaces},
      {"POST", "/workspaces", CreateWorkspace},
      {"GET", "/workspaces/*",
       [](Exchange& x) { return WorkspaceResponse(x, x.WorkspaceWithId(x.PathId())); }},
      {"PATCH", "/workspaces/*", ChangeWorkspace},
      {"DELETE", "/workspaces/*", DeleteWorkspace},
      {"POST", "/workspaces/*/archive", [](Exchange& x) { return SetWorkspaceArchived(x, true); }},
      {"POST", "/workspaces/*/unarchive",
       [](Exchange& x) { return SetWorkspaceArchived(x, false); }},
      {"POST", "/workspaces/*/pin", [](Exchange& x) { return Pin(x, true); }},
      {"POST", "/workspaces/*/unpin", [](Exchange& x) { return Pin(x, false); }},
      {"GET", "/roles/workspace/*",
       [](Exchange& x) { return MembersJson(x, x.WorkspaceWithId(x.PathId())); }},
      {"GET", "/workspaces/*/list-namespace-bindings",
       [](Exchange& /*x*/) {
         return Json{{"namespaceBindings", Json::object()}};
       }},
  };
}

}  // namespace drover::determined
