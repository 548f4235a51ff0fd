// Trials of Determined's detached mode, which run outside the cluster with their user's token.
#include "common/base/limits.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

Json AddTrial(Exchange& x, Json fields, const Json& key) {
  if (fields["unmanaged"] != true)
    ThrowUnimplemented("adding a trial to an experiment that is not unmanaged");
  const Json& hparams = fields["hparams"];
  const v1::Job job =
      x.Call<v1::AddTrialRequest>({{"experiment_id", fields.at("experimentId")},
                                   {"hparams_json", hparams.is_null() ? "" : hparams.dump()},
                                   {"key", key}});
  if (key != "") x.WriteNote(JobRef(job.id()), kExternalIdNote, key);
  return {{"trial", TrialJson(x, job.id())}};
}

Json StartTrial(Exchange& x) {
  x.Call<v1::TrackRequest>({{"job_id", x.PathId()}, {"start", true}});
  const v1::Job job = x.Call<v1::GetJobRequest>({{"id", x.PathId()}}).job();
  Json answer = {{"trialRunId", job.tasks(0).attempts()}, {"stepsCompleted", 0}};
  if (x.body["resume"] == true && job.has_latest_checkpoint())
    answer.update({{"stepsCompleted", job.latest_checkpoint().step()},
                   {"latestCheckpoint", job.latest_checkpoint().name()}});
  return answer;
}

Json PatchTrial(Exchange& x) {
  Json update = {{"job_id", x.PathId()}};
  const Json& state = x.body["state"];
  if (state == "STATE_COMPLETED" || state == "STATE_ERROR") {
    update["exit_code"] = state == "STATE_ERROR" ? 1 : 0;
  } else if (!state.is_null() && state != "STATE_RUNNING") {
    ThrowUnimplemented("setting a trial's state to " + state.dump());
  }
  x.Call<v1::TrackRequest>(update);
  return {{"trial", TrialJson(x, x.PathId())}};
}

Json AppendLogs(Exchange& x) {
  std::map<int64_t, std::string> texts;
  for (const Json& line : x.body.at("list")) {
    const std::string rank = line.value("rank", "0");
    absl::StrAppend(&texts[JobOfTask(line.at("task_id"))],
                    rank == "0" ? "" : "[rank=" + rank + "] ", line.at("log").get<std::string>());
  }
  for (const auto& [job, text] : texts) {
    for (size_t sent = 0; sent < text.size(); sent += limits::kChunkBytes) {
      v1::TrackRequest request;
      request.set_job_id(job);
      request.set_log(text.substr(sent, limits::kChunkBytes));
      Must(x.requester.Call(request));
    }
  }
  return Json::object();
}

}  // namespace

void TrackLine(Exchange& x, int64_t job, Json line) {
  for (const char* group : {"training", "validation"}) {
    if (!line.contains(group)) continue;
    std::erase_if(line[group].get_ref<Json::object_t&>(), [](const auto& each) {
      const Json& value = each.second;
      return !value.is_number() && value != "NaN" && value != "Infinity" && value != "-Infinity";
    });
  }
  x.Call<v1::TrackRequest>({{"job_id", job}, {"entry", line}});
}

Routes UnmanagedRoutes() {
  return {
      {"POST", "/trials", [](Exchange& x) { return AddTrial(x, x.body, ""); }},
      {"PUT", "/trials",
       [](Exchange& x) {
         return AddTrial(x, x.body.at("createTrialRequest"), x.body.at("externalTrialId"));
       }},
      {"POST", "/trials/*/start", StartTrial},
      {"PATCH", "/trials/*", PatchTrial},
      {"POST", "^/task-logs", AppendLogs},
  };
}

}  // namespace drover::determined
