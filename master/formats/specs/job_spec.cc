#include "master/formats/specs/job_spec.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/schema.h"
#include "common/model/dependency.h"
#include "common/model/placement.h"
#include "common/model/pod.h"
#include "common/model/provenance.h"
#include "common/model/reference.h"
#include "common/model/signals.h"
#include "common/os/file.h"
#include "master/formats/specs/pod_spec.h"

namespace drover::formats {
namespace {

using Variables = google::protobuf::Map<std::string, std::string>;
using Policies = google::protobuf::RepeatedPtrField<v1::Policy>;

class SpecChecker {
 public:
  absl::Status Run(const v1::JobSpec& spec) {
    // The source manifest and the diff are not counted, since they have limits of their own.
    Require(spec.ByteSizeLong() - spec.origin().manifest_json().size() -
                    spec.provenance().diff().size() <=
                limits::kSpecBytes,
            "the job's description exceeds the limit of ", FormatBytes(limits::kSpecBytes));
    Require(spec.roles_size() >= 1 && spec.roles_size() <= limits::kRoles,
            "roles: there must be 1 to ", limits::kRoles);
    if (problems_.empty()) CheckJob(spec);
    return problems_.empty() ? absl::OkStatus() : Invalid(absl::StrJoin(problems_, "\n"));
  }

 private:
  template <typename... Parts>
  void Require(bool holds, const Parts&... problem) {
    if (!holds && problems_.size() < limits::kDiagnostics)
      problems_.push_back(absl::StrCat(problem...));
  }

  void CheckText(absl::string_view key, const std::string& text, size_t limit) {
    Require(text.size() <= limit && IsText(text), key, ": must be text of at most ", limit,
            " bytes, unlike ", Quote(text));
  }

  void CheckDuration(absl::string_view key, const google::protobuf::Duration& value) {
    const absl::Duration duration = FromProto(value);
    Require(duration >= absl::ZeroDuration() && duration <= absl::Hours(1'000'000), key,
            ": must be from 0 to a million hours");
  }

  void CheckTimeouts(const v1::JobSpec& spec) {
    for (const auto& [key, timeout] : {std::pair("stall_timeout", spec.stall_timeout()),
                                       {"idle_timeout", spec.idle_timeout()}}) {
      CheckDuration(key, timeout);
      Require(FromProto(timeout) == absl::ZeroDuration() || FromProto(timeout) >= absl::Seconds(1),
              key, ": must be at least 1s, or 0 for never");
    }
    Require(!spec.has_interactive() || FromProto(spec.stall_timeout()) == absl::ZeroDuration(),
            "stall_timeout: interactive work never stalls; use idle_timeout");
    Require(spec.has_time_limit() || (!spec.requeue_at_time_limit() && !spec.has_warning_signal()),
            "time_limit: is needed for --on-time-limit requeue and for --signal");
    if (!spec.has_warning_signal()) return;
    Require(WarningSignals().contains(spec.warning_signal().name()),
            "warning_signal: must be HUP, INT, QUIT, TERM, USR1 or USR2, not ",
            Quote(spec.warning_signal().name()));
    const absl::Duration before = FromProto(spec.warning_signal().before());
    Require(
        before > absl::ZeroDuration() && before < FromProto(spec.time_limit()),
        "warning_signal: would come ", absl::FormatDuration(before),
        " before the time limit, which is not within the run; give less, as in --signal USR1@10s");
  }

