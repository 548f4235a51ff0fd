#include "master/formats/kubernetes/batch_job.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

constexpr int kLargestExitCode = 255;

bool IsDisruption(const Json& condition) {
  return condition["type"] == "DisruptionTarget" && condition["status"] == "True";
}

Schema PodFailurePolicy() {
  const Schema exit_codes =
      Schema::Object({{"containerName", DnsLabel()},
                      {"operator", Schema::Enum({"In", "NotIn"}).Required()},
                      {"values", Schema::ListOf(BoundedInteger(0, kLargestExitCode)).Required()}})
          .Check([](Json& codes, const Cursor& cursor) {
            const Json& values = codes["values"];
            if (values.empty() ||
                (codes["operator"] == "In" && std::count(values.begin(), values.end(), 0) > 0))
              cursor["values"].Error("must have an exit code, and with In not 0");
          });
  const Schema condition =
      Schema::Object({{"type", Schema::String().Required()},
                      {"status", Schema::Enum({"True", "False", "Unknown"}).Default("True")}})
          .Check([](Json& pattern, const Cursor& cursor) {
            if (!IsDisruption(pattern))
              cursor.Warn("has no effect: the only condition of a failed pod is DisruptionTarget");
          });
  const Schema rule =
      Schema::Object({{"action", Schema::Enum({"FailJob", "Ignore", "Count"}).Required()},
                      {"onExitCodes", exit_codes},
                      {"onPodConditions", Schema::ListOf(condition)}})
          .Check([](Json& fields, const Cursor& cursor) {
            if (At(fields, "onPodConditions").empty()) fields.erase("onPodConditions");
            if (fields.contains("onPodConditions") && fields["action"] == "Count")
              cursor["action"].Warn("has no effect: a pod that is disrupted uses up no retry");
          })
          .Check(OneOf({"onExitCodes", "onPodConditions"}));
  return Schema::Object({{"rules", Schema::ListOf(rule).Required()}});
}

void CheckPodsOfJob(Json& spec, const Cursor& cursor) {
  const Json& pod = spec["template"]["spec"];
  const Cursor restart_policy = cursor["template"]["spec"]["restartPolicy"];
  if (pod.value("restartPolicy", "") == "Always")
    restart_policy.Error("must be Never or OnFailure in a Job");
  if (!spec.contains("podFailurePolicy")) return;
  if (pod.value("restartPolicy", "") != "Never")
    restart_policy.Error("must be Never beside a podFailurePolicy");
  for (const Cursor& rule : cursor["podFailurePolicy"]["rules"].Children()) {
    const Cursor name = rule["onExitCodes"]["containerName"];
    if (!name.present()) continue;
    if (pod["containers"].size() + At(pod, "initContainers").size() > 1) {
      name.Error(
          "is not supported in a pod of several containers; without it, the rule holds for the "
          "one that fails first");
    } else if (pod["containers"][0]["name"] != name.node().text) {
      name.Error("the pod has no container " + Quote(name.node().text));
    }
  }
}

// Reads indexes such as "0,2-4" into a list.
Schema IndexList() {
  return Schema::String().Check([](Json& value, const Cursor& cursor) {
    std::set<int> indexes;
    for (const std::string& part :
         std::vector<std::string>(absl::StrSplit(cursor.node().text, ','))) {
      int first = 0;
      int last = 0;
      if (!(RE2::FullMatch(part, R"((\d+)-(\d+))", &first, &last) ||
            RE2::FullMatch(part, R"(((\d+)))", &first, &last)) ||
          first > last || last >= limits::kPodsPerJob ||
          (!indexes.empty() && first <= *indexes.rbegin()))
        return cursor.Error(Quote(cursor.node().text) + " is not rising indexes such as 0,2-4");
      while (first <= last) indexes.insert(first++);
    }
    value = indexes;
  });
}

Schema JobSuccessPolicy() {
  const Schema rule =
      Schema::Object({{"succeededIndexes", IndexList()}, {"succeededCount", Replicas().Min(1)}})
          .Check([](Json& fields, const Cursor& cursor) {
            if (fields.empty()) return cursor.Error("must have succeededIndexes or succeededCount");
            if (fields.contains("succeededIndexes") &&
                fields.value("succeededCount", fields["succeededIndexes"].size()) != 1)
              cursor.Error(
                  "is not supported: with succeededIndexes, any one of them must be enough");
          });
  return Schema::Object({{"rules", Schema::ListOf(rule).Required()}});
}

