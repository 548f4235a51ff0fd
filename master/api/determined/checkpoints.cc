// Reading, downloading and deleting checkpoints.

#include <absl/strings/str_replace.h>
#include <zlib.h>

#include <cmath>

#include "common/model/bucket.h"
#include "common/model/checkpoint_location.h"
#include "master/api/determined/translation.h"
#include "master/formats/shown_config.h"
#include "master/searcher/retention.h"

namespace drover::determined {
namespace {

const char* StorageStateOf(const v1::Checkpoint& checkpoint) {
  if (checkpoint.state() == v1::CHECKPOINT_STATE_INCOMPLETE) return "STATE_ACTIVE";
  if (checkpoint.state() != v1::CHECKPOINT_STATE_STORED) return "STATE_DELETED";
  return checkpoint.pruned() ? "STATE_PARTIALLY_DELETED" : "STATE_COMPLETED";
}

// An attempt's folder is open only to its user and that user's group.
bool MayEnterFolder(Exchange& x, const v1::CheckpointLocation& location) {
  if (location.user().uid() == 0) return true;
  const auto caller = x.users().find(x.cluster.user());
  if (caller == x.users().end() || !caller->second.has_unix_user()) return false;
  const v1::UnixUser& user = caller->second.unix_user();
  return user.uid() == 0 || user.uid() == location.user().uid() ||
         user.gid() == location.user().gid();
}

// Whether the package can try the storage itself. It turns to the master if a folder is missing or
// it has no credentials, but not after any other failure, and never from Azure.
bool AllowsDirectDownload(Exchange& x, const v1::JobSpec& spec,
                          const v1::CheckpointLocation& location) {
  if (x.IsFromTask()) return false;
  if (const v1::Bucket& bucket = location.bucket(); location.has_bucket()) {
    return location.unpacked() &&
           (bucket.kind() == "s3" || (bucket.kind() == "gcs" && bucket.endpoint().empty()));
  }
  return IsAtTop(location) || (IsPublished(spec, location.name()) && MayEnterFolder(x, location));
}

Json StorageSectionOf(Exchange& x, const v1::JobSpec& spec,
                      const v1::CheckpointLocation& location) {
  // The package finds nothing at this path, and so downloads through the master.
  if (!AllowsDirectDownload(x, spec, location))
    return {{"type", "directory"}, {"container_path", "/nonexistent"}};
  return location.has_bucket() ? formats::BucketSection(location.bucket())
                               : formats::FolderSection(location.host_path());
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
    config = experiment != 0 && !x_.IsFromTask()
                 ? ConfigOf(x_.Call<v1::GetExperimentRequest>({{"id", experiment}}))
                 : Json::object();
    return config;
  }