  void CheckJob(const v1::JobSpec& spec) {
    CheckText("name", spec.name(), limits::kNameBytes);
    CheckText("workspace", spec.workspace(), limits::kNameBytes);
    Require(spec.labels_size() <= limits::kLabels, "labels: the limit is ", limits::kLabels);
    for (const std::string& label : spec.labels()) CheckText("labels", label, limits::kNameBytes);
    for (const absl::Status& status : {CheckPriority(spec.priority() == 0 ? 1 : spec.priority()),
                                       CheckWeight(spec.weight() == 0 ? 1 : spec.weight())}) {
      Require(status.ok(), status.message());
    }
    Require(spec.max_restarts() >= 0, "max_restarts: must not be negative");
    CheckDuration("grace_period", spec.grace_period());
    CheckDuration("deadline", spec.deadline());
    CheckDuration("time_limit", spec.time_limit());
    Require(!spec.has_time_limit() || FromProto(spec.time_limit()) > absl::ZeroDuration(),
            "time_limit: must be above 0");
    CheckTimeouts(spec);
    CheckText("queue", spec.queue(), limits::kNameBytes);
    Require(spec.after_size() <= limits::kDependencies, "after: the limit is ",
            limits::kDependencies);
    for (const std::string& reference : spec.after()) {
      const absl::Status parsed = Dependency::Parse(reference).status();
      Require(parsed.ok(), "after: ", parsed.message());
    }
    Require(spec.log_retention_days() >= -1 && spec.log_retention_days() <= 32767,
            "log_retention_days: must be from -1 to 32767");
    if (spec.checkpoint_storage().has_bucket()) {
      const absl::Status valid = CheckBucket(spec.checkpoint_storage().bucket());
      Require(valid.ok(), valid.message());
    } else if (spec.has_checkpoint_storage()) {
      CheckPath("checkpoint_storage.host_path", spec.checkpoint_storage().host_path(), true);
    }
    CheckPolicies(spec.policies(), false);
    Require(spec.secrets_size() <= limits::kSecretsPerUser, "secrets: the limit is ",
            limits::kSecretsPerUser);
    for (const std::string& name : spec.secrets()) {
      const absl::Status valid = CheckSecretName(name);
      Require(valid.ok(), "secrets: ", valid.message());
    }
    CheckEndpoints(spec);
    CheckLogPolicies(spec);
    CheckInputsAndSetup(spec);
    CheckProvenance(spec.provenance());
    CheckMetricCollection(spec.metric_collection());
    Require(spec.array_limit() >= 0, "array_limit: must not be negative");
    Require(spec.hparams_json().empty() ||
                (spec.hparams_json().size() <= limits::kVariableBytes &&
                 ParseJson(spec.hparams_json()).value_or(nullptr).is_object()),
            "hparams_json: must be a JSON object of up to ", FormatBytes(limits::kVariableBytes));

    int64_t tasks = 0;
    absl::flat_hash_set<std::string> names;
    for (const v1::Role& role : spec.roles()) {
      CheckRole(role);
      Require(names.insert(role.name()).second, "roles: two are named ", Quote(role.name()));
      Require(!role.may_span() || (spec.roles_size() == 1 && role.replicas() == 1),
              "may_span: only for a job with one role and one replica");
      Require(!role.one_per_agent() || (spec.roles_size() == 1 && !role.may_span() &&
                                        role.min_replicas() == role.replicas()),
              "one_per_agent: only for a job with one role, whose tasks all start together");
      tasks += role.replicas();
    }
    Require(tasks <= limits::kTasksPerJob, "replicas: a job may have at most ",
            limits::kTasksPerJob, " tasks, not ", tasks);
    CheckStartOrder(spec);
    absl::flat_hash_set<std::string> constraints;
    for (const v1::Role& role : spec.roles()) {
      CheckConstraints(role, names);
      for (const v1::Constraint& rule : role.placement().constraints())
        constraints.insert(rule.SerializeAsString());
    }
    Require(constraints.size() <= limits::kConstraintsPerJob &&
                (constraints.empty() || tasks <= limits::kConstrainedTasks),
            "constraints: a job may have ", limits::kConstraintsPerJob,
            " different ones at most, and then ", limits::kConstrainedTasks, " tasks");
    for (const std::string& role : spec.completion().roles())
      Require(names.contains(role), "completion: there is no role ", Quote(role));
    Require(!spec.completion().any_role() || !spec.completion().roles().empty(),
            "completion: any_role needs roles");
    for (const std::string& problem : ValidatePods(spec)) Require(false, problem);
  }

