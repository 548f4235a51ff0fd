// The model registry. A model is one note, with its versions in it.

#include <cstring>

#include "master/api/determined/note_collection.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

NoteCollection Models(Exchange& x) { return {x, "model"}; }

// Returns the model that the path names, by its name or its identifier.
v1::Note ModelInPath(Exchange& x) {
  if (int64_t id = 0; absl::SimpleAtoi(x.PathParam(), &id)) {
    for (v1::Note& note : Models(x).All()) {
      if (note.id() == id) return std::move(note);
    }
  }
  return Models(x).Get(x.PathParam());
}

}  // namespace

Json ModelJson(Exchange& x, const v1::Note& note) {
  Json model = Json::parse(note.json());
  model.update({{"id", note.id()},
                {"name", Models(x).NameOf(note)},
                {"workspaceId", Models(x).WorkspaceIdOf(note)},
                {"username", note.owner()},
                {"userId", x.UserId(note.owner())},
                {"creationTime", TimeOf(note.create_time())},
                {"lastUpdatedTime", TimeOf(note.update_time())},
                {"numVersions", model["versions"].size()}});
  model.erase("versions");
  model.erase("lastVersion");
  return model;
}

namespace {

void CopyFields(const Json& from, std::initializer_list<const char*> keys, Json& to) {
  for (const char* key : keys) {
    if (from.value(key, Json()).is_null()) continue;
    if (from[key].type() != to[key].type())
      Must(Invalid(key, ": must be of type ", to[key].type_name()));
    to[key] = from[key];
  }
}

// Returns the workspace that the body names, or "".
std::string WorkspaceInBody(Exchange& x) {
  if (!x.body["workspaceId"].is_null()) return x.WorkspaceWithId(x.body["workspaceId"]).name();
  const std::string name = FromDeterminedWorkspace(x.BodyText("workspaceName"));
  if (!name.empty() && x.WorkspaceId(name) == 0) ThrowNotFound("workspace " + Quote(name));
  return name;
}

Json CreateModel(Exchange& x) {
  Json model = {{"description", ""},       {"notes", ""},
                {"labels", Json::array()}, {"metadata", Json::object()},
                {"archived", false},       {"versions", Json::object()},
                {"lastVersion", 0}};
  CopyFields(x.body, {"description", "notes", "labels", "metadata"}, model);
  const std::string workspace = WorkspaceInBody(x);
  return {{"model", ModelJson(x, Models(x).Add(workspace.empty() ? kDefaultWorkspace : workspace,
                                               x.body.at("name"), model))}};
}

Json ListModels(Exchange& x) {
  Json list = Json::array();
  for (const v1::Note& note : Models(x).All()) {
    const Json model = ModelJson(x, note);
    const std::set<std::string> labels = model["labels"];
    if (x.MatchesSubstring("name", model["name"]) &&
        x.MatchesSubstring("description", model["description"]) &&
        x.MatchesFilter("id", model["id"].dump()) &&
        x.MatchesFilter("archived", model["archived"].dump()) &&
        x.MatchesFilter("users", note.owner()) &&
        x.MatchesFilter("userIds", model["userId"].dump()) &&
        x.MatchesFilter("workspaceIds", model["workspaceId"].dump()) &&
        x.MatchesFilter("workspaceNames",
                        ToDeterminedWorkspace(note.about().substr(strlen("workspace/")))) &&
        std::ranges::includes(labels, x.QueryAll("labels")))
      list.push_back(model);
  }
  x.Sort(list, {{"NAME", "name"},
                {"DESCRIPTION", "description"},
                {"CREATION_TIME", "creationTime"},
                {"LAST_UPDATED_TIME", "lastUpdatedTime"},
                {"NUM_VERSIONS", "numVersions"},
                {"WORKSPACE", "workspaceId"}});
  return x.Page("models", list);
}

Json ListModelLabels(Exchange& x) {
  std::map<std::string, int> uses;
  for (const v1::Note& note : Models(x).All()) {
    if (!x.MatchesFilter("workspaceId", absl::StrCat(Models(x).WorkspaceIdOf(note)))) continue;
    for (const std::string& label :
         Json::parse(note.json()).at("labels").get<std::set<std::string>>())
      ++uses[label];
  }
  std::vector<std::string> labels;
  labels.reserve(uses.size());
  for (const auto& entry : uses) labels.push_back(entry.first);
  std::ranges::stable_sort(labels, std::greater(),
                           [&](const std::string& label) { return uses[label]; });
  return {{"labels", labels}};
}

template <typename Change>
v1::Note ChangeModel(Exchange& x, Change change) {
  const v1::Note note = ModelInPath(x);
  Json model = Json::parse(note.json());
  change(model);
  return Models(x).Replace(note, model);
}

Json PatchModel(Exchange& x) {
  const v1::Note note = ModelInPath(x);
  Json model = Json::parse(note.json());
  CopyFields(x.body, {"description", "notes", "labels", "metadata"}, model);
  return {
      {"model", ModelJson(x, Models(x).Move(note, model, WorkspaceInBody(x), x.BodyText("name")))}};
}

Json SetModelArchived(Exchange& x, bool archived) {
  return EmptyResponse(ChangeModel(x, [&](Json& model) { model["archived"] = archived; }));
}

Json& VersionIn(Json& model, const std::string& number) {
  if (!model["versions"].contains(number)) ThrowNotFound("version " + Quote(number));
  return model["versions"][number];
}

Json VersionJson(Exchange& x, const Json& model, Json version) {
  // The caller may see the model, and not the trial that the checkpoint is from.
  const absl::StatusOr<v1::Checkpoint> checkpoint =
      x.requester.Call(MakeMessage<v1::GetCheckpointRequest>({{"id", version["checkpoint"]}}));
  version["checkpoint"] = absl::IsNotFound(checkpoint.status())
                              ? Json{{"uuid", version["checkpoint"]},
                                     {"state", "STATE_UNSPECIFIED"},
                                     {"metadata", Json::object()},
                                     {"resources", Json::object()},
                                     {"training", Json::object()}}
                              : CheckpointJson(x, Must(checkpoint));
  version.update({{"model", model},
                  {"id", VersionId(model["id"], version["version"])},
                  {"userId", x.UserId(version["username"])}});
  return version;
}

Json VersionResponse(Exchange& x, const v1::Note& note, const std::string& number) {
  Json model = Json::parse(note.json());
  return {{"modelVersion", VersionJson(x, ModelJson(x, note), VersionIn(model, number))}};
}

void EditVersion(const Exchange& x, Json& version) {
  CopyFields(x.body, {"name", "comment", "notes", "labels", "metadata"}, version);
  version["lastUpdatedTime"] = TimeOf(x.cluster.time());
}

Json RegisterVersion(Exchange& x) {
  std::string number;
  const v1::Note note = ChangeModel(x, [&](Json& model) {
    number = (model["lastVersion"] = model["lastVersion"].get<int64_t>() + 1).dump();
    EditVersion(x, model["versions"][number] = {
                       {"version", model["lastVersion"]},
                       {"checkpoint", x.body.at("checkpointUuid").get<std::string>()},
                       {"username", x.cluster.user()},
                       {"creationTime", TimeOf(x.cluster.time())},
                       {"name", ""},
                       {"comment", ""},
                       {"notes", ""},
                       {"labels", Json::array()},
                       {"metadata", Json::object()}});
  });
  return VersionResponse(x, note, number);
}

Json ListVersions(Exchange& x) {
  const v1::Note note = ModelInPath(x);
  Json versions = ListOf(Json::parse(note.json()).at("versions"));
  std::sort(versions.begin(), versions.end(),
            [](const Json& a, const Json& b) { return a.at("version") < b.at("version"); });
  x.Sort(versions, {{"VERSION", "version"}, {"CREATION_TIME", "creationTime"}});
  Json page = x.Page("modelVersions", versions);
  const Json& model = page["model"] = ModelJson(x, note);
  for (Json& version : page["modelVersions"]) version = VersionJson(x, model, version);
  return page;
}

Json PatchVersion(Exchange& x) {
  x.RejectIfPresent({"checkpoint"});
  return VersionResponse(
      x, ChangeModel(x, [&](Json& model) { EditVersion(x, VersionIn(model, x.PathParam(1))); }),
      x.PathParam(1));
}

Json DeleteVersion(Exchange& x) {
  return EmptyResponse(ChangeModel(x, [&](Json& model) {
    VersionIn(model, x.PathParam(1));
    model["versions"].erase(x.PathParam(1));
  }));
}

}  // namespace