void CheckStandaloneJob(Json& spec, const Cursor& cursor) {
  if (!spec["template"]["spec"].contains("restartPolicy"))
    cursor["template"]["spec"]["restartPolicy"].Error("is required: Never or OnFailure");
  if (!spec.contains("parallelism")) spec["completions"] = spec.value("completions", 1);
  spec["parallelism"] = spec.value("parallelism", 1);
  for (const char* key : {"parallelism", "completions"}) {
    if (spec.value(key, 1) == 0)
      cursor[key].Error("must be at least 1; to hold a Job, use suspend");
  }
  const bool indexed = spec["completionMode"] == "Indexed";
  if (indexed && !spec.contains("completions"))
    cursor["completions"].Error("is required with completionMode: Indexed");
  if (!indexed && spec.contains("successPolicy"))
    cursor["successPolicy"].Error("needs completionMode: Indexed");
  for (const Json& rule : At(At(spec, "successPolicy"), "rules")) {
    if (const Json& indexes = At(rule, "succeededIndexes");
        !indexes.empty() && indexes.back() >= spec.value("completions", 1))
      cursor["successPolicy"].Error("names an index that the Job does not have");
  }
}

void AddSuccessRules(const Json& job_spec, plugins::Draft& draft, v1::Role& role) {
  std::set<int> indexes;
  for (const Json& rule : At(At(job_spec, "successPolicy"), "rules")) {
    for (const int index : At(rule, "succeededIndexes")) indexes.insert(index);
    const int enough = draft.spec.completion().successes_enough();
    if (!rule.contains("succeededIndexes") && (enough == 0 || rule["succeededCount"] < enough))
      draft.spec.mutable_completion()->set_successes_enough(rule["succeededCount"]);
  }
  for (const int index : indexes) {
    plugins::AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_COMPLETED, v1::ACTION_COMPLETE)
        .set_replica(index);
  }
}

bool DraftBatchJob(const Manifest& manifest, plugins::Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  v1::Role& role = AddBatchRole(draft, spec, draft.at, draft.name, {.role = "main"});
  // Even if all can run at once, this keeps the others running while a lost pod waits for room.
  role.set_max_running(std::min(spec["parallelism"].get<int>(), role.replicas()));
  AddFailurePolicies(draft, spec,
                     {.count = ActionPolicy(v1::ACTION_RESTART_TASK),
                      .ignore = ActionPolicy(v1::ACTION_RESTART_TASK, /*uncounted=*/true),
                      .fail_job = ActionPolicy(v1::ACTION_FAIL),
                      .loss = ActionPolicy(v1::ACTION_RESTART_TASK)},
                     role);
  AddSuccessRules(spec, draft, role);
  v1::JobSpec& job = draft.spec;
  job.set_max_restarts(spec["backoffLimit"]);
  job.set_retain_ended_tasks(true);
  job.set_start_paused(spec["suspend"]);
  if (spec.contains("activeDeadlineSeconds"))
    *job.mutable_deadline() = SecondsOf(spec["activeDeadlineSeconds"]);
  if (spec.contains("ttlSecondsAfterFinished"))
    *job.mutable_origin()->mutable_name_ttl() = SecondsOf(spec["ttlSecondsAfterFinished"]);
  identity["spec"].erase("suspend");
  if (spec.contains("completions")) {
    job.mutable_origin()->set_scalable(true);
    identity["spec"].erase("parallelism");
  }
  return true;
}

}  // namespace

Schema BatchJobSpec() {
  const Schema own_labels = Ignored("a Job's pods are its own, whatever their labels", false);
  return Schema::Object(
             {{"template", PodTemplate().Required()},
              {"parallelism", Replicas()},
              {"completions", Replicas()},
              {"backoffLimit", BoundedInteger().Default(6)},
              {"podFailurePolicy", PodFailurePolicy()},
              {"backoffLimitPerIndex", Unsupported()},
              {"maxFailedIndexes", Unsupported()},
              {"podReplacementPolicy", Ignored("a task is replaced once it has ended", "Failed")},
              {"selector", own_labels},
              {"manualSelector", own_labels},
              {"managedBy", Ignored("", "kubernetes.io/job-controller")}})
      .Check(CheckPodsOfJob);
}

