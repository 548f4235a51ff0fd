// Every key of a JobSet.

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/formats/kubernetes/batch_job.h"
#include "master/formats/kubernetes/job_set.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

Schema ChildJobSpec(bool in_runtime) {
  return BatchJobSpec()
      .With({{"completionMode", Schema::Enum({"Indexed", "NonIndexed"})},
             {"activeDeadlineSeconds", Unsupported()},
             {"successPolicy", Unsupported()},
             {"suspend", Ignored("a JobSet is suspended as a whole", false)},
             {"ttlSecondsAfterFinished", Ignored()}})
      .Check([in_runtime](Json& spec, const Cursor& cursor) {
        const int parallelism = spec.value("parallelism", 1);
        if (in_runtime && spec.value("completions", parallelism) != parallelism)
          cursor["completions"].Warn("has no effect: a step runs all of its pods at once");
        for (const Cursor& rule : cursor["podFailurePolicy"]["rules"].Children()) {
          if (rule["action"].node().text == "Ignore" && rule["onExitCodes"].present() &&
              spec["backoffLimit"] != 0)
            rule["action"].Error("in a JobSet, Ignore for exit codes needs backoffLimit: 0");
        }
      });
}

Schema ReplicatedJobs(bool in_runtime) {
  const Schema dependency =
      NameReference().With({{"status", Schema::Enum({"Ready", "Complete"}).Required()}});
  const Schema job =
      Schema::Object({{"metadata", Metadata()}, {"spec", ChildJobSpec(in_runtime).Required()}});
  return UniqueList(Schema::Object({{"name", DnsLabel().Required()},
                                    {"replicas", BoundedInteger(1, limits::kRoles).Default(1)},
                                    {"groupName", DnsLabel()},
                                    {"dependsOn", Schema::ListOf(dependency)},
                                    {"template", job.Required()}}))
      .Check([](Json& jobs, const Cursor& cursor) {
        int64_t total = 0;
        for (const Json& replicated : jobs) total += replicated["replicas"].get<int>();
        if (total < 1 || total > limits::kRoles)
          return cursor.Error(absl::StrCat("there must be 1 to ", limits::kRoles, " Jobs in all"));
        for (size_t i = 0; i < jobs.size(); ++i) {
          for (const Json& dependency : At(jobs[i], "dependsOn")) {
            if (std::none_of(jobs.begin(), jobs.begin() + static_cast<int>(i),
                             [&](const Json& job) { return job["name"] == dependency["name"]; }))
              cursor.Children()[i]["dependsOn"].Error(Quote(dependency["name"].get<std::string>()) +
                                                      " must be an earlier replicated job");
          }
        }
      });
}

Schema JobSetFailurePolicy() {
  const Schema reason =
      Schema::Enum({"BackoffLimitExceeded", "PodFailurePolicy", "DeadlineExceeded", "FailedIndexes",
                    "MaxFailedIndexesExceeded"});
  const Schema action =
      Schema::Enum({"FailJobSet", "RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts",
                    "RestartJob", "RestartJobAndIgnoreMaxRestarts"});
  // A rule's name is only for its reader.
  const Schema rule = Schema::Object({{"name", Schema::String()},
                                      {"action", action.Required()},
                                      {"onJobFailureReasons", Schema::ListOf(reason)},
                                      {"onJobFailureMessagePatterns", Unsupported()},
                                      {"targetReplicatedJobs", Strings()}});
  // Every restart waits for the old pods to end, which satisfies both ways to recreate them.
  const Schema strategy =
      Schema::Enum({"Recreate", "BlockingRecreate", "InPlaceRestart"})
          .Check([](Json& name, const Cursor& cursor) {
            if (name == "InPlaceRestart")
              cursor.Warn("a pod's failure restarts all pods, but not in place");
          });
  return Schema::Object({{"maxRestarts", BoundedInteger()},
                         {"restartStrategy", strategy},
                         {"rules", Schema::ListOf(rule)}});
}

void CheckJobNames(Json& spec, const Cursor& cursor) {
  const Json& jobs = spec["replicatedJobs"];
  const auto find = [&](const Cursor& name) {
    const auto found = std::find_if(
        jobs.begin(), jobs.end(), [&](const Json& job) { return job["name"] == name.node().text; });
    if (found == jobs.end()) name.Error("there is no replicated job " + Quote(name.node().text));
    return found;
  };
  std::vector<Cursor> policies = cursor["failurePolicy"]["rules"].Children();
  policies.push_back(cursor["successPolicy"]);
  for (const Cursor& policy : policies) {
    for (const Cursor& name : policy["targetReplicatedJobs"].Children()) find(name);
  }
  if (!spec.contains("coordinator")) return;
  if (const auto job = find(cursor["coordinator"]["replicatedJob"]);
      job != jobs.end() && spec["coordinator"]["jobIndex"] >= (*job)["replicas"])
    cursor["coordinator"]["jobIndex"].Error("must be less than that job's replicas");
}

}  // namespace

Schema JobSetSpec(bool in_runtime) {
  const Schema claim = Schema::Object(
      {{"metadata",
        NameReference().With({{"labels", StringMap()}, {"annotations", StringMap()}}).Required()},
       {"spec", ClaimSpec()}});
  const Schema claim_policy =
      Schema::Object({{"templates", Schema::ListOf(claim)},
                      {"retentionPolicy",
                       Ignored("a claim's folder is never deleted", {{"whenDeleted", "Retain"}})}});
  // Names resolve whether or not their pods are ready, so publishNotReadyAddresses changes nothing.
  const Schema network =
      Schema::Object({{"subdomain", DnsLabel()},
                      {"publishNotReadyAddresses", Schema::Boolean()},
                      {"enableDNSHostnames", Ignored("pods always have names", true)}});
  return Schema::Object(
             {{"replicatedJobs", ReplicatedJobs(in_runtime).Required()},
              {"network", network},
              {"successPolicy",
               Schema::Object({{"operator", Schema::Enum({"All", "Any"}).Required()},
                               {"targetReplicatedJobs", Strings()}})},
              {"failurePolicy", JobSetFailurePolicy()},
              {"startupPolicy",
               Schema::Object({{"startupPolicyOrder", Schema::Enum({"AnyOrder", "InOrder"})}})},
              {"volumeClaimPolicies", Schema::ListOf(claim_policy)},
              {"ttlSecondsAfterFinished", BoundedInteger()},
              {"suspend", in_runtime ? Ignored("use the TrainJob's", false)
                                     : Schema::Boolean().Default(false)},
              {"coordinator", Schema::Object({{"replicatedJob", DnsLabel().Required()},
                                              {"jobIndex", BoundedInteger().Default(0)},
                                              {"podIndex", Replicas().Default(0)}})},
              {"managedBy", Ignored("", "jobset.sigs.k8s.io/jobset-controller")}})
      .Check(CheckJobNames);
}

}  // namespace drover::formats::kubernetes
