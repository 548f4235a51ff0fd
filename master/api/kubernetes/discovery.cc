// The documents from which a client learns what is served.

#include <absl/algorithm/container.h>

#include "master/api/kubernetes/handlers.h"

namespace drover::kubernetes_api {
namespace {

void AddToResourceList(const Resource& resource, Json& list) {
  Json entry = {{"name", resource.plural},
                {"singularName", absl::AsciiStrToLower(resource.kind)},
                {"kind", resource.kind},
                {"namespaced", resource.namespaced},
                {"shortNames", resource.short_names},
                {"verbs", {"get", "list", "watch"}}};
  if (!resource.is_read_only()) {
    for (const char* verb : {"create", "delete", "patch", "update"}) entry["verbs"].push_back(verb);
  }
  if (resource.is_job || resource.kind.starts_with("Cron")) entry["categories"].push_back("all");
  list["resources"].push_back(entry);
  if (resource.source != Resource::kPods) return;
  for (const auto& [name, kind] : {std::pair("pods/log", "Pod"),
                                   {"pods/exec", "PodExecOptions"},
                                   {"pods/portforward", "PodPortForwardOptions"}})
    list["resources"].push_back({{"name", name},
                                 {"singularName", ""},
                                 {"kind", kind},
                                 {"namespaced", true},
                                 {"verbs", Json::array({"get"})}});
}

// kubectl leaves validation to the server if a kind's patch takes `fieldValidation`.
void AddToOpenApi(const Resource& resource, const std::string& version, const std::string& root,
                  Json& document) {
  const Json kind = {{"group", resource.group}, {"version", version}, {"kind", resource.kind}};
  const Json any_object = {{"type", "object"}, {"x-kubernetes-preserve-unknown-fields", true}};
  Json patch = {{"x-kubernetes-action", "patch"}, {"x-kubernetes-group-version-kind", kind}};
  for (const char* name : {"dryRun", "fieldValidation"})
    patch["parameters"].push_back(
        {{"name", name}, {"in", "query"}, {"schema", {{"type", "string"}}}});
  patch["requestBody"]["content"]["application/merge-patch+json"]["schema"] = any_object;
  patch["responses"]["200"]["description"] = "OK";
  document["paths"][absl::StrCat(root, resource.namespaced ? "/namespaces/{namespace}/" : "/",
                                 resource.plural, "/{name}")]["patch"] = patch;
  Json& schema = document["components"]["schemas"][resource.kind] = any_object;
  schema["description"] = "Drover's manual lists its keys, under \"Kinds\".";
  schema["x-kubernetes-group-version-kind"].push_back(kind);
}

std::map<std::string, Json> MakeDocuments() {
  std::map<std::string, Json> all;
  // The release of Kubernetes whose clients the tests use.
  all["/version"] = {{"major", "1"}, {"minor", "34"}, {"gitVersion", "v1.34.0+drover"}};
  for (const char* key :
       {"buildDate", "compiler", "gitCommit", "gitTreeState", "goVersion", "platform"})
    all["/version"][key] = "";
  all["/api"] = {{"kind", "APIVersions"},
                 {"versions", Json::array({"v1"})},
                 {"serverAddressByClientCIDRs", Json::array()}};
  std::vector<std::string> groups;
  for (const Resource& resource : Resources()) {
    for (const std::string& version : resource.versions) {
      const std::string group_version = resource.ApiVersion(version);
      const std::string root = (resource.group.empty() ? "/api/" : "/apis/") + group_version;
      const bool is_new = !all.contains(root);
      all[root].update(
          {{"apiVersion", "v1"}, {"kind", "APIResourceList"}, {"groupVersion", group_version}});
      AddToResourceList(resource, all[root]);
      Json& open_api = all["/openapi/v3" + root];
      open_api.update(
          {{"openapi", "3.0.0"}, {"info", {{"title", "Drover"}, {"version", version}}}});
      AddToOpenApi(resource, version, root, open_api);
      all["/openapi/v3"]["paths"][root.substr(1)]["serverRelativeURL"] = "/openapi/v3" + root;
      if (resource.group.empty() || !is_new) continue;
      if (!absl::c_linear_search(groups, resource.group)) groups.push_back(resource.group);
      Json& group = all["/apis/" + resource.group];
      group.update({{"apiVersion", "v1"}, {"kind", "APIGroup"}, {"name", resource.group}});
      group["versions"].push_back({{"groupVersion", group_version}, {"version", version}});
      group["preferredVersion"] = group["versions"][0];
    }
  }
  all["/apis"] = {{"apiVersion", "v1"}, {"kind", "APIGroupList"}};
  for (const std::string& group : groups) all["/apis"]["groups"].push_back(all["/apis/" + group]);
  return all;
}

}  // namespace

Json DiscoveryDocument(const std::string& path) {
  static const std::map<std::string, Json> kDocuments = MakeDocuments();
  const auto found = kDocuments.find(path);
  return found == kDocuments.end() ? Json() : found->second;
}

}  // namespace drover::kubernetes_api
