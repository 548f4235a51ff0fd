// Volcano's Job.

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/pod.h"
#include "master/formats/kubernetes/annotations.h"
#include "master/formats/kubernetes/constraints.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/plugins/plugin.h"

namespace drover::formats::kubernetes {
namespace {

using Policies = google::protobuf::RepeatedPtrField<v1::Policy>;

// Volcano's pod is Drover's task, and Volcano's task is Drover's role.
const std::multimap<std::string, v1::Event>& VolcanoEvents() {
  static const std::multimap<std::string, v1::Event> kEvents = {
      {"PodFailed", v1::EVENT_TASK_FAILED},
      {"PodEvicted", v1::EVENT_TASK_LOST},
      {"PodEvicted", v1::EVENT_EVICTED},
      {"PodPending", v1::EVENT_TASK_PENDING},
      {"TaskCompleted", v1::EVENT_ROLE_COMPLETED},
      {"TaskFailed", v1::EVENT_ROLE_FAILING},
      {"Unknown", v1::EVENT_STRANDED},
      {"JobUpdated", v1::EVENT_RESCALED}};
  return kEvents;
}

// ResumeJob is ignored, because only a running job has events, and it needs no resuming.
const std::map<std::string, v1::Action>& VolcanoActions() {
  static const std::map<std::string, v1::Action> kActions = {
      {"AbortJob", v1::ACTION_PAUSE},
      {"ResumeJob", v1::ACTION_IGNORE},
      {"TerminateJob", v1::ACTION_CANCEL},
      {"CompleteJob", v1::ACTION_COMPLETE},
      {"RestartJob", v1::ACTION_RESTART_JOB},
      {"RestartTask", v1::ACTION_RESTART_ROLE},
      {"RestartPartition", v1::ACTION_RESTART_ROLE},
      {"RestartPod", v1::ACTION_RESTART_TASK}};
  return kActions;
}

template <typename Map>
std::vector<std::string> KeysOf(const Map& map, std::set<std::string> keys = {}) {
  for (const auto& entry : map) keys.insert(entry.first);
  return {keys.begin(), keys.end()};
}

void CheckPolicies(Json& policies, const Cursor& cursor) {
  std::set<Json> seen;
  for (size_t i = 0; i < policies.size(); ++i) {
    Json& policy = policies[i];
    const Cursor at = cursor.Children()[i];
    std::set<Json> causes(At(policy, "events").begin(), At(policy, "events").end());
    if (policy.contains("event")) causes.insert(policy["event"]);
    if (causes.empty() != policy.contains("exitCode"))
      at.Error("must have either events or an exitCode");
    if (causes.contains("PodPending") && !policy.contains("timeout"))
      at.Warn("PodPending has no effect without a timeout");
    policy["events"] = causes;
    if (policy.contains("exitCode")) causes.insert(policy["exitCode"]);
    for (const Json& cause : causes) {
      if (!seen.insert(cause).second)
        at.Error("duplicate event or exitCode " + cause.dump() + " across policies");
    }
    if (seen.contains("*") && std::ranges::count_if(seen, &Json::is_string) > 1)
      at.Error("with the event *, there must be no other");
  }
}

Schema PolicyList() {
  const Schema event = Schema::Enum(KeysOf(VolcanoEvents(), {"*"}));
  return Schema::ListOf(
             Schema::Object({{"action", Schema::Enum(KeysOf(VolcanoActions())).Required()},
                             {"event", event},
                             {"events", Schema::ListOf(event)},
                             {"exitCode", BoundedInteger(1, 255)},
                             {"timeout", Schema::Duration()}}))
      .Check(CheckPolicies);
}

// `role` is null for the events of the whole job.
void AddVolcanoPolicies(const Json& volcano_policies, const v1::Role* role, int partition_size,
                        Policies& policies) {
  for (const Json& entry : volcano_policies) {
    const Json& names = entry["events"];
    for (const auto& [name, event] : VolcanoEvents()) {
      const bool named = std::count(names.begin(), names.end(), name) +
                             std::count(names.begin(), names.end(), "*") >
                         0;
      const bool of_job =
          event == v1::EVENT_EVICTED || event == v1::EVENT_STRANDED || event == v1::EVENT_RESCALED;
      if ((!named && !(entry.contains("exitCode") && name == "PodFailed")) ||
          of_job != (role == nullptr))
        continue;
      v1::Action action = VolcanoActions().at(entry["action"]);
      // An evicted or stranded job loses all its room, so the action must apply at once and to the
      // whole job.
      const bool evicts = event == v1::EVENT_EVICTED || event == v1::EVENT_STRANDED;
      const bool narrow = action == v1::ACTION_RESTART_ROLE || action == v1::ACTION_RESTART_TASK;
      if (action == v1::ACTION_IGNORE || (of_job && narrow) ||
          (entry.contains("timeout") ? evicts : event == v1::EVENT_TASK_PENDING))
        continue;
      v1::Policy& policy = plugins::AddPolicy(policies, event, action);
      if (entry.contains("exitCode")) policy.add_exit_codes(entry["exitCode"]);
      if (entry["action"] == "RestartPartition") policy.set_partition_size(partition_size);
      if (absl::Duration timeout; absl::ParseDuration(entry.value("timeout", ""), &timeout))
        *policy.mutable_timeout() = ToProto(timeout);
    }
  }
}

void SetVolcanoLifecycle(const Json& job, const Json& task, v1::Role& role) {
  Policies& policies = *role.mutable_policies();
  // In Volcano, a container that restarts within its pod does not fail the pod, and uses up none of
  // the job's retries.
  const std::string restart = task["template"]["spec"].value("restartPolicy", "Always");
  if (restart != "Never")
    plugins::AddPolicy(policies, v1::EVENT_TASK_FAILED, v1::ACTION_RESTART_TASK)
        .set_uncounted(true);
  if (restart == "Always")
    plugins::AddPolicy(policies, v1::EVENT_TASK_COMPLETED, v1::ACTION_RESTART_TASK)
        .set_uncounted(true);
  role.set_failure_limit(restart == "Never" || task["maxRetry"] == -1 ? 0
                         : task["maxRetry"] == 0                      ? 3
                                                 : task["maxRetry"].get<int>());
  for (const Json* section : {&task, &job})
    AddVolcanoPolicies(At(*section, "policies"), &role,
                       At(task, "partitionPolicy").value("partitionSize", 0), policies);
  plugins::AddPolicy(policies, v1::EVENT_TASK_FAILED, v1::ACTION_IGNORE);
  plugins::AddPolicy(policies, v1::EVENT_TASK_LOST, v1::ACTION_RESTART_TASK);
}

// Parses `arguments` as Go's flag package does. `flags` has the defaults, which also give each
// flag's type.
Json ReadFlags(const Cursor& arguments, Json flags) {
  static const RE2 kFlag("(?s)--?([^=]+)(=(.*))?");
  const std::vector<Cursor> words = arguments.Children();
  for (size_t i = 0; i < words.size(); ++i) {
    std::string name;
    std::string has_value;
    std::string value;
    if (!RE2::FullMatch(words[i].node().text, kFlag, &name, &has_value, &value) ||
        !flags.contains(name)) {
      words[i].Error("is not a flag of this plugin" +
                     Suggestion(name, KeysOf(flags.get<std::map<std::string, Json>>())));
      break;
    }
    Json& flag = flags[name];
    if (has_value.empty())
      value = flag.is_boolean() ? "true" : i + 1 < words.size() ? words[++i].node().text : "";
    bool yes = false;
    int port = 0;
    if (flag.is_string()) {
      flag = value;
    } else if (flag.is_boolean() ? absl::SimpleAtob(value, &yes)
                                 : absl::SimpleAtoi(value, &port) && port > 0 && port < 65536) {
      flag = flag.is_boolean() ? Json(yes) : Json(port);
    } else {
      words[i].Error(flag.is_boolean() ? "must be true or false" : "must be a port");
    }
  }
  return flags;
}

void ChoosePlugins(plugins::Draft& draft) {
  std::map<std::string, const plugins::Plugin*> known;
  for (const plugins::Plugin& plugin : plugins::Registry()) {
    if (!plugin.volcano_flags.is_null())
      known[plugin.volcano_name.empty() ? plugin.name : plugin.volcano_name] = &plugin;
  }
  for (const Cursor& entry : draft.at["plugins"].Children()) {
    const auto found = known.find(entry.node().key);
    if (found == known.end())
      return entry.Error("unable to find job plugin" + Suggestion(entry.node().key, KeysOf(known)));
    draft.plugins[found->second->name] = ReadFlags(entry, found->second->volcano_flags);
    for (const std::string& needed : found->second->volcano_needs)
      draft.plugins.emplace(needed, known.at(needed)->volcano_flags);
  }
}

// The job's volumes go to every container of every pod.
Json WithJobVolumes(Json pod_template, const Json& volumes) {
  int number = 0;
  for (const Json& volume : volumes) {
    const std::string name = absl::StrCat("job-volume-", number++);
    pod_template["spec"]["volumes"].push_back(
        volume.contains("volumeClaimName")
            ? Json{{"name", name},
                   {"persistentVolumeClaim", {{"claimName", volume["volumeClaimName"]}}}}
            : Json{{"name", name}, {"ownClaim", true}});
    for (Json& container : pod_template["spec"]["containers"])
      container["volumeMounts"].push_back({{"name", name}, {"mountPath", volume["mountPath"]}});
  }
  return pod_template;
}

void AddDependencies(const Json& tasks, plugins::Draft& draft) {
  for (size_t i = 0; i < tasks.size(); ++i) {
    v1::Role& role = *draft.spec.mutable_roles(static_cast<int>(i));
    role.set_start_after_any(At(tasks[i], "dependsOn").value("iteration", "") == "any");
    for (const std::string name : At(At(tasks[i], "dependsOn"), "name")) {
      const v1::Role* other = draft.Find(name);
      if (other == nullptr)
        return draft.at["tasks"].Children()[i]["dependsOn"].Error("there is no task " +
                                                                  Quote(name));
      v1::StartCondition& condition = *role.add_start_after();
      condition.set_role(name);
      condition.set_tasks(other->min_replicas());
    }
  }
}

bool DraftVolcanoJob(const Manifest& manifest, plugins::Draft& draft, Json& identity) {
  const Json& job = manifest.spec();
  v1::JobSpec& spec = draft.spec;
  draft.dialect = plugins::Dialect::kVolcano;
  ChoosePlugins(draft);
  if (job.contains("queue")) SetQueue(job["queue"], draft.at["queue"], spec);
  if (job.contains("priorityClassName"))
    SetPriorityClass(job["priorityClassName"], draft.at["priorityClassName"], spec);
  if (job.contains("ttlSecondsAfterFinished"))
    *spec.mutable_origin()->mutable_name_ttl() = SecondsOf(job["ttlSecondsAfterFinished"]);
  // Volcano fails a job when its count of retries reaches maxRetry, without making that last retry.
  spec.set_max_restarts((job["maxRetry"] == 0 ? 3 : job["maxRetry"].get<int>()) - 1);
  spec.set_retain_ended_tasks(true);
  spec.mutable_origin()->set_scalable(true);

  int sum_of_minimums = 0;
  for (const Cursor& at : draft.at["tasks"].Children()) {
    const int index = spec.roles_size();
    const Json& task = job["tasks"][index];
    const std::string name = task.value("name", absl::StrCat("default", index));
    const PodNames names = {
        name,
        absl::StrCat(draft.name, "-", name, "-", plugins::kReplica),
        draft.plugins.contains("svc") ? draft.name : "",
        "",
        {{"volcano.sh/job-name", draft.name},
         {"volcano.sh/job-namespace", manifest.workspace},
         {"volcano.sh/task-spec", name},
         {"volcano.sh/task-index", plugins::kReplica},
         {"volcano.sh/queue-name", Verbatim(spec.queue().empty() ? "default" : spec.queue())}}};
    v1::Role& role = AddRole(draft, WithJobVolumes(task["template"], At(job, "volumes")),
                             at["template"], names, task["replicas"]);
    const Json& partitions = At(task, "partitionPolicy");
    const int partition_minimum =
        partitions.value("minPartitions", 0) * partitions.value("partitionSize", 0);
    role.set_min_replicas(
        task.value("minAvailable", partition_minimum > 0 ? partition_minimum : role.replicas()));
    if (role.min_replicas() > role.replicas())
      at["minAvailable"].Error("must not be greater than replicas");
    if (!partitions.empty() &&
        partitions["totalPartitions"].get<int>() * partitions["partitionSize"].get<int>() !=
            role.replicas())
      at["replicas"].Error("must be totalPartitions times partitionSize");
    AddNetworkTopology(At(partitions, "networkTopology"), partitions.value("partitionSize", 0),
                       role);
    if (index == 0) AddNetworkTopology(At(job, "networkTopology"), 0, role);
    sum_of_minimums += role.min_replicas();
    SetVolcanoLifecycle(job, task, role);
    AddVolcanoPolicies(At(task, "policies"), nullptr, 0, *spec.mutable_policies());
    for (const char* key : {"replicas", "minAvailable"})
      identity["spec"]["tasks"][index].erase(key);
  }
  AddVolcanoPolicies(At(job, "policies"), nullptr, 0, *spec.mutable_policies());
  AddDependencies(job["tasks"], draft);

  const int minimum = job["minAvailable"] == 0 ? sum_of_minimums : job["minAvailable"].get<int>();
  draft.plugins["gang"] = {{"minAvailable", minimum}};
  spec.mutable_completion()->set_successes_enough(job.value("minSuccess", 0));
  spec.mutable_completion()->set_successes_needed(std::max(minimum, job.value("minSuccess", 0)));
  for (v1::Role& role : *spec.mutable_roles())
    role.set_successes_needed(minimum >= sum_of_minimums ? role.min_replicas() : 0);
  for (const char* key : {"minAvailable", "priorityClassName"}) identity["spec"].erase(key);
  return true;
}

}  // namespace

Kind VolcanoJobKind() {
  const Schema topology = NetworkTopology();
  const Schema task = Schema::Object(
      {{"name", DnsLabel()},
       {"replicas", Replicas().Default(0)},
       {"minAvailable", Replicas()},
       {"template", PodTemplate().Required()},
       {"policies", PolicyList()},
       {"maxRetry", BoundedInteger(-1).Default(0)},
       {"topologyPolicy", Ignored("GPUs that share a NUMA node go together anyway", "none")},
       {"dependsOn",
        Schema::Object({{"name", Strings()}, {"iteration", Schema::Enum({"any", "all"})}})},
       {"partitionPolicy", Schema::Object({{"totalPartitions", Replicas().Min(1).Required()},
                                           {"partitionSize", Replicas().Min(1).Required()},
                                           {"minPartitions", Replicas()},
                                           {"networkTopology", topology}})}});
  const Schema tasks = Schema::ListOf(task).Check([](Json& value, const Cursor& cursor) {
    if (value.empty() || value.size() > limits::kRoles)
      return cursor.Error(absl::StrCat("there must be 1 to ", limits::kRoles, " tasks"));
    std::set<std::string> names;
    for (size_t i = 0; i < value.size(); ++i) {
      const std::string name = value[i].value("name", absl::StrCat("default", i));
      if (!names.insert(name).second)
        cursor.Children()[i]["name"].Error("duplicated task name " + name);
    }
  });
  const Schema volume =
      Schema::Object({{"mountPath", AbsolutePath().Required()},
                      {"volumeClaimName", DnsName()},
                      {"volumeClaim", ClaimSpec()}})
          .Check([](Json& value, const Cursor& cursor) {
            if (value.contains("volumeClaimName") == value.contains("volumeClaim"))
              cursor.Error("must have either volumeClaim or volumeClaimName");
          });
  const Schema flags = Schema::Custom([](const Cursor& cursor) {
    return cursor.present() ? Strings().Read(cursor) : Json::array();
  });
  const Schema spec =
      Schema::Object({{"schedulerName", Schema::String()},
                      {"minAvailable", Replicas().Default(0)},
                      {"minSuccess", BoundedInteger(1)},
                      {"maxRetry", BoundedInteger().Default(0)},
                      {"queue", Schema::String()},
                      {"priorityClassName", DnsName()},
                      {"ttlSecondsAfterFinished", BoundedInteger()},
                      {"tasks", tasks.Required()},
                      {"policies", PolicyList()},
                      {"plugins", Schema::MapOf(flags)},
                      {"volumes", UniqueList(volume, "mountPath")},
                      {"runningEstimate", Ignored("apply it with --time-limit to let it backfill")},
                      {"networkTopology", topology}});
  return {.name = "Job",
          .api_versions = {"batch.volcano.sh/v1alpha1"},
          .fields = {{"spec", spec.Required()}},
          .draft = DraftVolcanoJob};
}

}  // namespace drover::formats::kubernetes