  void CheckInputsAndSetup(const v1::JobSpec& spec) {
    Require(!spec.roles(0).has_pod() || (spec.inputs().empty() && !spec.has_setup()),
            "inputs, requirements and setup are not for manifests");
    Require(spec.inputs_size() <= limits::kInputs, "inputs: the limit is ", limits::kInputs);
    absl::flat_hash_set<std::string> names;
    for (const v1::Input& input : spec.inputs()) {
      Require(RE2::FullMatch(input.name(), R"([A-Za-z_][\w-]{0,62})") &&
                  names.insert(InputVariable(input.name())).second,
              "inputs: ", Quote(input.name()),
              " must be up to 63 letters, digits, - and _, and be there once");
      const absl::Status parsed = Reference::Parse(input.reference()).status();
      Require(parsed.ok(), "inputs: ", parsed.message());
    }
    Require(spec.setup().requirements().size() <= limits::kRequirementsBytes,
            "requirements: the limit is ", FormatBytes(limits::kRequirementsBytes));
    CheckText("setup", spec.setup().command(), limits::kVariableBytes);
  }

  void CheckProvenance(const v1::Provenance& provenance) {
    for (const std::string* text :
         {&provenance.commit(), &provenance.branch(), &provenance.remote(), &provenance.folder()})
      CheckText("provenance", *text, 4096);
    Require(provenance.diff().size() <= limits::kDiffBytes, "provenance.diff: the limit is ",
            FormatBytes(limits::kDiffBytes));
  }

  void CheckMetricCollection(const v1::MetricCollection& collection) {
    for (const std::string* name : {&collection.metric(), &collection.time_metric()})
      CheckText("metric_collection", *name, limits::kMetricNameBytes);
    CheckText("metrics.pattern", collection.pattern(), limits::kNameBytes);
    if (collection.pattern().empty()) return;
    Require(collection.from_output(), "metrics.pattern: needs from_output");
    const RE2 parsed(collection.pattern().substr(0, limits::kNameBytes), RE2::Quiet);
    Require(parsed.ok(), "metrics.pattern: ", parsed.error());
    Require(!parsed.ok() || parsed.NumberOfCapturingGroups() >
                                static_cast<int>(parsed.NamedCapturingGroups().count("step")),
            "metrics.pattern: needs a group for the value, as in 'score is (\\S+)'");
  }

  void CheckEndpoints(const v1::JobSpec& spec) {
    Require(spec.endpoints_size() <= limits::kEndpoints, "endpoints: the limit is ",
            limits::kEndpoints);
    absl::flat_hash_set<int> ports;
    for (const v1::Endpoint& endpoint : spec.endpoints())
      Require(
          endpoint.port() >= 0 && endpoint.port() <= 65535 && ports.insert(endpoint.port()).second,
          "endpoints: the port ", endpoint.port(), " is out of range, or there twice");
    const v1::Role& role = spec.roles(0);
    Require(!ports.contains(0) || (spec.roles_size() == 1 && role.replicas() == 1 &&
                                   !role.may_span() && !role.has_pod()),
            "endpoints: the master chooses a port only for a single task that is not a pod");
  }

  void CheckLogPolicies(const v1::JobSpec& spec) {
    Require(spec.log_policies_size() <= limits::kLogPolicies, "log_policies: the limit is ",
            limits::kLogPolicies);
    if (!problems_.empty()) return;
    for (const v1::LogPolicy& policy : spec.log_policies()) {
      CheckText("log_policies.name", policy.name(), limits::kNameBytes);
      CheckText("log_policies.pattern", policy.pattern(), limits::kNameBytes);
      const RE2 parsed(policy.pattern().substr(0, limits::kNameBytes), RE2::Quiet);
      Require(parsed.ok(), "log_policies.pattern: ", parsed.error());
    }
  }

  void CheckStartOrder(const v1::JobSpec& spec) {
    absl::flat_hash_set<std::string> startable;
    const auto can_start = [&](const v1::Role& role) {
      return std::all_of(role.start_after().begin(), role.start_after().end(),
                         [&](const v1::StartCondition& condition) {
                           return startable.contains(condition.role());
                         });
    };
    for (int round = 0; round < spec.roles_size(); ++round) {
      for (const v1::Role& role : spec.roles()) {
        if (can_start(role)) startable.insert(role.name());
      }
    }
    for (const v1::Role& role : spec.roles()) {
      Require(can_start(role), "start_after: role ", Quote(role.name()),
              " waits for a role that does not exist, or in a circle");
    }
  }

