#include "master/formats/kubernetes/job_set.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "master/formats/kubernetes/annotations.h"
#include "master/formats/kubernetes/batch_job.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

constexpr char kExclusiveTopology[] = "alpha.jobset.sigs.k8s.io/exclusive-topology";

// An empty list of targets or reasons stands for all.
bool ListAdmits(const Json& list, const Json& item) {
  return list.empty() || std::count(list.begin(), list.end(), item) > 0;
}

// Each Job of the set becomes a role.
class JobSetTranslator {
 public:
  JobSetTranslator(plugins::Draft& draft, const Json& job_set, const TrainingSteps* steps)
      : draft_(draft),
        annotations_(At(At(job_set, "metadata"), "annotations")),
        spec_(job_set["spec"]),
        jobs_(spec_["replicatedJobs"]),
        failure_policy_(At(spec_, "failurePolicy")),
        subdomain_(At(spec_, "network").value("subdomain", draft.name)),
        steps_(steps) {
    for (const Json& replicated : jobs_) {
      total_jobs_ += replicated["replicas"].get<int>();
      groups_[GroupOf(replicated)].jobs += replicated["replicas"].get<int>();
    }
  }

  void Run() {
    v1::JobSpec& job = draft_.spec;
    const std::vector<Cursor> cursors = draft_.at["replicatedJobs"].Children();
    for (size_t position = 0; position < jobs_.size(); ++position) {
      const Cursor at = steps_ != nullptr ? draft_.at["runtimeRef"] : cursors[position]["template"];
      WarnOfTemplateKeys(At(jobs_[position]["template"], "metadata"), at, job);
      for (int index = 0; index < jobs_[position]["replicas"]; ++index) {
        if (job.roles_size() > limits::kRoles) return;
        AddJob(position, index, at);
      }
    }
    job.set_max_restarts(trainer_restarts_.value_or(
        std::max(node_restarts_, failure_policy_.value("maxRestarts", 0))));
    SetSuccessPolicy();
    KeepExclusiveJobsApart();
    job.set_retain_ended_tasks(true);
    if (spec_.contains("ttlSecondsAfterFinished"))
      *job.mutable_origin()->mutable_name_ttl() = SecondsOf(spec_["ttlSecondsAfterFinished"]);
  }

 private:
  struct Group {
    int jobs = 0;
    int added = 0;
  };

  static std::string GroupOf(const Json& replicated) {
    return replicated.value("groupName", "default");
  }

  std::map<std::string, std::string> NextLabels(const Json& replicated, int index) {
    Group& group = groups_[GroupOf(replicated)];
    std::map<std::string, std::string> labels;
    const auto add = [&](const char* key, const absl::AlphaNum& value) {
      labels[absl::StrCat("jobset.sigs.k8s.io/", key)] = absl::StrCat(value);
    };
    add("jobset-name", draft_.name);
    add("replicatedjob-name", replicated["name"].get<std::string>());
    add("replicatedjob-replicas", replicated["replicas"].get<int>());
    add("job-index", index);
    add("global-replicas", total_jobs_);
    add("job-global-index", draft_.spec.roles_size());
    add("group-name", GroupOf(replicated));
    add("group-replicas", group.jobs);
    add("job-group-index", group.added++);
    if (const Json& pod = At(spec_, "coordinator"); !pod.empty()) {
      add("coordinator",
          absl::StrCat(draft_.name, "-", pod["replicatedJob"].get<std::string>(), "-",
                       pod["jobIndex"].dump(), "-", pod["podIndex"].dump(), ".", subdomain_));
    }
    return labels;
  }

