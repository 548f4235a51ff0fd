// Commands, notebooks, shells and TensorBoards, which are plain jobs with a label.
#include <absl/algorithm/container.h>
#include <re2/re2.h>

#include <cmath>

#include "master/api/determined/translation.h"
#include "master/formats/launchers.h"

namespace drover::determined {
namespace {

const std::array<TaskKind, 4>& TaskKinds() {
  static const std::array<TaskKind, 4> kKinds = {
      {{"command", "determined-command", "Command"},
       {"notebook", "drover/notebook", "JupyterLab"},
       {"shell", "drover/shell", "Shell"},
       {"tensorboard", "drover/tensorboard", "TensorBoard"}}};
  return kKinds;
}

// Adds the address at which the task is reached and, for a shell, its SSH key. `det shell` passes
// only the task's identifier to its tunnel, so the identifier that the owner gets has the shell's
// key embedded.
void AddConnectionInfo(Exchange& x, const TaskKind& kind, const v1::Job& job, Json& task) {
  const absl::StatusOr<v1::Link> link =
      x.requester.Call(MakeMessage<v1::GetLinkRequest>({{"job_id", job.id()}}));
  task["serviceAddress"] = link.ok() ? link->path() : "";
  if (kind.name != "shell" || !link.ok()) return;
  std::array<std::string, 3> key;
  RE2::PartialMatch(link->path(), R"(-(\w{4})(\w{3})(\w{3})\w{22}/)", key.data(), &key[1], &key[2]);
  task.update(
      {{"id", TaskId(job.id()).replace(9, 14, absl::StrCat(key[0], "-4", key[1], "-8", key[2]))},
       {"privateKey", link->ssh_private_key()},
       {"agentUserGroup", {{"user", link->ssh_user()}}}});
}

Json TaskJson(Exchange& x, const TaskKind& kind, const v1::Job& job) {
  Json task = {{"id", TaskId(job.id())},
               {"jobId", JobRef(job.id())},
               {"description", job.name()},
               {"state", TaskStateOf(job.phase())},
               {"exitStatus", IsFinished(job.phase())
                                  ? absl::StrCat(PhaseName(job.phase()),
                                                 job.reason().empty() ? "" : ": ", job.reason())
                                  : "N/A"},
               {"startTime", TimeOf(job.create_time())},
               {"resourcePool", job.pool()},
               {"username", job.owner()},
               {"userId", x.UserId(job.owner())},
               {"workspaceId", x.WorkspaceId(job.workspace())}};
  if (kind.name != "command") AddConnectionInfo(x, kind, job, task);
  if (kind.name != "tensorboard") return task;
  task["experimentIds"] = task["trialIds"] = Json::array();
  const v1::JobSpec spec = x.Call<v1::GetJobRequest>({{"id", job.id()}}).spec();
  for (const std::string& text : spec.interactive().sources()) {
    const Reference source = Must(Reference::Parse(text));
    task[source.is_job() ? "trialIds" : "experimentIds"].push_back(source.id);
  }
  return task;
}

Json TaskResponse(Exchange& x, const TaskKind& kind, int64_t id) {
  const v1::GetJobResponse found = x.Call<v1::GetJobRequest>({{"id", id}});
  if (&KindOf(found.spec()) != &kind) ThrowNotFound(kind.name + " " + TaskId(id));
  const Json config = x.ReadNote(JobRef(id), kCommandNote);
  return {{kind.name, TaskJson(x, kind, found.job())},
          {"config", config.is_null() ? Json::object() : config}};
}

// Removes from `config` the keys that only notebooks, shells and TensorBoards have, and returns
// them as an Interactive.
v1::Interactive TakeInteractive(const TaskKind& kind, Json& config) {
  Json fields = {{"kind", kind.name},
                 {"idle_type", config["notebook_idle_type"]},
                 {"arguments", config["tensorboard_args"]}};
  auto interactive = MakeMessage<v1::Interactive>(fields);
  if (const Json& idle_timeout = config["idle_timeout"]; !idle_timeout.is_null()) {
    absl::Duration timeout;
    if (!absl::ParseDuration(
            idle_timeout.is_string() ? idle_timeout.get<std::string>() : idle_timeout.dump() + "s",
            &timeout))
      Must(Invalid("idle_timeout: must be a time such as 30m"));
    *interactive.mutable_idle_timeout() = ToProto(timeout);
  }
  for (const char* key : {"notebook_idle_type", "tensorboard_args", "idle_timeout"})
    config.erase(key);
  return interactive;
}

Json LaunchResponse(const TaskKind& kind, const Json& config, Exchange& x,
                    const v1::SubmitResponse& submitted) {
  if (submitted.references().empty()) {
    Json preview_config = config;
    preview_config["description"] = submitted.jobs(0).name();
    preview_config["resources"].update(
        {{"resource_pool", submitted.jobs(0).pool()},
         {"slots", std::lround(submitted.jobs(0).roles(0).resources().slots())}});
    Json placeholder = TaskJson(x, TaskKinds()[0], {});
    placeholder["startTime"] = "";
    return {{kind.name, placeholder}, {"config", preview_config}};
  }
  const int64_t id = Must(Reference::Parse(submitted.references(0))).id;
  SaveTaskConfig(x, id, config);
  return TaskResponse(x, kind, id);
}

Json LaunchTask(Exchange& x, const TaskKind& kind) {
  x.RejectIfPresent({"filters", "data"});
  const Json template_name = x.body.value("templateName", x.body["template_name"]);
  const Json config =
      WithTemplate(x, template_name.is_null() ? "" : template_name.get<std::string>(),
                   x.body["config"].is_null() ? Json::object() : x.body["config"]);
  v1::JobSpec spec = SpecOfTask(kind, config);
  if (!x.body["workspaceId"].is_null()) {
    const v1::Workspace& workspace = x.WorkspaceWithId(x.body["workspaceId"]);
    if (workspace.archived())
      Must(absl::NotFoundError("the workspace " + Quote(workspace.name()) + " is archived"));
    spec.set_workspace(workspace.name());
  }
  for (const int64_t id : x.body["experimentIds"])
    spec.mutable_interactive()->add_sources(ExperimentRef(id));
  for (const int64_t id : x.body["trialIds"]) spec.mutable_interactive()->add_sources(JobRef(id));
  const bool preview = x.body["preview"] == true;
  if (!preview) spec.set_context_digest(UploadFiles(x, x.body["files"]));
  const auto respond = std::bind_front(LaunchResponse, std::cref(kind), config);
  if (kind.name == "command") {
    v1::SubmitJobRequest request;
    spec.add_labels(kind.label);
    *request.mutable_spec() = std::move(spec);
    return x.Submit(std::move(request), respond);
  }
  v1::LaunchRequest request;
  request.set_dry_run(preview);
  *request.mutable_spec() = std::move(spec);
  return x.Submit(std::move(request), respond);
}

Json ListTasks(Exchange& x, const TaskKind& kind) {
  if (!x.Query("workspaceId").empty()) x.WorkspaceWithId(x.QueryNumber("workspaceId"));
  Json list = Json::array();
  for (const v1::Job& job : x.CallAllPages<v1::ListJobsRequest>(
           {{"filter", {{"label", kind.label}}}}, DROVER_ITEMS(jobs))) {
    const bool recent = !job.has_end_time() ||
                        FromProto(x.cluster.time()) - FromProto(job.end_time()) < absl::Hours(24);
    const bool orphaned = job.has_end_time() && x.WorkspaceId(job.workspace()) == 0;
    if (!recent || orphaned || !x.MatchesFilter("users", job.owner()) ||
        !x.MatchesFilter("workspaceId", absl::StrCat(x.WorkspaceId(job.workspace()))))
      continue;
    list.push_back(TaskJson(x, kind, job));
    list.back().erase("privateKey");
  }
  return x.Page((kind.name + "s").c_str(), list);
}

Json ShowTask(Exchange& x, const TaskKind& kind) {
  return TaskResponse(x, kind, JobOfTask(x.PathParam()));
}

Json KillTask(Exchange& x, const TaskKind& kind) {
  ShowTask(x, kind);
  x.Call<v1::ControlRequest>(
      {{"reference", JobRef(JobOfTask(x.PathParam()))}, {"action", "ACTION_CANCEL"}});
  return ShowTask(x, kind);
}

Json SetTaskPriority(Exchange& x, const TaskKind& kind) {
  x.Call<v1::UpdateRequest>(
      {{"reference", JobRef(JobOfTask(x.PathParam()))}, {"priority", x.body.at("priority")}});
  return ShowTask(x, kind);
}

}  // namespace

const TaskKind& KindOf(const v1::JobSpec& spec) {
  const auto* found = std::ranges::find(TaskKinds(), spec.interactive().kind(), &TaskKind::name);
  return found == TaskKinds().end() ? TaskKinds()[0] : *found;
}

const char* TaskStateOf(v1::Phase phase) {
  if (IsFinished(phase)) return "STATE_TERMINATED";
  return phase == v1::PHASE_RUNNING                               ? "STATE_RUNNING"
         : phase == v1::PHASE_QUEUED || phase == v1::PHASE_PAUSED ? "STATE_QUEUED"
                                                                  : "STATE_TERMINATING";
}

// A task's config is read as a trial's, after renaming `description` and `resources.slots`.
v1::JobSpec SpecOfTask(const TaskKind& kind, Json config) {
  const bool is_command = kind.name == "command";
  const v1::Interactive interactive =
      is_command ? v1::Interactive() : TakeInteractive(kind, config);
  for (const auto& entry : config.items()) {
    static const std::set<std::string> kKeys = {"description", "environment", "bind_mounts",
                                                "resources", "work_dir"};
    if (!kKeys.contains(entry.key()) && (entry.key() != "entrypoint" || !is_command))
      ThrowUnimplemented(entry.key() + " in a " + kind.name + "'s config");
  }
  const Json entrypoint = is_command ? config.value("entrypoint", Json("true")) : Json();
  const std::string name = config.value("description", kind.description);
  const std::string work_dir = config.value("work_dir", "");
  config["resources"]["slots_per_trial"] =
      config.value("/resources/slots"_json_pointer, Json(kind.name == "tensorboard" ? 0 : 1));
  config["resources"].erase("slots");
  config.erase("work_dir");
  config.update(
      {{"name", name}, {"entrypoint", "true"}, {"searcher", {{"name", "single"}, {"metric", ""}}}});
  v1::JobSpec spec = ReadConfig(config).spec.trial();
  spec.clear_preemptible();
  spec.clear_max_restarts();
  // Others may open a TensorBoard.
  spec.set_user_token(kind.name != "tensorboard");
  v1::Role& role = *spec.mutable_roles(0);
  role.clear_may_span();
  role.clear_restart_policy();
  v1::Container& container = *role.mutable_container();
  container.set_work_dir(work_dir);
  container.clear_command();
  if (!is_command) {
    *spec.mutable_interactive() = interactive;
    return spec;
  }
  // As in Determined, a single string is run by a shell.
  std::vector<std::string> words = entrypoint.is_array() ? entrypoint : Json::array({entrypoint});
  if (words.size() == 1) words.insert(words.begin(), {"sh", "-c"});
  formats::SetHookedCommand(words, spec);
  return spec;
}

void SaveTaskConfig(Exchange& x, int64_t job, Json config) {
  if (config.contains("environment")) config["environment"].erase("registry_auth");
  if (const Json image = config.value("/environment/image"_json_pointer, Json()); image.is_string())
    config["environment"]["image"] = {{"cpu", image}, {"cuda", image}, {"rocm", image}};
  x.WriteNote(JobRef(job), kCommandNote, config);
}

Routes CommandRoutes() {
  Routes routes;
  for (const TaskKind& kind : TaskKinds()) {
    const auto add = [&](const char* method, const char* rest,
                         Json (*handler)(Exchange&, const TaskKind&),
                         Route::Kind route_kind = Route::kOrdinary) {
      routes.push_back({method, "/" + kind.name + "s" + rest,
                        [&kind, handler](Exchange& x) { return handler(x, kind); }, route_kind});
    };
    add("GET", "", ListTasks);
    add("POST", "", LaunchTask, Route::kSubmits);
    add("GET", "/*", ShowTask);
    add("POST", "/*/kill", KillTask);
    add("POST", "/*/set_priority", SetTaskPriority);
  }
  return routes;
}

}  // namespace drover::determined
