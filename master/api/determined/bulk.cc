// Actions on many experiments or runs at once. Each one that fails gets its own error.

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>

#include "master/api/determined/run_filter.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

using ExperimentAction = std::function<void(Exchange&, int64_t experiment)>;

Json ResultOf(int64_t id, absl::FunctionRef<void()> act) {
  try {
    act();
  } catch (const Failure& failure) {
    return {{"id", id}, {"error", MessageOf(failure.status)}};
  }
  return {{"id", id}, {"error", ""}};
}

bool MatchesBulkFilters(Exchange& x, const v1::Experiment& experiment) {
  Json& filters = x.body["filters"];
  const auto has = [&](const char* key, const Json& value) {
    return std::find(filters[key].begin(), filters[key].end(), value) != filters[key].end();
  };
  const auto contains = [&](const char* key, const std::string& text) {
    return filters[key].is_null() ||
           absl::StrContains(absl::AsciiStrToLower(text),
                             absl::AsciiStrToLower(filters[key].get<std::string>()));
  };
  const std::string state = StateOf(experiment.phase());
  return !has("excludedExperimentIds", experiment.id()) && contains("name", experiment.name()) &&
         (filters["archived"].is_null() || filters["archived"] == experiment.archived()) &&
         (filters["userIds"].empty() || has("userIds", x.UserId(experiment.owner()))) &&
         (filters["states"].empty() || has("states", state) ||
          (has("states", "STATE_ACTIVE") &&
           (state == "STATE_QUEUED" || state == "STATE_RUNNING"))) &&
         (filters.value("projectId", Json()) < 1 ||
          filters["projectId"] == ProjectOf(x, experiment).id()) &&
         std::ranges::all_of(filters["labels"],
                             [&](const Json& label) {
                               return absl::c_linear_search(experiment.labels(),
                                                            label.get<std::string>());
                             }) &&
         (filters["description"].empty() ||
          contains(
              "description",
              x.Call<v1::GetExperimentRequest>({{"id", experiment.id()}}).spec().description()));
}

// `applies` leaves out what a filter matches but the action is not for.
Json ForExperiments(Exchange& x, const ExperimentAction& act, bool (*applies)(v1::Phase)) {
  std::vector<int64_t> ids = x.body.value("experimentIds", std::vector<int64_t>());
  const bool filtered = !x.body["filters"].is_null();
  if (filtered && !ids.empty()) Must(Invalid("give experimentIds or filters, and not both"));
  if (filtered) {
    for (const v1::Experiment& each : ExperimentsOfProject(x, x.PathId())) {
      if (applies(each.phase()) && MatchesBulkFilters(x, each)) ids.push_back(each.id());
    }
  }
  Json results = Json::array();
  for (const int64_t id : ids) {
    results.push_back(ResultOf(id, [&] {
      if (!filtered && x.PathId() > 0 &&
          ProjectOf(x, x.Call<v1::GetExperimentRequest>({{"id", id}}).experiment()).id() !=
              x.PathId())
        ThrowNotFound(absl::StrCat("experiment ", id, " in this project"));
      act(x, id);
    }));
  }
  return {{"results", results}};
}

Json ForRuns(Exchange& x, const std::function<void(const Json& run)>& act) {
  Json& filter = x.body["filter"];
  const std::vector<int64_t> ids = x.body.value("runIds", std::vector<int64_t>());
  if (!filter.is_null() && !ids.empty()) Must(Invalid("give runIds or a filter, and not both"));
  Json results = Json::array();
  if (filter.is_null() && ids.empty()) return {{"results", results}};
  const Json project = x.body.value("sourceProjectId", x.body["projectId"]);
  std::set<int64_t> missing(ids.begin(), ids.end());
  for (const Json& run : FindRuns(x, project.is_null() ? 0 : project.get<int64_t>(), ids,
                                  RunFilter(x.BodyText("filter")))) {
    missing.erase(run["id"].get<int64_t>());
    results.push_back(ResultOf(run["id"], [&] { act(run); }));
  }
  for (const int64_t id : missing)
    results.push_back({{"id", id}, {"error", absl::StrCat("run ", id, " not found")}});
  return {{"results", results}};
}

