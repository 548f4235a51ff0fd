// Creating experiments, and previewing a search.

#include <cmath>

#include "common/base/digest.h"
#include "master/api/determined/translation.h"
#include "master/searcher/methods.h"

namespace drover::determined {
namespace {

// Without RBAC, Drover takes any name for a new one. To Determined's users that would be a typo.
void CheckDestination(Exchange& x, Json config) {
  if (!config["workspace"].is_string() || config["workspace"] == "") return;
  const std::string name = config["workspace"];
  const int64_t id = x.WorkspaceId(FromDeterminedWorkspace(name));
  if (id == 0) ThrowNotFound("workspace " + Quote(name));
  if (!config["project"].is_string() || config["project"] == "") return;
  const std::string project = config["project"];
  if (project != "Uncategorized" &&
      std::ranges::count(x.WorkspaceWithId(id).projects(), project, &v1::Project::name) == 0)
    ThrowNotFound("project " + Quote(project));
}

constexpr char kFileName[] = "config";

Json CreateExperiment(Exchange& x, const std::string& key);

Json CreationResponse(const std::string& key, Exchange& x, const v1::SubmitResponse& submitted) {
  if (submitted.references().empty()) {
    const Json placeholder = {{"id", 0},
                              {"jobId", ""},
                              {"name", ""},
                              {"state", "STATE_UNSPECIFIED"},
                              {"archived", false},
                              {"config", Json::object()},
                              {"originalConfig", ""},
                              {"numTrials", 0},
                              {"projectId", 0},
                              {"projectOwnerId", 0},
                              {"searcherType", ""},
                              {"startTime", ""},
                              {"username", ""}};
    return {{"experiment", placeholder}, {"config", Json::object()}};
  }
  const Reference reference = Must(Reference::Parse(submitted.references(0)));
  if (!key.empty() &&
      absl::IsNotFound(
          x.requester.Call(MakeMessage<v1::GetExperimentRequest>({{"id", reference.id}})).status()))
    return CreateExperiment(x, absl::StrCat("determined/after-deleting/", reference.id));
  // Determined's package can show only one fixed warning, so these are shown at the top of the
  // trials' logs.
  if (!submitted.warnings().empty())
    x.WriteNote(reference.ToString(), kWarningsNote, ListOf(submitted.warnings()));
  if (!key.empty()) x.WriteNote(reference.ToString(), kExternalIdNote, x.PathParam());
  if (!x.body["parentId"].is_null())
    x.WriteNote(reference.ToString(), kParentNote, x.body["parentId"]);
  const Json experiment = ExperimentJson(x, reference.id);
  return {{"experiment", experiment}, {"config", experiment["config"]}};
}

Json CreateExperiment(Exchange& x, const std::string& key) {
  const bool unmanaged = x.body["unmanaged"] == true;
  std::string text = x.body.at("config");
  const Json& template_name = x.body["template"];
  const Json& project = x.body["projectId"];
  // The text is rewritten only when necessary, so that errors have the line numbers of the user's
  // file.
  if (!template_name.is_null() || !project.is_null() || unmanaged) {
    Json config = WithTemplate(x, template_name.is_null() ? "" : template_name.get<std::string>(),
                               ParseConfig(text));
    if (!project.is_null()) {
      const auto [workspace, chosen] = ProjectWithId(x, project);
      config.update({{"workspace", workspace.name()}, {"project", chosen.name()}});
    }
    if (unmanaged && config["entrypoint"].is_null()) config["entrypoint"] = "unmanaged";
    text = ToYaml(config);
  }
  CheckDestination(x, ParseConfig(text));
  auto request =
      MakeMessage<v1::ApplyRequest>({{"file_name", kFileName},
                                     {"determined", !unmanaged},
                                     {"unmanaged", unmanaged},
                                     {"idempotency_key", key},
                                     {"dry_run", x.body["validateOnly"]},
                                     {"paused", !unmanaged && !x.body.value("activate", false)}});
  request.set_content(text);
  if (!request.dry_run()) request.set_context_digest(UploadFiles(x, x.body["modelDefinition"]));
  // A fork has its parent's code.
  if (!x.body["parentId"].is_null() && x.body["modelDefinition"].empty())
    request.set_context_digest(x.Call<v1::GetExperimentRequest>({{"id", x.body["parentId"]}})
                                   .spec()
                                   .trial()
                                   .context_digest());
  return x.Submit(std::move(request), std::bind_front(CreationResponse, key));
}

Json ContinueExperiment(Exchange& x) {
  return x.Submit(MakeMessage<v1::ContinueExperimentRequest>(
                      {{"id", x.body.at("id")}, {"changes", x.body["overrideConfig"]}}),
                  [](Exchange& x, const v1::SubmitResponse& submitted) {
                    x.WriteNote(submitted.references(0), kWarningsNote,
                                ListOf(submitted.warnings()));
                    return Json{{"experiment", ExperimentJson(x, x.body["id"])}};
                  });
}

// Returns, for each training length, how many trials are expected to stop at it.
Json PreviewSearch(Exchange& x) {
  Json config = x.body.at("config");
  config.emplace("entrypoint", "true");
  const v1::ExperimentSpec spec = ReadConfig(config).spec;
  std::map<int64_t, int64_t> counts;
  for (const searcher::Bracket& bracket : searcher::PlanSearch(spec).brackets) {
    int64_t left = bracket.trials;
    for (size_t rung = 0; rung + 1 < bracket.rungs.size(); ++rung) {
      const auto promoted = std::max<int64_t>(
          1, std::llround(std::floor(static_cast<double>(left) / spec.searcher().divisor())));
      counts[bracket.rungs[rung]] += left - promoted;
      left = promoted;
    }
    counts[bracket.rungs.empty() ? 0 : bracket.rungs.back()] += left;
  }
  Json trials = Json::array();
  for (const auto& [length, count] : counts) {
    if (count > 0)
      trials.push_back({{"count", count},
                        {"unit",
                         {{"maxLength", length == 0},
                          {"name", spec.searcher().time_metric()},
                          {"value", length}}}});
  }
  return {
      {"summary", {{"config", Json::parse(spec.config_json())["searcher"]}, {"trials", trials}}}};
}

}  // namespace

Json ParseConfig(const std::string& text) {
  Diagnostics diagnostics;
  const std::vector<Node> nodes = ParseYaml(text, kFileName, diagnostics);
  const Json config =
      nodes.size() == 1 ? Schema::Any().Read(Cursor(nodes[0], diagnostics, false)) : Json();
  Must(diagnostics.status());
  if (!config.is_object()) Must(Invalid("the config must be one YAML map"));
  return config;
}

formats::ExperimentDraft ReadConfig(const Json& config) {
  Diagnostics diagnostics;
  const std::vector<Node> nodes = ParseYaml(ToYaml(config), kFileName, diagnostics);
  Must(diagnostics.status());
  std::optional<formats::ExperimentDraft> draft =
      formats::ReadExperiment(Cursor(nodes.at(0), diagnostics, false));
  Must(diagnostics.status());
  return *std::move(draft);
}

Routes SubmissionRoutes() {
  return {{"POST", "/experiments", [](Exchange& x) { return CreateExperiment(x, ""); },
           Route::kSubmits},
          {"PUT", "/experiments/by-external-id/*",
           [](Exchange& x) { return CreateExperiment(x, "determined/" + Sha256(x.PathParam())); },
           Route::kSubmits},
          {"POST", "/experiments/continue", ContinueExperiment, Route::kSubmits},
          {"POST", "/preview-hp-search", PreviewSearch}};
}

}  // namespace drover::determined
