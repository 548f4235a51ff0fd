#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <random>
#include <set>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/schema.h"
#include "common/model/bucket.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "master/admission/host_access_policy.h"
#include "master/admission/kubernetes_pool.h"
#include "master/admission/pipeline.h"
#include "master/authz/rules.h"
#include "master/core/jobs/rendezvous.h"
#include "master/formats/container.h"
#include "master/formats/log_policies.h"
#include "master/formats/specs/job_spec.h"
#include "master/formats/storage.h"
#include "master/store/checkpoints.h"

namespace drover::admission {
namespace {

// Refuses redacted values, which a spec has if it was copied from another user's job.
absl::Status CheckNothingHidden(const v1::JobSpec& spec) {
  if (spec.context_digest() == kHidden)
    return Invalid("the context is another user's; give your own");
  for (const v1::Role& role : spec.roles()) {
    std::vector<const google::protobuf::Map<std::string, std::string>*> environments = {
        &role.container().environment()};
    for (const auto& variant : role.container().variants())
      environments.push_back(&variant.second.environment());
    for (const auto* variables : environments) {
      for (const auto& [name, value] : *variables) {
        if (value == kHidden)
          return Invalid("environment: the value of ", Quote(name), " was hidden; give your own");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSecretsExist(const auth::Directory& directory, const v1::JobSpec& spec) {
  if (spec.secrets().empty()) return absl::OkStatus();
  const v1::DirectoryEntry owner = directory.Get("user/" + spec.secrets_owner());
  for (const std::string& name : spec.secrets()) {
    if (!owner.secrets().contains(name))
      return absl::FailedPreconditionError(
          absl::StrCat("you have no secret ", name, "; store it with drover secret set ", name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Pipeline::ValidateSecrets(Request& request) const {
  RETURN_IF_ERROR(CheckNothingHidden(request.job));
  return CheckSecretsExist(directory_, request.job);
}

absl::Status Pipeline::Validate(Request& request) const {
  v1::JobSpec& spec = request.job;
  const config::MasterConfig& config = *request.config;
  if (request.experiment != nullptr)
    RETURN_IF_ERROR(
        CheckDestination(request.caller, spec.workspace(), request.experiment->spec.project()));
  if (spec.webhooks_size() > limits::kWebhooksPerWorkspace)
    return Invalid("webhooks: the limit is ", limits::kWebhooksPerWorkspace);
  if (const auto pods = config.pod_defaults.find(spec.pool()); pods != config.pod_defaults.end()) {
    if (!spec.inputs().empty() || spec.has_setup())
      return Invalid("inputs, requirements and setup are not for a Kubernetes pool");
    for (v1::Role& role : *spec.mutable_roles())
      RETURN_IF_ERROR(FitToKubernetes(pods->second, role));
  }
  if (request.experiment != nullptr && request.experiment->spec.searcher().name() == "pbt" &&
      spec.discard_files())
    request.warnings.emplace_back(
        "warning: its files are not kept, so a trial inherits only its parent's checkpoint");
  if (spec.has_log_retention_days() && !config.At("/retention_policy").contains("schedule"))
    request.warnings.emplace_back(
        "warning: log_retention_days has no effect until the master has a "
        "retention_policy.schedule");
  // The defaults count against the spec's limits too.
  return formats::NormalizeJobSpec(spec);
}

}  // namespace drover::admission