// Drover pauses, archives, moves and deletes whole experiments, so the run must be the only trial.
Exchange::Handler ForSingleRuns(const std::string& verb, const ExperimentAction& act) {
  return [=](Exchange& x) {
    return ForRuns(x, [&](const Json& run) {
      if (run["experiment"]["isMultitrial"] == true)
        Must(absl::FailedPreconditionError(
            absl::StrCat("Cannot ", verb, " run '", run["id"].dump(), "' (part of multi-trial).")));
      act(x, run["experiment"]["id"]);
    });
  };
}

ExperimentAction Controlling(const char* action) {
  return [=](Exchange& x, int64_t id) {
    x.Call<v1::ControlRequest>({{"reference", ExperimentRef(id)}, {"action", action}});
  };
}

}  // namespace

Routes BulkRoutes() {
  const ExperimentAction archive = [](Exchange& x, int64_t id) { ArchiveExperiment(x, id, true); };
  const ExperimentAction unarchive = [](Exchange& x, int64_t id) {
    ArchiveExperiment(x, id, false);
  };
  const ExperimentAction move = [](Exchange& x, int64_t id) {
    MoveExperiment(x, id, x.body.at("destinationProjectId"));
  };
  const ExperimentAction remove = [](Exchange& x, int64_t id) {
    x.Call<v1::DeleteExperimentRequest>({{"id", id}});
  };
  const ExperimentAction retain_logs = [](Exchange& x, int64_t id) {
    x.Call<v1::SetLogRetentionRequest>(
        {{"reference", ExperimentRef(id)}, {"days", x.body.at("numDays")}});
  };
  Routes routes = {
      {"POST", "/runs/kill",
       [](Exchange& x) {
         return ForRuns(x, [&](const Json& run) {
           x.Call<v1::ControlRequest>(
               {{"reference", JobRef(run["id"])}, {"action", "ACTION_CANCEL"}});
         });
       }},
      {"POST", "/runs/pause", ForSingleRuns("pause/unpause", Controlling("ACTION_PAUSE"))},
      {"POST", "/runs/resume", ForSingleRuns("pause/unpause", Controlling("ACTION_RESUME"))},
      {"POST", "/runs/archive", ForSingleRuns("archive", archive)},
      {"POST", "/runs/unarchive", ForSingleRuns("unarchive", unarchive)},
      {"POST", "/runs/move", ForSingleRuns("move", move)},
      {"POST", "/runs/delete", ForSingleRuns("delete", remove)},
  };
  const auto add = [&](const char* method, const char* name, const ExperimentAction& act,
                       bool (*applies)(v1::Phase)) {
    routes.push_back({method, absl::StrCat("/projects/*/experiments/", name),
                      [=](Exchange& x) { return ForExperiments(x, act, applies); }});
  };
  const auto any = [](v1::Phase /*phase*/) { return true; };
  const auto live = [](v1::Phase phase) { return !IsFinished(phase); };
  const auto finished = [](v1::Phase phase) { return IsFinished(phase); };
  add("POST", "activate", Controlling("ACTION_RESUME"), live);
  add("POST", "pause", Controlling("ACTION_PAUSE"), live);
  add("POST", "cancel", Controlling("ACTION_CANCEL"), live);
  add("POST", "kill", Controlling("ACTION_CANCEL"), live);
  add("POST", "archive", archive, finished);
  add("POST", "unarchive", unarchive, finished);
  add("POST", "move", move, any);
  add("DELETE", "delete", remove, finished);
  add("PUT", "retain_logs", retain_logs, any);
  return routes;
}

}  // namespace drover::determined