  void AddJob(size_t position, int index, const Cursor& at) {
    const Json& replicated = jobs_[position];
    const std::string name = replicated["name"];
    Json job_spec = replicated["template"]["spec"];
    Json& pod = job_spec["template"]["spec"];
    for (const Json& policy : At(spec_, "volumeClaimPolicies")) {
      for (const Json& claim : At(policy, "templates"))
        pod["volumes"].push_back({{"name", claim["metadata"]["name"]}, {"ownClaim", true}});
    }
    if (index == 0 && pod.value("subdomain", subdomain_) != subdomain_)
      at["spec"]["template"]["spec"]["subdomain"].Warn(
          "a pod's subdomain has no effect in a JobSet; use network.subdomain");
    pod.erase("subdomain");
    v1::Role& role =
        AddBatchRole(draft_, job_spec, at["spec"], absl::StrCat(draft_.name, "-", name, "-", index),
                     {.role = index == 0 ? name : absl::StrCat(name, "_", index),
                      .subdomain = subdomain_,
                      .main_container = steps_ != nullptr ? "node" : "",
                      .fields = NextLabels(replicated, index)});
    roles_[name].push_back(&role);
    AddStartConditions(position, role);
    AddFailurePolicies(draft_, job_spec, PlanFailures(name, job_spec, role), role);
    const std::string level =
        At(replicated["template"]["metadata"], "annotations")
            .value(kExclusiveTopology, annotations_.value(kExclusiveTopology, ""));
    if (!level.empty()) exclusive_[level].push_back(&role);
  }

  void AddStartConditions(size_t position, v1::Role& role) {
    Json dependencies = jobs_[position].value("dependsOn", Json::array());
    if (position > 0 && At(spec_, "startupPolicy").value("startupPolicyOrder", "") == "InOrder")
      dependencies.push_back({{"name", jobs_[position - 1]["name"]}, {"status", "Ready"}});
    for (const Json& dependency : dependencies) {
      for (const v1::Role* other : roles_[dependency["name"]]) {
        v1::StartCondition& condition = *role.add_start_after();
        condition.set_role(other->name());
        condition.set_completed(dependency["status"] == "Complete");
        if (condition.completed() && other->max_running() > 0)
          condition.set_tasks(other->replicas());
      }
    }
  }

  // Returns what the set does when a Job of this replicated job fails for this reason.
  v1::Policy OnJobFailure(const std::string& name, const char* reason) const {
    std::string action = spec_.contains("failurePolicy") ? "RestartJobSet" : "FailJobSet";
    for (const Json& rule : At(failure_policy_, "rules")) {
      if (ListAdmits(At(rule, "targetReplicatedJobs"), name) &&
          ListAdmits(At(rule, "onJobFailureReasons"), reason)) {
        action = rule["action"];
        break;
      }
    }
    const bool uncounted = action.ends_with("IgnoreMaxRestarts");
    if (action == "FailJobSet" || (!uncounted && failure_policy_.value("maxRestarts", 0) == 0))
      return ActionPolicy(v1::ACTION_FAIL);
    return ActionPolicy(
        action.starts_with("RestartJobSet") ? v1::ACTION_RESTART_JOB : v1::ACTION_RESTART_ROLE,
        uncounted);
  }

  // A Job's own retries are counted by its role's failure_limit, and the set's restarts by the
  // job's max_restarts. A role that restarts as a whole has no count of its own, so it uses the
  // job's for both.
  PodFailureActions PlanFailures(const std::string& name, const Json& job_spec, v1::Role& role) {
    const bool trains = steps_ != nullptr && name == steps_->trainer;
    const bool serves_mpi = steps_ != nullptr && name == steps_->mpi_nodes;
    const v1::Action retry = serves_mpi ? v1::ACTION_RESTART_JOB
                             : trains   ? v1::ACTION_RESTART_ROLE
                                        : v1::ACTION_RESTART_TASK;
    const int64_t retries = failure_policy_.value("restartStrategy", "") == "InPlaceRestart"
                                ? 0
                                : job_spec.value("backoffLimit", 6);
    v1::Policy exhausted = OnJobFailure(name, "BackoffLimitExceeded");
    const bool is_final = exhausted.action() == v1::ACTION_FAIL;
    PodFailureActions actions = {.count = exhausted,
                                 .ignore = ActionPolicy(retry, /*uncounted=*/true),
                                 .fail_job = OnJobFailure(name, "PodFailurePolicy"),
                                 .loss = ActionPolicy(retry)};
    if (retries == 0) {
      // Its author does not want a pod to be replaced alone.
      if (!is_final && !serves_mpi) actions.loss = exhausted;
      if (is_final && retry == v1::ACTION_RESTART_TASK && role.max_running() == 0)
        actions.loss = ActionPolicy(v1::ACTION_RESTART_ROLE);
    } else if (retry == v1::ACTION_RESTART_TASK) {
      actions.count = actions.ignore;
      role.set_failure_limit(Capped(retries + 1));
      exhausted.set_event(v1::EVENT_ROLE_FAILING);
      *role.add_policies() = exhausted;
    } else {
      actions.count = ActionPolicy(retry, exhausted.uncounted());
      const int64_t rounds = is_final ? 1 : int64_t{1} + failure_policy_.value("maxRestarts", 0);
      const int restarts = Capped((retries + 1) * rounds - 1);
      trains ? void(trainer_restarts_ = restarts) : void(node_restarts_ = restarts);
    }
    return actions;
  }