  void CheckRole(const v1::Role& role) {
    static const RE2 kName(R"([A-Za-z0-9][\w-]{0,62})");
    Require(RE2::FullMatch(role.name(), kName), "roles.name: ", Quote(role.name()),
            " must be up to 63 letters, digits, - and _");
    Require(role.replicas() >= (role.has_pod() ? 0 : 1), "replicas: must be at least 1");
    Require(role.min_replicas() >= 0 && role.min_replicas() <= role.replicas(),
            "min_replicas: must be from 0 to replicas");
    Require(role.max_running() >= 0, "max_running: must not be negative");
    CheckDuration("finish_within", role.finish_within());
    const v1::Resources& resources = role.resources();
    const double slots = resources.slots();
    Require(slots >= 0 && slots <= limits::kSlots, "slots: must be from 0 to ", limits::kSlots);
    Require(slots >= 1 ? slots == std::trunc(slots) : slots == 0 || slots >= 0.001,
            "slots: must be a whole number, or a part of one slot from 0.001, not ", slots);
    Require(resources.named_size() <= limits::kNamedResources, "resources: the limit is ",
            limits::kNamedResources);
    for (const auto& [name, amount] : resources.named()) {
      const absl::Status valid = CheckNamedResource(name, amount);
      Require(valid.ok(), "resources: ", valid.message());
    }
    Require(role.host_ports_size() <= limits::kHostPorts, "host_ports: the limit is ",
            limits::kHostPorts);
    for (const std::string& port : role.host_ports()) {
      static const RE2 kPort(R"(([1-9]\d{0,4})/(?:tcp|udp|sctp))");
      int number = 0;
      Require(RE2::FullMatch(port, kPort, &number) && number <= 65535, "host_ports: ", Quote(port),
              " is not a port such as 6006/tcp");
    }
    CheckPlacement(role.placement());
    CheckAmounts(resources, /*enforced=*/!role.has_pod());
    Require(v1::RestartPolicy_IsValid(role.restart_policy()), "restart_policy: unknown value");
    CheckPolicies(role.policies(), true);
    Require(role.has_pod() ||
                (!role.container().command().empty() && !role.container().command(0).empty()),
            "command: is required");
    for (const v1::Container* container : ContainersOf(role)) CheckContainer(*container);
  }