v1::Role& AddBatchRole(plugins::Draft& draft, const Json& job_spec, const Cursor& at,
                       const std::string& job_name, PodNames names) {
  const bool indexed = job_spec.value("completionMode", "Indexed") == "Indexed";
  const int parallelism = job_spec.value("parallelism", 1);
  const int pods = parallelism == 0 ? 0 : job_spec.value("completions", parallelism);
  names.pod = absl::StrCat(job_name, "-", plugins::kReplica);
  names.fields.insert({{"batch.kubernetes.io/job-name", job_name}, {"job-name", job_name}});
  if (indexed) names.fields["batch.kubernetes.io/job-completion-index"] = plugins::kReplica;
  v1::Role& role = AddRole(draft, job_spec["template"], at["template"], names, pods);
  if (job_spec["template"]["spec"].value("restartPolicy", "") != "Never")
    role.set_restart_policy(v1::RESTART_POLICY_ON_FAILURE);
  if (parallelism < pods) {
    role.set_max_running(parallelism);
    role.set_min_replicas(parallelism);
    // A pod that waits for its turn is not late.
    for (v1::Policy& policy : *draft.spec.mutable_policies()) {
      if (policy.event() == v1::EVENT_TASK_PENDING) policy.set_replica(0);
    }
  }
  if (!indexed) return role;
  if (role.pod().hostname() != names.pod)
    at["template"]["spec"]["hostname"].Warn("a hostname has no effect in an indexed Job");
  role.mutable_pod()->set_hostname(names.pod);
  for (v1::Container* container : ContainersOf(role)) {
    if (std::ranges::count(container->variables(), "JOB_COMPLETION_INDEX", &v1::Variable::name) ==
        0)
      plugins::SetVariableToReplica(*container, "JOB_COMPLETION_INDEX");
  }
  return role;
}

void AddFailurePolicies(plugins::Draft& draft, const Json& job_spec,
                        const PodFailureActions& actions, v1::Role& role) {
  const auto add = [&](v1::Event event, const v1::Policy& action) -> v1::Policy& {
    v1::Policy& policy = *role.add_policies() = action;
    policy.set_event(event);
    return policy;
  };
  const v1::Policy* on_disruption = nullptr;
  for (const Json& rule : At(At(job_spec, "podFailurePolicy"), "rules")) {
    const bool fails_job = rule["action"] == "FailJob";
    if (!rule.contains("onExitCodes")) {
      const Json& conditions = rule["onPodConditions"];
      if (on_disruption == nullptr &&
          std::any_of(conditions.begin(), conditions.end(), IsDisruption))
        on_disruption = fails_job ? &actions.fail_job : &actions.loss;
      continue;
    }
    const std::set<int> listed = rule["onExitCodes"]["values"];
    std::vector<int> codes;
    for (int code = 1; code <= kLargestExitCode; ++code) {
      if (listed.contains(code) == (rule["onExitCodes"]["operator"] == "In")) codes.push_back(code);
    }
    if (codes.empty()) continue;
    add(v1::EVENT_TASK_FAILED, fails_job                    ? actions.fail_job
                               : rule["action"] == "Ignore" ? actions.ignore
                                                            : actions.count)
        .mutable_exit_codes()
        ->Add(codes.begin(), codes.end());
  }
  add(v1::EVENT_TASK_FAILED, actions.count);
  if (add(v1::EVENT_TASK_LOST, on_disruption != nullptr ? *on_disruption : actions.loss).action() ==
      v1::ACTION_FAIL)
    plugins::AddPolicy(*draft.spec.mutable_policies(), v1::EVENT_EVICTED, v1::ACTION_FAIL);
}

v1::Policy ActionPolicy(v1::Action action, bool uncounted) {
  v1::Policy policy;
  policy.set_action(action);
  policy.set_uncounted(uncounted);
  return policy;
}

Kind BatchJobKind() {
  const Schema spec =
      BatchJobSpec()
          .With({{"completionMode", Schema::Enum({"NonIndexed", "Indexed"}).Default("NonIndexed")},
                 {"successPolicy", JobSuccessPolicy()},
                 {"activeDeadlineSeconds", BoundedInteger(1)},
                 {"ttlSecondsAfterFinished", BoundedInteger()},
                 {"suspend", Schema::Boolean().Default(false)}})
          .Check(CheckStandaloneJob);
  return {.name = "Job",
          .api_versions = {"batch/v1"},
          .fields = {{"spec", spec.Required()}},
          .draft = DraftBatchJob};
}

}  // namespace drover::formats::kubernetes