  Json Describe(const v1::Checkpoint& checkpoint) {
    const v1::GetJobResponse found = x_.Call<v1::GetJobRequest>({{"id", checkpoint.job_id()}});
    const v1::Trial& trial = found.job().trial();
    Json config = Config(checkpoint.experiment_id());
    Json json = BriefCheckpoint(x_, checkpoint);
    if (!found.spec().unmanaged()) {
      Json storage = StorageSectionOf(x_, found.spec(), checkpoint.location());
      for (const auto& [key, value] : config["checkpoint_storage"].items()) {
        if (key.starts_with("save_")) storage[key] = value;
      }
      config["checkpoint_storage"] = std::move(storage);
    } else if (!json["storageId"].is_null()) {
      config["checkpoint_storage"] =
          x_.ReadNote(JobRef(checkpoint.job_id()), StorageNote(json["storageId"]));
    }
    const Json& validation = Validation(checkpoint);
    json["training"] = {
        {"trialId", checkpoint.job_id()},
        {"experimentId", checkpoint.experiment_id()},
        {"experimentConfig", config},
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

// Deletes the files that match, and makes the checkpoint's `resources` list what is left. Those of
// a checkpoint that is gone as a whole stay as they were.
void PruneCheckpoint(Exchange& x, const Json& uuid, const Json& globs) {
  const v1::PruneCheckpointResponse left =
      x.Call<v1::PruneCheckpointRequest>({{"id", uuid}, {"globs", globs}});
  if (left.files().empty()) return;
  Json resources;
  for (const v1::FileInfo& file : left.files())
    resources[file.path() + (file.type() == "folder" ? "/" : "")] = file.size();
  const v1::Checkpoint checkpoint = x.Call<v1::GetCheckpointRequest>({{"id", uuid}});
  x.WriteNote(JobRef(checkpoint.job_id()), CheckpointNote(UuidOf(checkpoint.location())),
              {{"metadata", BriefCheckpoint(x, checkpoint)["metadata"]}, {"resources", resources}});
}

Json RemoveFiles(Exchange& x) {
  for (const Json& uuid : x.body.at("checkpointUuids"))
    PruneCheckpoint(x, uuid, x.body.value("checkpointGlobs", Json::array()));
  return Json::object();
}

// A client calls this after deleting files itself, and lists those that are left. What it has
// deleted may have been only a task's local copy, so they are deleted from the storage too.
Json PatchCheckpoints(Exchange& x) {
  for (const Json& patch : x.body.at("checkpoints")) {
    if (patch.value("resources", Json()).is_null()) continue;
    const Json& uuid = patch.at("uuid");
    const Json kept = patch["resources"].value("resources", Json());
    if (kept.empty()) {
      RemoveCheckpoint(x, uuid);
      continue;
    }
    const Json before = BriefCheckpoint(x, x.Call<v1::GetCheckpointRequest>({{"id", uuid}}));
    Json globs = Json::array();
    for (const auto& [path, size] : before["resources"].items()) {
      if (!kept.contains(path) && !path.ends_with('/'))
        globs.push_back(absl::StrReplaceAll(path, {{"*", "[*]"}, {"?", "[?]"}, {"[", "[[]"}}));
    }
    PruneCheckpoint(x, uuid, globs);
  }
  return Json::object();
}

// Lists the checkpoints that the query's save_* settings would not keep.
Json PreviewRetention(Exchange& x) {
  v1::ExperimentSpec spec = x.Call<v1::GetExperimentRequest>({{"id", x.PathId()}}).spec();
  v1::Retention& retention = *spec.mutable_retention();
  retention.set_experiment_best(x.QueryNumber("save_experiment_best"));
  retention.set_trial_best(x.QueryNumber("save_trial_best"));
  retention.set_trial_latest(x.QueryNumber("save_trial_latest"));
  const std::vector<v1::Checkpoint> stored = x.CallAllPages<v1::ListCheckpointsRequest>(
      {{"reference", ExperimentRef(x.PathId())}}, DROVER_ITEMS(checkpoints));
  const std::vector<std::string> ids = searcher::UnwantedCheckpoints(spec, stored);
  const std::set<std::string> unwanted(ids.begin(), ids.end());
  CheckpointDescriber describer(x);
  Json list = Json::array();
  for (const v1::Checkpoint& checkpoint : stored) {
    if (spec.trial().unmanaged() || !unwanted.contains(checkpoint.location().id())) continue;
    Json brief = BriefCheckpoint(x, checkpoint);
    const Json& validation = describer.Validation(checkpoint);
    list.push_back({{"UUID", brief["uuid"]},
                    {"TrialID", checkpoint.job_id()},
                    {"StepsCompleted", checkpoint.location().step()},
                    {"State", checkpoint.pruned() ? "PARTIALLY_DELETED" : "COMPLETED"},
                    {"ReportTime", brief["reportTime"]},
                    {"Resources", brief["resources"]},
                    {"ValidationMetrics", validation},
                    // By this key the command tells the checkpoints that have a validation.
                    {"step", {{"validation", validation.contains(spec.searcher().metric())}}}});
  }
  return {{"checkpoints", list}, {"metric_name", spec.searcher().metric()}};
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

int64_t StorageIdOf(absl::string_view storage) {
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(storage.data()), storage.size());
  return static_cast<int64_t>(sum % INT32_MAX) + 1;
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
  // Protobuf's JSON has 64-bit numbers as text.
  for (Json& size : json["resources"]) {
    if (size.is_number()) size = size.dump();
  }
  if (const v1::CheckpointLocation& location = checkpoint.location(); IsInStorage(location))
    json["storageId"] =
        StorageIdOf(location.has_bucket() ? UrlOf(location.bucket()) : location.host_path());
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
      {"POST", "/checkpoints/rm", RemoveFiles},
      {"GET", "^/checkpoints/*", Download},
      {"GET", "^/experiments/*/preview_gc", PreviewRetention},
      {"DELETE", "/experiments/*/tensorboard-files",
       [](Exchange& x) {
         return EmptyResponse(
             x.Call<v1::DeleteEventsRequest>({{"reference", ExperimentRef(x.PathId())}}));
       }},
  };
}

}  // namespace drover::determined
