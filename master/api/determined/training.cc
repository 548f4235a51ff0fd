// The routes that Determined's Core API calls from inside a trial.

#include "common/base/time.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

// Returns the calling task's job. The path also names a trial, but a task may act only on its own.
v1::GetJobResponse CallersJob(const service::Requester& requester, const std::string& caller) {
  const absl::StatusOr<Reference> own = Reference::Parse(caller);
  if (!own.ok()) Must(absl::PermissionDeniedError("this route is for a task's token"));
  return Must(requester.Call(MakeMessage<v1::GetJobRequest>({{"id", own->id}})));
}

// Adds a line to the calling task's report file. If the caller is a user, the line goes to the
// unmanaged trial `job` instead.
void AppendLine(Exchange& x, int64_t job, const Json& line, const Json& files = Json::array()) {
  if (!x.IsFromTask()) return TrackLine(x, job, line);
  x.Call<v1::ReportRequest>({{"line", line.dump()}, {"expected_files", files}});
}

Json ReportMetrics(Exchange& x) {
  const std::string group = x.body.at("group");
  const Json& metrics = x.body.at("metrics");
  const Json step = metrics.value("stepsCompleted", Json());
  // The profiler's samples have a time instead of a step.
  if (step.is_null()) {
    return EmptyResponse(x.Call<v1::RecordProfileRequest>(
        {{"job_id", x.PathId()},
         {"sample",
          {{"group", group},
           {"time", metrics.value("reportTime", TimeOf(x.cluster.time()))},
           {"json", metrics.at("metrics").at("avgMetrics").dump()}}}}));
  }
  Json values = Json::object();
  for (const auto& [name, value] : metrics.at("metrics").at("avgMetrics").items())
    values[GroupPrefix(group) + name] = value;
  AppendLine(x, x.PathId(), {{"step", step}, {group == "validation" ? group : "training", values}});
  return Json::object();
}

// The checkpoint's files are listed in the report, so that missing ones are noticed now and not
// when the trial resumes.
Json ReportCheckpoint(Exchange& x) {
  const std::string uuid = x.body.at("uuid");
  if (!IsUuid(uuid)) Must(Invalid("uuid: is not one"));
  Json files = Json::array();
  for (const auto& resource : x.body.at("resources").items()) {
    if (!resource.key().ends_with('/')) files.push_back(uuid + "/" + resource.key());
  }
  const int64_t job =
      x.IsFromTask() ? Must(Reference::Parse(x.cluster.user())).id : JobOfTask(x.body.at("taskId"));
  x.WriteNote(JobRef(job), CheckpointNote(uuid),
              {{"metadata", x.body.at("metadata")},
               {"resources", x.body["resources"]},
               {"storageId", x.body["storageId"]}});
  AppendLine(x, job, {{"step", x.body["metadata"].at("steps_completed")}, {"checkpoint", uuid}},
             files);
  return Json::object();
}

// Remembers where an unmanaged trial stores its checkpoints, without the credentials.
Json PrepareRun(Exchange& x) {
  const Json& given = x.body["checkpointStorage"];
  if (x.IsFromTask() || !given.is_object()) return Json::object();
  Json storage = Json::object();
  for (const char* key : {"type", "host_path", "storage_path", "container_path", "bucket", "prefix",
                          "endpoint_url", "container", "account_url"}) {
    if (given.contains(key)) storage[key] = given[key];
  }
  const int64_t id = StorageIdOf(storage.dump());
  x.WriteNote(JobRef(x.body.at("runId")), StorageNote(id), storage);
  return {{"storageId", id}};
}

Json SaveNote(Exchange& x, const char* note, const char* key) {
  x.WriteNote(JobRef(x.PathId()), note, x.body.at(key));
  return {{key, x.body[key]}};
}

Json BestValidation(Exchange& x) {
  const v1::GetJobResponse own = CallersJob(x.requester, x.cluster.user());
  if (!own.has_experiment_best_value()) ThrowNotFound("validation yet");
  return {{"metric", JsonNumber(own.experiment_best_value())}};
}

