#include "master/formats/kubernetes/kubeflow_job.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <cstdint>
#include <map>

#include "common/base/text.h"
#include "master/formats/kubernetes/annotations.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/plugins/pod_labels.h"

namespace drover::formats::kubernetes {

Schema KubeflowSpec(const Flavor& flavor, const std::vector<Schema::Field>& kind_fields) {
  const Schema scheduling =
      Schema::Object({{"minAvailable", Replicas()},
                      {"queue", Schema::String()},
                      {"priorityClass", DnsName()},
                      {"minResources", Ignored("a gang waits for its pods' own requests")},
                      {"scheduleTimeoutSeconds", Ignored("a gang holds nothing while it waits")}});
  const std::vector<Schema::Field> run_policy = {
      {"cleanPodPolicy", Schema::Enum({"All", "Running", "None"})},
      {"ttlSecondsAfterFinished", BoundedInteger()},
      {"activeDeadlineSeconds", BoundedInteger(1)},
      {"backoffLimit", BoundedInteger()},
      {"suspend", Schema::Boolean()},
      {"schedulingPolicy", scheduling},
      {"managedBy", Ignored("", "kubeflow.org/training-operator")}};
  const Schema role =
      Schema::Object({{"replicas", Replicas()},
                      {"restartPolicy", Schema::Enum({"Always", "OnFailure", "Never", "ExitCode"})},
                      {"template", PodTemplate().Required()}});
  const Schema roles =
      Schema::MapOf(role).Check([&flavor](Json& replica_specs, const Cursor& cursor) {
        Json by_role = Json::object();
        for (const Cursor& entry : cursor.Children()) {
          const std::string& key = entry.node().key;
          if (std::ranges::none_of(flavor.types, [&](const std::string& type) {
                return absl::EqualsIgnoreCase(type, key);
              }))
            entry.Error("must be one of " + absl::StrJoin(flavor.types, ", ") +
                        Suggestion(key, flavor.types));
          if (!by_role.emplace(absl::AsciiStrToLower(key), replica_specs[key]).second)
            entry.Error("is there twice");
        }
        if (by_role.empty()) cursor.Error("must have a role");
        replica_specs = by_role;
      });
  // Older versions have the run policy's keys in the spec itself.
  return Schema::Object(run_policy)
      .With(kind_fields)
      .With({{"runPolicy", Schema::Object(run_policy).Default(Json::object())},
             {flavor.roles_key, roles.Required()}})
      .Check([run_policy](Json& spec, const Cursor& cursor) {
        for (const Schema::Field& field : run_policy) {
          if (!spec.contains(field.name)) continue;
          if (*spec["runPolicy"].emplace(field.name, spec[field.name]).first != spec[field.name])
            cursor[field.name].Error("differs from the same key under runPolicy");
          spec.erase(field.name);
        }
      })
      .Required();
}

KubeflowJob::KubeflowJob(const Manifest& manifest, const Flavor& flavor, plugins::Draft& draft,
                         Json& identity)
    : spec_(manifest.spec()),
      run_(spec_["runPolicy"]),
      annotations_(At(manifest.json["metadata"], "annotations")),
      operator_name_(draft.dialect == plugins::Dialect::kMpiV2
                         ? "mpi-operator"
                         : absl::AsciiStrToLower(manifest.json["kind"].get<std::string>()) +
                               "-controller"),
      flavor_(flavor),
      draft_(draft),
      identity_(identity) {
  v1::JobSpec& job = draft.spec;
  job.set_max_restarts(run_.value("backoffLimit", INT32_MAX));
  job.set_start_paused(run_.value("suspend", false));
  identity["spec"]["runPolicy"].erase("suspend");
  if (run_.contains("activeDeadlineSeconds"))
    *job.mutable_deadline() = SecondsOf(run_["activeDeadlineSeconds"]);
  if (run_.contains("ttlSecondsAfterFinished"))
    *job.mutable_origin()->mutable_name_ttl() = SecondsOf(run_["ttlSecondsAfterFinished"]);
  const Json& scheduling = At(run_, "schedulingPolicy");
  const Cursor scheduling_at =
      (draft.at["schedulingPolicy"].present() ? draft.at
                                              : draft.at["runPolicy"])["schedulingPolicy"];
  if (scheduling.contains("queue")) SetQueue(scheduling["queue"], scheduling_at["queue"], job);
  if (scheduling.contains("priorityClass"))
    SetPriorityClass(scheduling["priorityClass"], scheduling_at["priorityClass"], job);
  if (scheduling.contains("minAvailable"))
    draft.plugins["gang"] = {{"minAvailable", scheduling["minAvailable"]}};
  if (annotations_.contains("drover/tensorboard-logdir")) {
    draft.plugins["tensorboard"] = {{"logdir", annotations_["drover/tensorboard-logdir"]}};
    if (annotations_.contains("drover/tensorboard-image"))
      draft.plugins["tensorboard"]["image"] = annotations_["drover/tensorboard-image"];
  }
}

v1::Role* KubeflowJob::Add(const std::string& name, const RoleDefaults& defaults, PodNames names) {
  if (!spec_[flavor_.roles_key].contains(name)) return nullptr;
  const Json& replica_spec = spec_[flavor_.roles_key][name];
  const Cursor at = CursorOf(name);
  names.role = name;
  if (names.pod.empty()) names.pod = absl::StrCat(draft_.name, "-", name, "-", plugins::kReplica);
  if (names.main_container.empty()) names.main_container = flavor_.container;
  const int replicas = replica_spec.value("replicas", defaults.replicas);
  AddLabels(replicas, names);
  v1::Role& role = AddRole(draft_, replica_spec["template"], at["template"], names, replicas);
  if (!names.main_container.empty() && role.container().name() != names.main_container)
    at["template"]["spec"]["containers"].Error("there is no container named " +
                                               names.main_container);
  // Other tasks reach a pod by its service's name, whatever host name its template sets.
  if (role.pod().hostname() != names.pod)
    at["template"]["spec"]["hostname"].Warn("has no effect in this kind");
  role.mutable_pod()->set_hostname(names.pod);
  for (const Json& container : replica_spec["template"]["spec"]["containers"]) {
    if (container["name"] == role.container().name())
      draft_.ports[name] = NamedPort(container, flavor_.port_name).value_or(flavor_.port);
  }
  const std::string policy = replica_spec.value("restartPolicy", defaults.restart_policy);
  if (replica_spec["template"]["spec"].value("restartPolicy", policy) != policy)
    at["template"]["spec"]["restartPolicy"].Warn("has no effect: the role's restartPolicy is " +
                                                 policy);
  SetRestarts(defaults.always_retried && policy != "Always" ? "OnFailure" : policy, defaults, role);
  role.set_outlives_job(run_.value("cleanPodPolicy", "") == "None");
  return &role;
}

void KubeflowJob::RequireSingle(const v1::Role* role) const {
  if (role != nullptr && role->replicas() > 1)
    CursorOf(role->name())["replicas"].Error("must be 1");
}

v1::Policy* KubeflowJob::CompleteOn(v1::Role* role, v1::Event event) {
  if (role == nullptr || role->restart_policy() == v1::RESTART_POLICY_ALWAYS) return nullptr;
  return &plugins::AddPolicy(*role->mutable_policies(), event, v1::ACTION_COMPLETE);
}

void KubeflowJob::LetWorkersScale() {
  draft_.spec.mutable_origin()->set_scalable(true);
  identity_["spec"][flavor_.roles_key]["worker"].erase("replicas");
}

void KubeflowJob::ApplyRoleSequence(const Cursor& at) {
  std::string before;
  for (const absl::string_view word :
       absl::StrSplit(annotations_.value("job-role-sequence", ""), ',', absl::SkipEmpty())) {
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(word));
    if (std::ranges::none_of(flavor_.types, [&](const std::string& type) {
          return absl::EqualsIgnoreCase(type, name);
        }))
      at["metadata"]["annotations"]["job-role-sequence"].Error(Quote(word) + " is not a role");
    v1::Role* role = draft_.Find(name);
    if (role == nullptr) continue;
    if (!before.empty()) role->add_start_after()->set_role(before);
    before = name;
  }
}

