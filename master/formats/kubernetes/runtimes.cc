// TrainingRuntime and ClusterTrainingRuntime. They are stored as they were read, for trainjob.cc.

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/plugins/plugin.h"

namespace drover::formats::kubernetes {
namespace {

Schema MlPolicy() {
  std::vector<Schema::Field> fields = {
      {"numNodes", Replicas().Min(1)},
      {"flux", Schema::Any().Check([](Json& /*value*/, const Cursor& cursor) {
         cursor.Error("is not supported");
       })}};
  for (const plugins::Plugin& plugin : plugins::Registry()) {
    if (plugin.ml_policy) fields.push_back({plugin.name, *plugin.ml_policy});
  }
  return Schema::Object(std::move(fields)).Check([](Json& policy, const Cursor& cursor) {
    if (policy.size() - policy.count("numNodes") > 1)
      cursor.Error("must name one framework at most");
  });
}

Schema ReplicatedJobs() {
  const Schema batch_job =
      Schema::Object(
          {{"template", PodTemplate().Required()},
           {"parallelism", Replicas()},
           {"completions", Replicas()},
           {"backoffLimit", BoundedInteger(0, 1e9)},
           {"completionMode", Unsupported("Indexed")},
           {"activeDeadlineSeconds", Unsupported()},
           {"podFailurePolicy", Unsupported()},
           {"successPolicy", Unsupported()},
           {"backoffLimitPerIndex", Unsupported()},
           {"podReplacementPolicy", Ignored("a task is replaced once it has ended", "Failed")},
           {"ttlSecondsAfterFinished", Ignored()}})
          .Check([](Json& spec, const Cursor& cursor) {
            if (spec.value("completions", spec.value("parallelism", 1)) !=
                spec.value("parallelism", 1))
              cursor["completions"].Error("must equal parallelism");
          });
  const Schema dependency =
      NameReference().With({{"status", Schema::Enum({"Ready", "Complete"}).Required()}});
  return UniqueList(Schema::Object({{"name", DnsLabel().Required()},
                                    {"replicas", BoundedInteger(1, limits::kRoles).Default(1)},
                                    {"groupName", Ignored("", "default")},
                                    {"dependsOn", Schema::ListOf(dependency)},
                                    {"template", Schema::Object({{"metadata", Metadata()},
                                                                 {"spec", batch_job.Required()}})
                                                     .Required()}}))
      .Check([](Json& jobs, const Cursor& cursor) {
        if (jobs.empty() || jobs.size() > limits::kRoles)
          return cursor.Error(absl::StrCat("there must be 1 to ", limits::kRoles));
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

Schema JobSetSpec() {
  const Schema claim = Schema::Object(
      {{"metadata",
        NameReference().With({{"labels", StringMap()}, {"annotations", StringMap()}}).Required()},
       {"spec", ClaimSpec()}});
  return Schema::Object({
      {"replicatedJobs", ReplicatedJobs().Required()},
      // Names resolve whether or not their pods are ready, so publishNotReadyAddresses changes
      // nothing.
      {"network",
       Schema::Object({{"subdomain", DnsLabel()},
                       {"publishNotReadyAddresses", Schema::Boolean()},
                       {"enableDNSHostnames", Ignored("pods always have names", true)}})},
      {"successPolicy", Schema::Object({{"operator", Schema::Enum({"All", "Any"}).Required()},
                                        {"targetReplicatedJobs", Strings()}})},
      {"failurePolicy", Schema::Object({{"maxRestarts", BoundedInteger(0, 1e9)},
                                        {"restartStrategy", Ignored("the failed step restarts")},
                                        {"rules", Unsupported()}})},
      {"startupPolicy",
       Schema::Object({{"startupPolicyOrder", Schema::Enum({"AnyOrder", "InOrder"})}})},
      {"volumeClaimPolicies", Schema::ListOf(Schema::Object(
                                  {{"templates", Schema::ListOf(claim)},
                                   {"retentionPolicy", Ignored("a claim's folder is never deleted",
                                                               {{"whenDeleted", "Retain"}})}}))},
      {"ttlSecondsAfterFinished", BoundedInteger()},
      {"suspend", Ignored("use the TrainJob's", false)},
      {"coordinator", Ignored()},
      {"managedBy", Ignored()},
  });
}

}  // namespace

Kind RuntimeKind(const std::string& name) {
  // These policies only ask for gang scheduling, which every job gets anyway.
  const Schema gang = Schema::Object(
      {{"coscheduling", Schema::Object({{"scheduleTimeoutSeconds",
                                         Ignored("a gang holds nothing while it waits", 60)}})},
       {"volcano",
        Schema::Object({{"networkTopology", Ignored("a gang keeps to one rack if it can")}})}});
  const Schema spec = Schema::Object(
      {{"mlPolicy", MlPolicy()},
       {"podGroupPolicy", gang},
       {"template",
        Schema::Object({{"metadata", Metadata()}, {"spec", JobSetSpec().Required()}}).Required()}});
  return {.name = name,
          .api_versions = {"trainer.kubeflow.org/v1alpha1"},
          .fields = {{"spec", spec.Required()}},
          .translate = [](const Manifest& manifest) -> std::vector<Item> {
            v1::Object object = manifest.NewObject();
            object.set_runtime_json(manifest.spec().dump());
            return {std::move(object)};
          }};
}

}  // namespace drover::formats::kubernetes
