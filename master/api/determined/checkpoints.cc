// Reading, downloading and deleting checkpoints.

#include <cmath>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

const char* StorageStateOf(const v1::Checkpoint& checkpoint) {
  if (checkpoint.state() == v1::CHECKPOINT_STATE_INCOMPLETE) return "STATE_ACTIVE";
  return checkpoint.state() == v1::CHECKPOINT_STATE_STORED ? "STATE_COMPLETED" : "STATE_DELETED";
}

// Converts checkpoints to Determined's JSON, caching each trial's validation metrics and each
// experiment's config.
class CheckpointDescriber {
 public:
  explicit CheckpointDescriber(Exchange& x) : x_(x) {}

  // Returns the validation metrics at the checkpoint's step, or null.
  const Json& Validation(const v1::Checkpoint& checkpoint) {
    const auto [known, inserted] = validations_.try_emplace(checkpoint.job_id());
    if (inserted) {
      for (const v1::MetricPoint& point : x_.CallAllPages<v1::ListMetricsRequest>(
               {{"job_id", checkpoint.job_id()}, {"group", "validation"}}, DROVER_ITEMS(points)))
        known->second[point.step()].update(ValuesOf(point, "validation"));
    }
    return known->second[checkpoint.location().step()];
  }

  Json& Config(int64_t experiment) {
    Json& config = configs_[experiment];
    if (!config.is_null()) return config;
    // A task may not read its experiment.
    const bool readable = experiment != 0 && !x_.IsFromTask();
    const v1::GetExperimentResponse found =
        readable ? x_.Call<v1::GetExperimentRequest>({{"id", experiment}})
                 : v1::GetExperimentResponse();
    config = readable ? ConfigOf(found) : Json::object();
    if (found.spec().trial().unmanaged()) return config;
    // The package finds nothing at this path, and so downloads through the master.
    config["checkpoint_storage"] = {{"type", "directory"}, {"container_path", "/nonexistent"}};
    return config;
  }

  Json Describe(const v1::Checkpoint& checkpoint) {
    const v1::Trial trial = x_.Call<v1::GetJobRequest>({{"id", checkpoint.job_id()}}).job().trial();
    const Json& validation = Validation(checkpoint);
    Json json = BriefCheckpoint(x_, checkpoint);
    json["training"] = {
        {"trialId", checkpoint.job_id()},
        {"experimentId", checkpoint.experiment_id()},
        {"experimentConfig", Config(checkpoint.experiment_id())},
        {"hparams",
         trial.hparams_json().empty() ? Json::object() : Json::parse(trial.hparams_json())},
        {"validationMetrics", {{"avgMetrics", validation.is_null() ? Json::object() : validation}}},
        {"searcherMetric", checkpoint.has_value() ? JsonNumber(checkpoint.value()) : Json()}};
    return json;
  }

 private:
  Exchange& x_;
  std::map<int64_t, std::map<int64_t, Json>> validations_;
  std::map<int64_t, Json> configs_;
};

// Returns the value that the query sorts by. Null sorts last in either direction.
Json SortKey(const Exchange& x, CheckpointDescriber& describer, const v1::Checkpoint& checkpoint) {
  if (const std::string metric = x.Query("sortByMetric"); !metric.empty()) {
    const Json& values = describer.Validation(checkpoint);
    return values.contains(metric) && values[metric].is_number() ? values[metric] : Json();
  }
  const std::string by = x.Query("sortByAttr");
  if (by == "SORT_BY_SEARCHER_METRIC")
    return checkpoint.has_value() && !std::isnan(checkpoint.value()) ? Json(checkpoint.value())
                                                                     : Json();
  if (by == "SORT_BY_BATCH_NUMBER") return checkpoint.location().step();
  if (by == "SORT_BY_TRIAL_ID") return checkpoint.job_id();
  if (by == "SORT_BY_UUID") return UuidOf(checkpoint.location());
  return by == "SORT_BY_STATE" ? Json(StorageStateOf(checkpoint))
                               : TimeOf(checkpoint.report_time());
}

Json ListCheckpoints(Exchange& x, const std::string& reference) {
  const std::vector<v1::Checkpoint> all = x.CallAllPages<v1::ListCheckpointsRequest>(
      {{"reference", reference}, {"include_deleted", true}}, DROVER_ITEMS(checkpoints));
  CheckpointDescriber describer(x);
  bool descending = x.Query("orderBy") == "ORDER_BY_DESC";
  if (x.Query("sortByAttr") == "SORT_BY_SEARCHER_METRIC" && x.Query("orderBy").empty() &&
      !all.empty())
    descending = !describer.Config(all[0].experiment_id())
                      .value("/searcher/smaller_is_better"_json_pointer, true);
  Json order = Json::array();
  for (size_t i = 0; i < all.size(); ++i) {
    if (x.MatchesFilter("states", StorageStateOf(all[i])))
      order.push_back(Json::array({SortKey(x, describer, all[i]), i}));
  }
  std::stable_sort(order.begin(), order.end(), [&](const Json& a, const Json& b) {
    return a[0].is_null() != b[0].is_null() ? b[0].is_null()
           : descending                     ? b[0] < a[0]
                                            : a[0] < b[0];
  });
  Json page = x.Page("checkpoints", order);
  for (Json& item : page["checkpoints"]) item = describer.Describe(all[item[1]]);
  return page;
}

