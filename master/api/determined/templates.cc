// Templates, which are the parts that configs have in common.

#include "master/api/determined/note_collection.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

NoteCollection Templates(Exchange& x) { return {x, "template"}; }

Json TemplateJson(const NoteCollection& collection, const v1::Note& note) {
  return {{"name", collection.NameOf(note)},
          {"workspaceId", collection.WorkspaceIdOf(note)},
          {"config", Json::parse(note.json())}};
}
Json TemplateResponse(Exchange& x, const v1::Note& note) {
  return {{"template", TemplateJson(Templates(x), note)}};
}

Json ListTemplates(Exchange& x) {
  const NoteCollection collection = Templates(x);
  Json list = Json::array();
  for (const v1::Note& note : collection.All()) {
    if (x.MatchesSubstring("name", collection.NameOf(note)) &&
        x.MatchesFilter("workspaceIds", absl::StrCat(collection.WorkspaceIdOf(note))))
      list.push_back(TemplateJson(collection, note));
  }
  x.Sort(list, {{"NAME", "name"}});
  return x.Page("templates", list);
}

Json CreateTemplate(Exchange& x) {
  const int64_t id = x.body.value("workspaceId", int64_t{0});
  if (!x.body.at("config").is_object()) Must(Invalid("config: must be a map"));
  return TemplateResponse(
      x, Templates(x).Add(id == 0 ? kDefaultWorkspace : x.WorkspaceWithId(id).name(), x.PathParam(),
                          x.body["config"]));
}

// Joins the template's list at `path` with the config's. The config's entries come last, and
// replace those of the template with the same `unique` key.
void JoinLists(const Json& base, const char* path, const char* unique, Json& config) {
  const Json::json_pointer at(path);
  if (!base.contains(at) || !base[at].is_array() || !config[at].is_array() ||
      base[at] == config[at])
    return;
  Json joined = Json::array();
  for (const Json& entry : base[at]) {
    const auto same = [&](const Json& other) {
      return other.is_object() && entry.is_object() &&
             other.value(unique, Json()) == entry.value(unique, Json());
    };
    if (std::none_of(config[at].begin(), config[at].end(), same)) joined.push_back(entry);
  }
  joined.insert(joined.end(), config[at].begin(), config[at].end());
  config[at] = joined;
}

}  // namespace

Json WithTemplate(Exchange& x, const std::string& name, const Json& config) {
  if (name.empty()) return config;
  const Json base = Json::parse(Templates(x).Get(name).json());
  Json merged = base;
  // A searcher or storage of another kind has other keys, so the template's section is dropped.
  for (const auto& [section, kind] :
       {std::pair("searcher", "/name"), {"checkpoint_storage", "/type"}}) {
    const Json::json_pointer at(absl::StrCat("/", section, kind));
    if (config.contains(at) && base.contains(at) && config[at] != base[at]) merged.erase(section);
  }
  merged.merge_patch(config);
  JoinLists(base, "/bind_mounts", "container_path", merged);
  JoinLists(base, "/resources/devices", "container_path", merged);
  JoinLists(base, "/environment/environment_variables", "", merged);
  return merged;
}

Routes TemplateRoutes() {
  return {
      {"GET", "/templates", ListTemplates},
      {"GET", "/templates/*",
       [](Exchange& x) { return TemplateResponse(x, Templates(x).Get(x.PathParam())); }},
      {"POST", "/templates/*", CreateTemplate},
      {"PATCH", "/templates/*",
       [](Exchange& x) {
         return TemplateResponse(x, Templates(x).Replace(Templates(x).Get(x.PathParam()), x.body));
       }},
      {"PATCH", "/template/rename",
       [](Exchange& x) {
         const v1::Note note = Templates(x).Get(x.body.at("oldName"));
         return TemplateResponse(
             x, Templates(x).Move(note, Json::parse(note.json()), "", x.body.at("newName")));
       }},
      {"DELETE", "/templates/*",
       [](Exchange& x) {
         return EmptyResponse(Templates(x).Replace(Templates(x).Get(x.PathParam()), nullptr));
       }},
  };
}

}  // namespace drover::determined
