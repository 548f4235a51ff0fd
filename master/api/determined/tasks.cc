// Tasks of any kind, and generic ones, which are commands that form trees.
#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <cmath>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

constexpr char kGenericLabel[] = "determined-generic";
constexpr char kNoPauseLabel[] = "determined-no-pause";
constexpr char kParentLabel[] = "determined-parent/";

v1::JobSpec SpecWithId(Exchange& x, int64_t id) {
  return x.Call<v1::GetJobRequest>({{"id", id}}).spec();
}

std::string GenericStateOf(v1::Phase phase) {
  const std::string state = StateOf(phase);
  return "GENERIC_TASK_" + (phase == v1::PHASE_PAUSING ? "STATE_STOPPING_PAUSED"
                            : state == "STATE_QUEUED" || state == "STATE_RUNNING" ? "STATE_ACTIVE"
                                                                                  : state);
}

Json DescribeTask(Exchange& x) {
  const v1::GetJobResponse found = x.Call<v1::GetJobRequest>({{"id", JobOfTask(x.PathParam())}});
  const v1::Job& job = found.job();
  const bool ready = job.phase() == v1::PHASE_RUNNING &&
                     (!found.spec().has_interactive() ||
                      x.Call<v1::GetLinkRequest>({{"job_id", job.id()}, {"probe", true}}).ready());
  const std::string type = job.has_trial() ? "trial"
                           : absl::c_linear_search(found.spec().labels(), kGenericLabel)
                               ? "generic"
                               : KindOf(found.spec()).name;
  const Json allocation = {{"allocationId", x.PathParam() + ".1"},
                           {"taskId", x.PathParam()},
                           {"state", TaskStateOf(job.phase())},
                           {"isReady", ready},
                           {"slots", std::lround(found.spec().roles(0).resources().slots())}};
  return {{"task",
           {{"taskId", x.PathParam()},
            {"taskType", "TASK_TYPE_" + absl::AsciiStrToUpper(type)},
            {"taskState", type == "generic" ? Json(GenericStateOf(job.phase())) : Json()},
            {"startTime", TimeOf(job.create_time())},
            {"endTime", TimeOf(job.end_time())},
            {"allocations", Json::array({allocation})}}}};
}

Json ConfigOfTask(Exchange& x, const std::string& task) {
  Json config = x.ReadNote(JobRef(JobOfTask(task)), kCommandNote);
  if (config.is_null()) ThrowNotFound("config of task " + Quote(task));
  return config;
}

Json CreateGenericTask(Exchange& x) {
  const Json& forked = x.body["forkedFrom"];
  const Json& parent = x.body["parentId"];
  Json config = forked.is_null() ? Json::object() : ConfigOfTask(x, forked);
  if (x.body.at("config") != "") config.merge_patch(ParseConfig(x.body["config"]));
  v1::SubmitJobRequest request;
  v1::JobSpec& spec = *request.mutable_spec() = SpecOfTask(KindOf({}), config);
  if (!config.contains("description")) spec.set_name("Generic task");
  spec.add_labels(kGenericLabel);
  if (x.body["noPause"] == true) spec.add_labels(kNoPauseLabel);
  if (!parent.is_null()) {
    const v1::JobSpec parent_spec = SpecWithId(x, JobOfTask(parent));
    spec.add_labels(absl::StrCat(kParentLabel, JobOfTask(parent)));
    if (x.body["inheritContext"] == true) spec.set_context_digest(parent_spec.context_digest());
  }
  if (!forked.is_null()) spec.set_context_digest(SpecWithId(x, JobOfTask(forked)).context_digest());
  if (!x.body["contextDirectory"].empty())
    spec.set_context_digest(UploadFiles(x, x.body["contextDirectory"]));
  if (!x.body["projectId"].is_null())
    spec.set_workspace(ProjectWithId(x, x.body["projectId"]).first.name());
  return x.Submit(std::move(request), [config](Exchange& x, const v1::SubmitResponse& submitted) {
    const int64_t id = Must(Reference::Parse(submitted.references(0))).id;
    SaveTaskConfig(x, id, config);
    return Json{{"taskId", TaskId(id)}};
  });
}

// Follows the parent labels up to the root. A parent must be older than its child, so a forged
// label cannot form a cycle.
int64_t RootOf(Exchange& x, int64_t id) {
  const v1::JobSpec spec = SpecWithId(x, id);
  for (absl::string_view label : spec.labels()) {
    if (int64_t parent = 0; absl::ConsumePrefix(&label, kParentLabel) &&
                            absl::SimpleAtoi(label, &parent) && parent < id)
      return RootOf(x, parent);
  }
  return id;
}

// Applies the action to the task, and to its descendants that have the same owner.
Json ControlTree(Exchange& x, const std::string& action) {
  const int64_t root = x.body["killFromRoot"] == true ? RootOf(x, JobOfTask(x.PathParam()))
                                                      : JobOfTask(x.PathParam());
  for (std::deque<v1::Job> pending = {x.Call<v1::GetJobRequest>({{"id", root}}).job()};
       !pending.empty(); pending.pop_front()) {
    const v1::Job& job = pending.front();
    const bool exempt = action == "ACTION_PAUSE" &&
                        absl::c_linear_search(SpecWithId(x, job.id()).labels(), kNoPauseLabel);
    if (exempt && job.id() == root)
      Must(absl::FailedPreconditionError("the task was created with no_pause"));
    if (!exempt && (job.id() == root || !IsFinished(job.phase())))
      x.Call<v1::ControlRequest>({{"reference", JobRef(job.id())}, {"action", action}});
    const Json filter = {{"label", absl::StrCat(kParentLabel, job.id())}, {"owner", job.owner()}};
    for (v1::Job& child :
         x.CallAllPages<v1::ListJobsRequest>({{"filter", filter}}, DROVER_ITEMS(jobs))) {
      if (child.id() > job.id()) pending.push_back(std::move(child));
    }
  }
  return Json::object();
}

}  // namespace

Routes TaskRoutes() {
  return {
      {"GET", "/tasks/*", DescribeTask},
      {"POST", "/generic-tasks", CreateGenericTask, Route::kSubmits},
      {"GET", "/tasks/*/config",
       [](Exchange& x) {
         return Json{{"config", ConfigOfTask(x, x.PathParam()).dump()}};
       }},
      {"POST", "/tasks/*/kill", [](Exchange& x) { return ControlTree(x, "ACTION_CANCEL"); }},
      {"POST", "/tasks/*/pause", [](Exchange& x) { return ControlTree(x, "ACTION_PAUSE"); }},
      {"POST", "/tasks/*/unpause", [](Exchange& x) { return ControlTree(x, "ACTION_RESUME"); }},
  };
}

}  // namespace drover::determined