Cursor KubeflowJob::CursorOf(const std::string& role) const {
  for (const Cursor& entry : draft_.at[flavor_.roles_key].Children()) {
    if (absl::EqualsIgnoreCase(entry.node().key, role)) return entry;
  }
  return draft_.at;
}

void KubeflowJob::AddLabels(int replicas, PodNames& names) const {
  const Json& roles = spec_[flavor_.roles_key];
  names.fields.insert({{plugins::kJobNameLabel, draft_.name},
                       {plugins::kOperatorNameLabel, operator_name_},
                       {plugins::kReplicaTypeLabel, names.role},
                       {plugins::kReplicaIndexLabel, plugins::kReplica}});
  const bool only_workers =
      !roles.contains("chief") && !roles.contains("master") && !roles.contains("launcher");
  // The first of several such workers gets the label from ReplicaLabelsOf.
  if (draft_.dialect == plugins::Dialect::kMpiV2) {
    names.fields[plugins::kJobRoleLabel] = names.role;
  } else if (plugins::IsMasterRole(names.role) ||
             (only_workers && names.role == "worker" && replicas == 1)) {
    names.fields[plugins::kJobRoleLabel] = "master";
  }
  std::erase_if(names.fields, [](const auto& field) { return field.second.empty(); });
}

void KubeflowJob::SetRestarts(const std::string& policy, const RoleDefaults& defaults,
                              v1::Role& role) const {
  const auto action = [&](bool together) {
    return annotations_.value("drover/restart", together ? "job" : "task") == "job"
               ? v1::ACTION_RESTART_JOB
               : v1::ACTION_RESTART_TASK;
  };
  plugins::AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_LOST, action(defaults.lost_together));
  if (policy == "Never") return;
  if (policy == "Always") role.set_restart_policy(v1::RESTART_POLICY_ALWAYS);
  v1::Policy& on_failure = plugins::AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_FAILED,
                                              action(defaults.fails_together));
  for (int code = 128; policy == "ExitCode" && code < 256; ++code) {
    if (draft_.dialect != plugins::Dialect::kTfV1beta2 || code == 130 || code == 137 ||
        code == 138 || code == 143)
      on_failure.add_exit_codes(code);
  }
}

}  // namespace drover::formats::kubernetes