Json Rendezvous(Exchange& x) {
  const v1::GetJobResponse own = CallersJob(x.requester, x.cluster.user());
  Json addresses;
  Json slots;
  for (const v1::Task& task : own.job().tasks()) {
    for (const v1::Attempt& attempt : own.attempts()) {
      if (attempt.id() != task.attempt_id()) continue;
      addresses.push_back(!attempt.hostname().empty() ? attempt.hostname()
                          : attempt.host().empty()    ? "127.0.0.1"
                                                      : attempt.host());
      slots.push_back(attempt.slots_size());
    }
  }
  return {{"rendezvousInfo", {{"addresses", addresses}, {"slots", slots}, {"rank", x.PathId(1)}}}};
}

// Answers once the task has been asked to stop, or at the timeout.
Json AwaitPreemption(Exchange& x) {
  const auto is_stopping = [requester = x.requester,
                            caller = x.cluster.user()]() -> absl::StatusOr<bool> {
    try {
      const v1::GetJobResponse own = CallersJob(requester, caller);
      return std::any_of(own.attempts().begin(), own.attempts().end(),
                         [](const v1::Attempt& attempt) {
                           return attempt.has_kill_time() && !attempt.has_exit();
                         });
    } catch (const Failure& failure) {
      return failure.status;
    }
  };
  const absl::Duration timeout =
      absl::Seconds(std::min<int64_t>(x.QueryNumber("timeout_seconds"), 3600));
  if (const bool stopping = Must(is_stopping()); stopping || timeout <= absl::ZeroDuration())
    return {{"preempt", stopping}};
  const std::shared_ptr watch = Must(x.requester.Open(
      MakeMessage<v1::WatchRequest>({{"references", Json::array({x.cluster.user()})}}),
      x.request.wake));
  x.response.emplace().more = [=, wake = x.request.wake,
                               end = SteadyNow() + timeout](std::string& out) {
    std::vector<v1::WatchResponse> updates;
    const absl::StatusOr<bool> more = watch->Poll(updates);
    if (!updates.empty()) wake();
    const bool over = !more.value_or(false) || SteadyNow() >= end;
    const bool stopping = (over || !updates.empty()) && is_stopping().value_or(false);
    if (over || stopping) out = Json{{"preempt", stopping}}.dump();
    return out.empty();
  };
  return nullptr;
}

}  // namespace

Routes TrainingRoutes() {
  // For routes that report what the master already knows.
  const auto ignore = [](Exchange& /*x*/) { return Json::object(); };
  return {
      {"POST", "/runs/start", PrepareRun},
      {"POST", "/allocations/*/acceleratorData", ignore},
      {"POST", "/allocations/*/signals/ack_preemption", ignore},
      {"POST", "/allocations/*/resources/*/daemon", ignore},
      {"GET", "/allocations/*/resources/*/rendezvous", Rendezvous},
      {"GET", "/allocations/*/signals/preemption", AwaitPreemption},
      {"POST", "/trials/*/metrics", ReportMetrics},
      {"POST", "/checkpoints", ReportCheckpoint},
      {"POST", "/trials/*/progress",
       [](Exchange& x) { return SaveNote(x, kProgressNote, "progress"); }},
      {"POST", "/trials/*/runner/metadata",
       [](Exchange& x) { return SaveNote(x, kRunnerNote, "state"); }},
      {"POST", "/runs/*/metadata",
       [](Exchange& x) { return SaveNote(x, kMetadataNote, "metadata"); }},
      {"GET", "/runs/*/metadata",
       [](Exchange& x) {
         return Json{{"metadata", x.ReadNote(JobRef(x.PathId()), kMetadataNote)}};
       }},
      {"POST", "/trials/*/early_exit",
       [](Exchange& x) {
         return EmptyResponse(x.Call<v1::ReportRequest>({{"give_up", x.body.at("reason")}}));
       }},
      {"GET", "/experiments/*/searcher/best_searcher_validation_metric", BestValidation},
  };
}

}  // namespace drover::determined