  // `enforced` means that the amounts become limits, for which the kernel and Docker have minimums.
  void CheckAmounts(const v1::Resources& resources, bool enforced) {
    const int64_t cpu = resources.cpu_millis();
    const int64_t memory = resources.memory_bytes();
    Require(cpu == 0 || (cpu >= (enforced ? 10 : 0) && cpu <= 1'000'000'000),
            "cpu_millis: must be from 10 to a billion, or 0 for no limit");
    Require(memory == 0 || (memory >= (enforced ? 6 * limits::kMiB : 0) &&
                            memory <= limits::kMiB * limits::kGiB / 4),
            "memory_bytes: must be from 6 MiB to 256 TiB, or 0 for no limit");
  }

  // Returns how many keys and values the requirements have together.
  int CheckRequirements(const google::protobuf::RepeatedPtrField<v1::Requirement>& requirements) {
    int entries = 0;
    for (const v1::Requirement& requirement : requirements) {
      entries += 1 + requirement.values_size();
      Require(IsLabelKey(requirement.key()), "placement: ", Quote(requirement.key()),
              " is not a label's key");
      for (const std::string& value : requirement.values())
        CheckText("placement", value, limits::kNameBytes);
      int64_t number = 0;
      const bool listed =
          requirement.op() == v1::OPERATOR_IN || requirement.op() == v1::OPERATOR_NOT_IN;
      const bool compares =
          requirement.op() == v1::OPERATOR_GREATER || requirement.op() == v1::OPERATOR_LESS;
      Require(v1::Operator_IsValid(requirement.op()) &&
                  (compares ? requirement.values_size() == 1 &&
                                  absl::SimpleAtoi(requirement.values(0), &number)
                            : listed != requirement.values().empty()),
              "placement: the test of ", Quote(requirement.key()), " needs ",
              compares ? "one whole number"
              : listed ? "values"
                       : "a known operator, and no values");
    }
    return entries;
  }

  void CheckPlacement(const v1::Placement& placement) {
    int entries = placement.gpu_models_size() + placement.tolerations_size() +
                  placement.alternatives_size() + placement.preferred_size() +
                  CheckRequirements(placement.required());
    for (const std::string& model : placement.gpu_models()) {
      CheckText("gpu_models", model, limits::kNameBytes);
      Require(!model.empty(), "gpu_models: must not be empty");
    }
    for (const v1::LabelTerm& term : placement.alternatives()) {
      entries += CheckRequirements(term.requirements());
      Require(term.weight() == 0, "placement.alternatives: only a preference has a weight");
    }
    for (const v1::LabelTerm& term : placement.preferred()) {
      entries += CheckRequirements(term.requirements());
      Require(term.weight() >= 0 && term.weight() <= 100,
              "placement.preferred: a weight is from 1 to 100");
    }
    for (const v1::Taint& taint : placement.tolerations()) {
      Require((taint.key().empty() || IsLabelKey(taint.key())) &&
                  v1::TaintEffect_IsValid(taint.effect()),
              "tolerations: ", Quote(taint.key()),
              " is not a taint's key, or its effect is unknown");
    }
    Require(entries <= limits::kPlacementEntries, "placement: the limit is ",
            limits::kPlacementEntries, " entries");
  }

  void CheckConstraints(const v1::Role& role, const absl::flat_hash_set<std::string>& roles) {
    Require(role.labels_size() <= limits::kLabels, "labels: the limit is ", limits::kLabels);
    for (const auto& [key, value] : role.labels()) {
      Require(IsLabelKey(key), "labels: ", Quote(key), " is not a label's key");
      CheckText("labels", value, limits::kNameBytes);
    }
    Require(role.placement().constraints_size() <= limits::kConstraintsPerRole,
            "constraints: the limit is ", limits::kConstraintsPerRole, " for each role");
    for (const v1::Constraint& rule : role.placement().constraints()) {
      const bool topology = rule.kind() == v1::CONSTRAINT_KIND_TOPOLOGY;
      Require(v1::ConstraintKind_IsValid(rule.kind()), "constraints: the kind is unknown");
      Require(
          rule.tier() == 0 ? IsLabelKey(rule.level()) : rule.tier() > 0 && rule.level().empty(),
          "constraints: there must be either a tier or a level, which is a label's key, unlike ",
          Quote(rule.level()));
      for (const std::string& name : rule.roles())
        Require(roles.contains(name), "constraints: there is no role ", Quote(name));
      Require(!rule.has_selector() || (!topology && rule.roles().empty()),
              "constraints: a selector is not for a topology, or beside roles");
      Require(CheckRequirements(rule.selector().requirements()) <= limits::kPlacementEntries,
              "constraints: the limit for a selector is ", limits::kPlacementEntries, " entries");
      Require(rule.weight() >= 0 && rule.weight() <= 100, "constraints: a weight is from 0 to 100");
      Require(rule.max_skew() == 0 ||
                  (rule.max_skew() > 0 && rule.kind() == v1::CONSTRAINT_KIND_SPREAD),
              "constraints: max_skew is for a spread, and is at least 1");
      CheckDuration("constraints.wait", rule.wait());
      Require(!rule.has_wait() || (topology && rule.weight() > 0),
              "constraints: a wait is for a preferred topology");
      Require(
          rule.group_size() == 0 ||
              (rule.group_size() > 0 && topology && rule.roles().empty() && !role.may_span()),
          "constraints: group_size is for a topology without roles, in a role without may_span");
    }
  }

  void CheckPolicies(const Policies& policies, bool of_role) {
    for (const v1::Policy& policy : policies) {
      Require(policy.event() != v1::EVENT_UNSPECIFIED && v1::Event_IsValid(policy.event()),
              "policies.event: is required");
      Require(policy.action() != v1::ACTION_UNSPECIFIED && policy.action() != v1::ACTION_RESUME &&
                  v1::Action_IsValid(policy.action()),
              "policies.action: must be to restart, complete, fail, pause, cancel or ignore");
      Require(policy.exit_codes().empty() || policy.event() == v1::EVENT_TASK_FAILED,
              "policies.exit_codes: only for EVENT_TASK_FAILED");
      CheckDuration("policies.timeout", policy.timeout());
      Require(policy.partition_size() >= 0, "policies.partition_size: must not be negative");
      const v1::Event event = policy.event();
      const bool evicts = event == v1::EVENT_EVICTED || event == v1::EVENT_STRANDED;
      Require(policy.has_timeout() ? !evicts : event != v1::EVENT_TASK_PENDING,
              "policies.timeout: EVENT_TASK_PENDING needs one, and an eviction cannot wait");
      Require(policy.action() != v1::ACTION_IGNORE || (!evicts && event != v1::EVENT_TASK_LOST),
              "policies: ", v1::Event_Name(event), " cannot be ignored");
      if (evicts || event == v1::EVENT_DEADLINE_PASSED || event == v1::EVENT_RESCALED) {
        Require(!of_role && policy.action() != v1::ACTION_RESTART_TASK &&
                    policy.action() != v1::ACTION_RESTART_ROLE,
                "policies: ", v1::Event_Name(event),
                " concerns the whole job, not a role or a task");
      }
    }
  }

  void CheckVariables(const Variables& variables) {
    for (const auto& [name, value] : variables) {
      Require(!name.empty() && !absl::StrContains(name, '='), "environment: ", Quote(name),
              " is not a variable's name");
      CheckText("environment", absl::StrCat(name, "=", value), limits::kVariableBytes);
    }
  }

  void CheckImage(const std::string& image) {
    static const RE2 kImage(R"(([A-Za-z0-9\[][\w.:/@+\[\]-]{0,500})?)");
    Require(RE2::FullMatch(image, kImage) && !absl::StrContains(image, "/."),
            "image: ", Quote(image), " is not an image's name");
  }

  void CheckPath(absl::string_view key, const std::string& text, bool absolute) {
    CheckText(key, text, 4000);
    const fs::path path = fs::path(text).lexically_normal();
    Require(
        path.is_absolute() || (!absolute && !path.empty() && path != "." && *path.begin() != ".."),
        key, ": ", Quote(text),
        absolute ? " must be an absolute path"
                 : " must be absolute, or within the working directory");
  }

  void CheckContainer(const v1::Container& container) {
    CheckAmounts(container.limits(), /*enforced=*/true);
    for (const std::string& word : container.command())
      CheckText("command", word, limits::kVariableBytes);
    CheckImage(container.image());
    CheckVariables(container.environment());
    for (const auto& [kind, variant] : container.variants()) {
      Require(kind == "cpu" || kind == "cuda" || kind == "rocm", "variants: ", Quote(kind),
              " is not cpu, cuda or rocm");
      CheckImage(variant.image());
      CheckVariables(variant.environment());
    }
    for (const v1::Mount& mount : container.mounts()) {
      CheckPath("bind_mounts.host_path", mount.host_path(), true);
      CheckPath("bind_mounts.container_path", mount.container_path(), false);
    }
    if (!container.work_dir().empty()) CheckPath("work_dir", container.work_dir(), true);
    Require(container.user_name().empty() ||
                RE2::FullMatch(container.user_name(), R"([a-z_][\w-]{0,31})"),
            "user_name: must be a plain name");
    CheckText("network_interface", container.network_interface(), limits::kNameBytes);
    Require(container.shm_bytes() >= 0, "shm_bytes: must not be negative");
    // To the kernel, -1 means "leave as it is", which would leave the task as root.
    Require(container.user().uid() != ~0U && container.user().gid() != ~0U,
            "user: is out of range");
  }

  std::vector<std::string> problems_;
};

// A constraint that names one of several roles is about where the others go.
v1::Placement PlacementFor(const v1::Role& role, const v1::JobSpec& spec, v1::Placement placement) {
  auto& constraints = *placement.mutable_constraints();
  const auto names_role = [&](const v1::Constraint& constraint) {
    return spec.roles_size() > 1 && constraint.kind() != v1::CONSTRAINT_KIND_TOPOLOGY &&
           std::ranges::count(constraint.roles(), role.name()) > 0;
  };
  constraints.erase(std::remove_if(constraints.begin(), constraints.end(), names_role),
                    constraints.end());
  return placement;
}

}  // namespace

absl::Status NormalizeJobSpec(v1::JobSpec& spec) {
  for (v1::Role& role : *spec.mutable_roles()) {
    if (role.name().empty()) role.set_name("main");
    if (!role.has_replicas()) role.set_replicas(1);
    if (!role.has_min_replicas()) role.set_min_replicas(role.replicas());
  }
  if (spec.has_provenance())
    spec.mutable_provenance()->set_remote(WithoutCredentials(spec.provenance().remote()));
  return SpecChecker().Run(spec);
}

absl::Status CheckBucket(const v1::Bucket& bucket) {
  const std::string location =
      absl::StrCat(bucket.kind(), " ", bucket.endpoint(), " ", bucket.name());
  if (RE2::FullMatch(location,
                     R"((s3|gcs|azure) (https?://[\w.:\[\]-]+(/\w[\w.-]*)*)? \w[\w.-]*)") &&
      IsText(bucket.prefix()) && !RE2::PartialMatch(bucket.prefix(), R"((^|/)\.\.?(/|$))"))
    return absl::OkStatus();
  return Invalid("checkpoint_storage: its endpoint, bucket or prefix is not valid");
}

absl::Status CheckPriority(int priority) {
  if (priority >= 1 && priority <= 99) return absl::OkStatus();
  return Invalid("priority: must be from 1 (most urgent) to 99, not ", priority);
}

absl::Status CheckWeight(double weight) {
  if (weight > 0 && std::isnormal(weight)) return absl::OkStatus();
  return Invalid("weight: must be above 0, not ", weight);
}

void AddScheduling(const v1::ApplyRequest& request, v1::JobSpec& spec) {
  if (spec.workspace().empty()) spec.set_workspace(request.workspace());
  if (!request.queue().empty()) spec.set_queue(request.queue());
  if (request.has_time_limit()) *spec.mutable_time_limit() = request.time_limit();
  if (request.has_stall_timeout()) *spec.mutable_stall_timeout() = request.stall_timeout();
  if (request.has_idle_timeout()) *spec.mutable_idle_timeout() = request.idle_timeout();
  if (request.requeue_at_time_limit()) spec.set_requeue_at_time_limit(true);
  if (request.has_warning_signal()) *spec.mutable_warning_signal() = request.warning_signal();
  spec.mutable_after()->MergeFrom(request.after());
  spec.mutable_secrets()->MergeFrom(request.secrets());
  spec.mutable_inputs()->MergeFrom(request.inputs());
  if (request.has_setup()) *spec.mutable_setup() = request.setup();
  if (request.has_provenance()) *spec.mutable_provenance() = request.provenance();
  if (request.discard_files()) spec.set_discard_files(true);
  for (v1::Role& role : *spec.mutable_roles()) {
    if (request.has_placement())
      role.mutable_placement()->MergeFrom(PlacementFor(role, spec, request.placement()));
    role.mutable_resources()->mutable_named()->insert(request.resources().begin(),
                                                      request.resources().end());
  }
}

absl::Status CheckSecretName(const std::string& name) {
  if (RE2::FullMatch(name, R"([A-Za-z_]\w{0,127})") && !name.starts_with("DROVER_"))
    return absl::OkStatus();
  return Invalid(
      "a secret is named as a variable, with up to 128 letters, digits and _, and not DROVER_*, "
      "unlike ",
      Quote(name));
}

}  // namespace drover::formats