Json ShowCheckpoint(Exchange& x) {
  const absl::StatusOr<v1::Checkpoint> found =
      x.requester.Call(MakeMessage<v1::GetCheckpointRequest>({{"id", x.PathParam()}}));
  // A task may ask about a checkpoint that its agent has not yet uploaded and reported.
  if (absl::IsNotFound(found.status()) && x.IsFromTask()) {
    if (Json note = x.ReadNote(x.cluster.user(), CheckpointNote(x.PathParam())); note.is_object()) {
      note.update(
          {{"uuid", x.PathParam()}, {"state", "STATE_ACTIVE"}, {"training", Json::object()}});
      return {{"checkpoint", note}};
    }
  }
  return {{"checkpoint", CheckpointJson(x, Must(found))}};
}

Json SetMetadata(Exchange& x) {
  const v1::Checkpoint checkpoint = x.Call<v1::GetCheckpointRequest>({{"id", x.PathParam()}});
  x.WriteNote(JobRef(checkpoint.job_id()), CheckpointNote(UuidOf(checkpoint.location())),
              {{"metadata", x.body.at("checkpoint").at("metadata")},
               {"resources", BriefCheckpoint(x, checkpoint)["resources"]}});
  return ShowCheckpoint(x);
}

void RemoveCheckpoint(Exchange& x, const Json& uuid) {
  x.Call<v1::ControlCheckpointRequest>({{"id", uuid}, {"remove", true}});
}

Json DeleteCheckpoints(Exchange& x) {
  for (const Json& uuid : x.body.at("checkpointUuids")) RemoveCheckpoint(x, uuid);
  return Json::object();
}

// A task calls this after deleting checkpoints' files itself.
Json PatchCheckpoints(Exchange& x) {
  for (const Json& patch : x.body.at("checkpoints")) {
    if (!patch.value("/resources/resources"_json_pointer, Json()).empty())
      ThrowUnimplemented("deleting part of a checkpoint");
    RemoveCheckpoint(x, patch.at("uuid"));
  }
  return Json::object();
}

Json Download(Exchange& x) {
  auto feed = x.requester.Open(MakeMessage<v1::DownloadCheckpointRequest>({{"id", x.PathParam()}}),
                               x.request.wake);
  const auto compress = MakeCompressor();
  api::HttpResponse& response = x.response.emplace(Must(api::StreamingResponse(
      std::move(feed), "application/gzip",
      [compress](const v1::Chunk& chunk, std::string& out) { out += compress(chunk.data()); })));
  response.more = [compress, next = std::move(response.more)](std::string& out) {
    const absl::StatusOr<bool> more = next ? next(out) : false;
    if (!more.value_or(true)) out += compress("");
    return more;
  };
  return nullptr;
}

}  // namespace

// Determined's package names a checkpoint's folder after the UUID by which it knows the checkpoint.
std::string UuidOf(const v1::CheckpointLocation& location) {
  return IsUuid(location.name()) ? location.name() : location.id();
}

void AddCheckpointTotals(Exchange& x, const std::string& reference, const char* size_key,
                         Json& json) {
  // A task may not list checkpoints.
  if (x.IsFromTask()) return;
  const std::vector<v1::Checkpoint> stored = x.CallAllPages<v1::ListCheckpointsRequest>(
      {{"reference", reference}}, DROVER_ITEMS(checkpoints));
  int64_t bytes = 0;
  for (const v1::Checkpoint& checkpoint : stored) bytes += checkpoint.bytes();
  json.update({{size_key, absl::StrCat(bytes)}, {"checkpointCount", stored.size()}});
}

Json BriefCheckpoint(Exchange& x, const v1::Checkpoint& checkpoint) {
  Json json = {{"metadata", {{"steps_completed", checkpoint.location().step()}}},
               {"resources", Json::object()}};
  if (const Json note =
          x.ReadNote(JobRef(checkpoint.job_id()), CheckpointNote(UuidOf(checkpoint.location())));
      note.is_object())
    json.update(note);
  json.update({{"uuid", UuidOf(checkpoint.location())},
               {"state", StorageStateOf(checkpoint)},
               {"taskId", TaskId(checkpoint.job_id())},
               {"reportTime", TimeOf(checkpoint.report_time())}});
  return json;
}

Json CheckpointJson(Exchange& x, const v1::Checkpoint& checkpoint) {
  return CheckpointDescriber(x).Describe(checkpoint);
}

Routes CheckpointRoutes() {
  return {
      {"GET", "/experiments/*/checkpoints",
       [](Exchange& x) { return ListCheckpoints(x, ExperimentRef(x.PathId())); }},
      {"GET", "/trials/*/checkpoints",
       [](Exchange& x) { return ListCheckpoints(x, JobRef(x.PathId())); }},
      {"GET", "/checkpoints/*", ShowCheckpoint},
      {"POST", "/checkpoints/*/metadata", SetMetadata},
      {"DELETE", "/checkpoints", DeleteCheckpoints},
      {"PATCH", "/checkpoints", PatchCheckpoints},
      {"GET", "^/checkpoints/*", Download},
  };
}

}  // namespace drover::determined