  static int Capped(int64_t count) { return static_cast<int>(std::min<int64_t>(count, INT32_MAX)); }

  void SetSuccessPolicy() {
    const Json& policy = At(spec_, "successPolicy");
    for (const auto& [name, roles] : roles_) {
      if (!ListAdmits(At(policy, "targetReplicatedJobs"), name)) continue;
      for (v1::Role* role : roles) {
        if (policy.value("operator", "All") == "All") {
          draft_.spec.mutable_completion()->add_roles(role->name());
        } else {
          plugins::AddPolicy(*role->mutable_policies(), v1::EVENT_ROLE_COMPLETED,
                             v1::ACTION_COMPLETE);
        }
      }
    }
  }

  // Each such Job gets a domain of that level, which the set's other such Jobs keep out of.
  void KeepExclusiveJobsApart() {
    if (exclusive_.empty()) return;
    draft_.at.Warn(absl::StrCat(kExclusiveTopology, " does not keep out other JobSets' pods"));
    for (const auto& [level, roles] : exclusive_) {
      if (2 * roles.size() > limits::kConstraintsPerJob) {
        return draft_.at.Error(absl::StrCat(kExclusiveTopology, " is for up to ",
                                            limits::kConstraintsPerJob / 2, " Jobs"));
      }
      for (v1::Role* role : roles) {
        v1::Constraint together;
        together.set_level(level);
        v1::Constraint apart = together;
        together.set_kind(v1::CONSTRAINT_KIND_TOPOLOGY);
        together.add_roles(role->name());
        *role->mutable_placement()->add_constraints() = together;
        apart.set_kind(v1::CONSTRAINT_KIND_ANTI_AFFINITY);
        for (const v1::Role* other : roles) {
          if (other != role) apart.add_roles(other->name());
        }
        if (!apart.roles().empty()) *role->mutable_placement()->add_constraints() = apart;
      }
    }
  }

  plugins::Draft& draft_;
  const Json& annotations_;
  const Json& spec_;
  const Json& jobs_;
  const Json& failure_policy_;
  const std::string subdomain_;
  const TrainingSteps* steps_;
  int total_jobs_ = 0;
  std::map<std::string, Group> groups_;
  // By replicated job, and by the level that they want to themselves.
  std::map<std::string, std::vector<v1::Role*>> roles_;
  std::map<std::string, std::vector<v1::Role*>> exclusive_;
  std::optional<int> trainer_restarts_;
  int node_restarts_ = 0;
};

bool DraftJobSet(const Manifest& manifest, plugins::Draft& draft, Json& identity) {
  AddJobSet(draft, manifest.json, /*steps=*/nullptr);
  draft.spec.set_start_paused(manifest.spec()["suspend"]);
  identity["spec"].erase("suspend");
  return true;
}

}  // namespace

void AddJobSet(plugins::Draft& draft, const Json& job_set, const TrainingSteps* steps) {
  draft.dialect = plugins::Dialect::kTrainer;
  JobSetTranslator(draft, job_set, steps).Run();
}

Kind JobSetKind() {
  return {.name = "JobSet",
          .api_versions = {"jobset.x-k8s.io/v1alpha2"},
          .fields = {{"spec", JobSetSpec(/*in_runtime=*/false).Required()}},
          .draft = DraftJobSet};
}

}  // namespace drover::formats::kubernetes
