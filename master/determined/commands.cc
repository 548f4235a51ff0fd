// Commands, which are plain jobs with a label.

#include "master/determined/words.h"

namespace drover::determined {
namespace {

constexpr char kCommandLabel[] = "determined-command";

const char* TaskStateOf(v1::Phase phase) {
  if (IsFinished(phase)) return "STATE_TERMINATED";
  return phase == v1::PHASE_RUNNING                               ? "STATE_RUNNING"
         : phase == v1::PHASE_QUEUED || phase == v1::PHASE_PAUSED ? "STATE_QUEUED"
                                                                  : "STATE_TERMINATING";
}

Json CommandJson(Exchange& x, const v1::Job& job) {
  return {{"id", TaskId(job.id())},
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
}

Json OneCommand(Exchange& x, int64_t id) {
  const Json config = x.ReadNote(JobRef(id), kCommandNote);
  return {{"command", CommandJson(x, x.Ask<v1::GetJobRequest>({{"id", id}}).job())},
          {"config", config.is_null() ? Json::object() : config}};
}

// Its keys are a trial's, with two other names.
v1::JobSpec SpecOfCommand(Json config) {
  for (const auto& entry : config.items()) {
    static const std::set<std::string> kKeys = {"description", "entrypoint", "environment",
                                                "bind_mounts", "resources",  "work_dir"};
    if (!kKeys.contains(entry.key())) NotServed(entry.key() + " in a command's config");
  }
  const std::string name = config.value("description", "Command");
  const std::string work_dir = config.value("work_dir", "");
  const Json entrypoint = config.at("entrypoint");
  config["resources"]["slots_per_trial"] = config.value("/resources/slots"_json_pointer, Json(1));
  config["resources"].erase("slots");
  config.erase("work_dir");
  config.update(
      {{"name", name}, {"entrypoint", "true"}, {"searcher", {{"name", "single"}, {"metric", ""}}}});
  v1::JobSpec spec = ReadConfig(config).spec.trial();
  spec.add_labels(kCommandLabel);
  spec.clear_preemptible();
  spec.clear_max_restarts();
  v1::Role& role = *spec.mutable_roles(0);
  role.clear_may_span();
  role.clear_restart_policy();
  v1::Container& container = *role.mutable_container();
  container.set_work_dir(work_dir);
  // As in Determined, a single word is for a shell.
  Json words = {
      "sh", "-c",
      R"([ -f startup-hook.sh ] && exec bash -c 'source ./startup-hook.sh; exec "$@"' bash "$@"; exec "$@")",
      "sh"};
  if (entrypoint.size() == 1) words.insert(words.end(), {"sh", "-c"});
  words.insert(words.end(), entrypoint.begin(), entrypoint.end());
  container.clear_command();
  for (const std::string word : words) container.add_command(word);
  return spec;
}

Json LaunchCommand(Exchange& x) {
  const Json base = x.body.value("templateName", x.body["template_name"]);
  Json config = WithTemplate(x, base.is_null() ? "" : base.get<std::string>(), x.body.at("config"));
  if (!config.at("entrypoint").is_array())
    config["entrypoint"] = Json::array({config["entrypoint"]});
  v1::SubmitJobRequest request;
  *request.mutable_spec() = SpecOfCommand(config);
  if (!x.body["workspaceId"].is_null())
    request.mutable_spec()->set_workspace(x.WorkspaceWithId(x.body["workspaceId"]).name());
  request.mutable_spec()->set_context_digest(UploadFiles(x, x.body["files"]));
  const Reference made = Must(Reference::Parse(Must(x.requester.Call(request)).references(0)));
  if (config.contains("environment")) config["environment"].erase("registry_auth");
  x.WriteNote(made.ToString(), kCommandNote, config);
  return OneCommand(x, made.id);
}

Json ListCommands(Exchange& x) {
  Json list = Json::array();
  for (const v1::Job& job :
       x.All<v1::ListJobsRequest>({{"filter", {{"label", kCommandLabel}}}}, DROVER_ITEMS(jobs))) {
    const bool recent = !job.has_end_time() ||
                        FromProto(x.cluster.time()) - FromProto(job.end_time()) < absl::Hours(24);
    if (recent && x.Wants("users", job.owner()) &&
        x.Wants("workspaceId", absl::StrCat(x.WorkspaceId(job.workspace()))))
      list.push_back(CommandJson(x, job));
  }
  return x.Page("commands", list);
}

Json KillCommand(Exchange& x) {
  x.Ask<v1::ControlRequest>(
      {{"reference", JobRef(JobOfTask(x.Name()))}, {"action", "ACTION_CANCEL"}});
  return OneCommand(x, JobOfTask(x.Name()));
}

Json SetCommandPriority(Exchange& x) {
  x.Ask<v1::UpdateRequest>(
      {{"reference", JobRef(JobOfTask(x.Name()))}, {"priority", x.body.at("priority")}});
  return OneCommand(x, JobOfTask(x.Name()));
}

}  // namespace

Routes CommandRoutes() {
  return {
      {"GET", "/commands", ListCommands},
      {"POST", "/commands", LaunchCommand},
      {"GET", "/commands/*", [](Exchange& x) { return OneCommand(x, JobOfTask(x.Name())); }},
      {"POST", "/commands/*/kill", KillCommand},
      {"POST", "/commands/*/set_priority", SetCommandPriority},
  };
}

}  // namespace drover::determined