std::string CheckpointOfVersionInPath(Exchange& x) {
  Json model = Json::parse(ModelInPath(x).json());
  return VersionIn(model, x.PathParam(1)).at("checkpoint");
}

Routes ModelRoutes() {
  return {
      {"GET", "/models", ListModels},
      {"POST", "/models", CreateModel},
      {"GET", "/model/labels", ListModelLabels},
      {"GET", "/models/*",
       [](Exchange& x) {
         return Json{{"model", ModelJson(x, ModelInPath(x))}};
       }},
      {"PATCH", "/models/*", PatchModel},
      {"DELETE", "/models/*",
       [](Exchange& x) { return EmptyResponse(Models(x).Replace(ModelInPath(x), nullptr)); }},
      {"POST", "/models/*/archive", [](Exchange& x) { return SetModelArchived(x, true); }},
      {"POST", "/models/*/unarchive", [](Exchange& x) { return SetModelArchived(x, false); }},
      {"GET", "/models/*/versions", ListVersions},
      {"POST", "/models/*/versions", RegisterVersion},
      {"GET", "/models/*/versions/*",
       [](Exchange& x) { return VersionResponse(x, ModelInPath(x), x.PathParam(1)); }},
      {"PATCH", "/models/*/versions/*", PatchVersion},
      {"DELETE", "/models/*/versions/*", DeleteVersion},
  };
}

}  // namespace drover::determined
