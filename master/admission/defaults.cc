#include <absl/strings/str_join.h>

#include <algorithm>
#include <random>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/schema.h"
#include "common/model/bucket.h"
#include "common/model/dependency.h"
#include "common/model/hparams.h"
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

constexpr absl::Duration kDefaultGracePeriod = absl::Seconds(30);

bool HasSlots(const v1::JobSpec& spec) {
  return std::any_of(spec.roles().begin(), spec.roles().end(),
                     [](const v1::Role& role) { return role.resources().slots() > 0; });
}

absl::StatusOr<const config::TaskDefaults*> FindPoolDefaults(const config::MasterConfig& config,
                                                             v1::JobSpec& spec) {
  if (spec.pool().empty()) spec.set_pool(HasSlots(spec) ? config.compute_pool : config.aux_pool);
  if (const auto found = config.task_defaults.find(spec.pool());
      found != config.task_defaults.end()) {
    return &found->second;
  }
  std::vector<std::string> names;
  names.reserve(config.task_defaults.size());
  for (const auto& pool : config.task_defaults) names.push_back(pool.first);
  return Invalid(spec.pool().empty() ? "there is no default pool for this job"
                                     : "there is no pool " + Quote(spec.pool()),
                 "; the pools are ", absl::StrJoin(names, ", "));
}

// Warns about, or refuses, settings that have no effect on a task without an image.
absl::Status CheckWithoutImage(const v1::Container& container, std::vector<std::string>& warnings) {
  if (!container.drop_capabilities().empty()) {
    return Invalid("drop_capabilities: needs an image, and ignoring it would weaken security");
  }
  for (const auto& [is_set, key] : {std::pair(!container.devices().empty(), "devices"),
                                    {container.shm_bytes() != 0, "shm_size"},
                                    {!container.add_capabilities().empty(), "add_capabilities"},
                                    {container.force_pull(), "force_pull_image"},
                                    {container.has_registry_auth(), "registry_auth"},
                                    {container.image_entrypoint(), "image_entrypoint"},
                                    {!container.network().empty(), "network"},
                                    {!container.work_dir().empty(), "work_dir"}}) {
    if (is_set)
      warnings.push_back(absl::StrCat("warning: ", key, " has no effect without an image"));
  }
  return absl::OkStatus();
}

absl::Status InheritContainerDefaults(const config::TaskDefaults& defaults, v1::JobSpec& spec,
                                      std::vector<std::string>& warnings) {
  for (v1::Role& role : *spec.mutable_roles()) {
    for (v1::Container* container : ContainersOf(role)) {
      formats::InheritEnvironment(defaults.container, *container);
      if (HasImage(*container)) {
        formats::InheritIsolation(defaults.container, *container);
      } else {
        RETURN_IF_ERROR(CheckWithoutImage(*container, warnings));
      }
    }
    if (defaults.startup_hook.empty()) continue;
    if (!role.has_pod()) RememberUserCommand(*role.mutable_container());
    // The command stays a list of arguments, which the shell never parses.
    auto& words = role.has_pod() ? *role.mutable_container()->mutable_wrapper()
                                 : *role.mutable_container()->mutable_command();
    std::vector<std::string> hooked = {"sh", "-c", defaults.startup_hook + "\nexec \"$@\"", "sh"};
    hooked.insert(hooked.end(), words.begin(), words.end());
    words.Assign(hooked.begin(), hooked.end());
  }
  return absl::OkStatus();
}

// Reserves the endpoints' ports on the agent. A gang whose tasks may share an agent reserves none,
// since often only its first task listens.
void AddEndpointPorts(v1::JobSpec& spec) {
  v1::Role& role = *spec.mutable_roles(0);
  const v1::Container& container = role.container();
  if (spec.roles_size() > 1 || role.has_pod()) return;
  const bool on_host = !HasImage(container) || container.network() == "host";
  if (role.replicas() > 1 ? !role.one_per_agent() : !on_host) return;
  for (const v1::Endpoint& endpoint : spec.endpoints()) {
    const std::string port = absl::StrCat(endpoint.port(), "/tcp");
    if (endpoint.port() != 0 && !HostPortsOf(role).contains(port)) role.add_host_ports(port);
  }
}

// A server makes no progress while nobody asks it anything, and a pause would cost a job that keeps
// no files its work.
void ApplyPoolTimeouts(const config::TaskDefaults& defaults, v1::JobSpec& spec) {
  if (defaults.stall_timeout > absl::ZeroDuration() && !spec.has_stall_timeout() &&
      spec.endpoints().empty())
    *spec.mutable_stall_timeout() = ToProto(defaults.stall_timeout);

  const absl::Duration own = FromProto(spec.idle_timeout());
  if (defaults.idle_timeout > absl::ZeroDuration() && HasSlots(spec) && !spec.discard_files() &&
      !spec.roles(0).has_pod() && (own == absl::ZeroDuration() || own > defaults.idle_timeout))
    *spec.mutable_idle_timeout() = ToProto(defaults.idle_timeout);
}

void AddPodSettings(const config::MasterConfig& config, v1::JobSpec& spec) {
  *spec.mutable_network() = config.task_network;
  std::set<std::string> uses(spec.uses().begin(), spec.uses().end());
  for (const v1::Source& source : SourcesOf(spec)) uses.insert(source.object());
  spec.mutable_uses()->Assign(uses.begin(), uses.end());
}

absl::Status SetStorage(const Json& storage, v1::JobSpec& spec) {
  ASSIGN_OR_RETURN(*spec.mutable_checkpoint_storage(),
                   formats::LocateStorage(storage, spec.roles(0).container()));
  return absl::OkStatus();
}

absl::Status ApplyJobDefaults(Request& request) {
  v1::JobSpec& spec = request.job;
  const config::MasterConfig& config = *request.config;
  if (spec.roles(0).has_pod()) AddPodSettings(config, spec);
  if (!spec.has_grace_period()) *spec.mutable_grace_period() = ToProto(kDefaultGracePeriod);
  request.must_authorize_storage = spec.has_checkpoint_storage();
  // A plain job may never write a checkpoint, so it runs even where it has nowhere to put one.
  if (!spec.has_checkpoint_storage() && !request.storage->is_null()) {
    if (const absl::Status found = SetStorage(*request.storage, spec); !found.ok())
      request.warnings.push_back(
          absl::StrCat("warning: no DROVER_CHECKPOINT_DIR: ", found.message()));
    request.must_authorize_storage = spec.checkpoint_storage().has_bucket();
  }
  return absl::OkStatus();
}

// A policy without a pattern and without an action switches off the default of its name.
absl::Status ApplyLogPolicies(const config::TaskDefaults& defaults, v1::JobSpec& trial) {
  formats::LogPolicies& policies = *trial.mutable_log_policies();
  if (!trial.unmanaged()) formats::InheritLogPolicies(defaults.log_policies, policies);
  for (int index = policies.size() - 1; index >= 0; --index) {
    const v1::LogPolicy& policy = policies[index];
    if (!policy.pattern().empty()) continue;
    if (policy.cancel_retries() || policy.exclude_node())
      return Invalid("log_policies: ", Quote(policy.name()),
                     " has no pattern, and there is no default of that name");
    policies.DeleteSubrange(index, 1);
  }
  return absl::OkStatus();
}

absl::Status ApplyExperimentDefaults(Request& request) {
  formats::ExperimentDraft& draft = *request.experiment;
  v1::JobSpec& trial = request.job;
  if (!trial.has_grace_period())
    *trial.mutable_grace_period() = ToProto(request.defaults->preemption_timeout);
  RETURN_IF_ERROR(ApplyLogPolicies(*request.defaults, trial));
  if (!draft.has_seed)
    draft.spec.set_seed(request.continued != nullptr ? request.continued->seed()
                                                     : std::random_device()() >> 1);
  if (trial.unmanaged() || request.continued != nullptr) return absl::OkStatus();
  const Json storage = formats::MergeStorage(*request.storage, draft.storage);
  *draft.spec.mutable_retention() = formats::RetentionOf(storage);
  // The next generation starts from each trial's latest checkpoint.
  if (v1::Retention& retention = *draft.spec.mutable_retention();
      draft.spec.searcher().population_size() > 0)
    retention.set_trial_latest(std::max<int64_t>(retention.trial_latest(), 1));
  request.must_authorize_storage = true;
  return SetStorage(storage, trial);
}

}  // namespace

std::string DefaultWorkspaceFor(const auth::Caller& caller) {
  std::vector<std::string> editable;
  for (const auto& [name, rights] : caller.rights->by_workspace) {
    if ((rights & config::kEdit) != 0) editable.push_back(name);
  }
  return editable.size() == 1 && !caller.rights->May(config::kEdit) ? editable.front()
                                                                    : kDefaultWorkspace;
}

absl::Status Pipeline::Normalize(Request& request) const {
  v1::JobSpec& spec = request.job;
  RETURN_IF_ERROR(formats::NormalizeJobSpec(spec));
  if (spec.workspace().empty()) spec.set_workspace(DefaultWorkspaceFor(request.caller));
  if (spec.workspace() == "Uncategorized")
    spec.set_workspace(kDefaultWorkspace);  // Determined's name for it.
  for (const v1::Input& input : spec.inputs()) {
    const Reference source = Reference::Parse(input.reference()).value();
    const auto awaits_source = [&](const std::string& text) {
      return Dependency::Parse(text)->TargetName() == source.ToString();
    };
    if (std::none_of(spec.after().begin(), spec.after().end(), awaits_source))
      spec.add_after(source.ToString());
  }
  spec.set_secrets_owner(spec.secrets().empty() ? "" : request.caller.name);
  return absl::OkStatus();
}

absl::Status Pipeline::ChoosePool(Request& request) const {
  v1::JobSpec& spec = request.job;
  if (spec.pool().empty())
    spec.set_pool(HasSlots(spec) ? request.workspace.compute_pool() : request.workspace.aux_pool());
  ASSIGN_OR_RETURN(request.defaults, FindPoolDefaults(*request.config, spec));
  for (v1::Role& role : *spec.mutable_roles()) {
    if (!request.config->pod_defaults.contains(spec.pool()) &&
        !role.container().pod_spec_json().empty()) {
      request.warnings.emplace_back(
          "warning: environment.pod_spec has no effect on agents: it is for Kubernetes");
      role.mutable_container()->clear_pod_spec_json();
    }
    if (!core::RunsStandalone(role.container())) continue;
    if (role.one_per_agent() && role.replicas() > 1)
      return Invalid("torchrun --standalone would make a separate run on each node; leave it out");
    role.clear_may_span();
  }
  return absl::OkStatus();
}

absl::Status Pipeline::ApplyDefaults(Request& request) const {
  v1::JobSpec& spec = request.job;
  RETURN_IF_ERROR(InheritContainerDefaults(*request.defaults, spec, request.warnings));
  if (!request.defaults->keep_files) spec.set_discard_files(true);
  AddEndpointPorts(spec);
  ApplyPoolTimeouts(*request.defaults, spec);
  if (FromProto(spec.idle_timeout()) > absl::ZeroDuration() && spec.discard_files())
    request.warnings.emplace_back(
        "warning: it keeps no files, so a pause for being idle loses its working directory");
  if (FromProto(spec.idle_timeout()) > absl::ZeroDuration() &&
      request.config->pod_defaults.contains(spec.pool()))
    request.warnings.emplace_back(
        "warning: a job in Kubernetes is never paused for being idle, since its activity cannot be "
        "seen");
  return request.experiment != nullptr ? ApplyExperimentDefaults(request)
                                       : ApplyJobDefaults(request);
}

}  // namespace drover::admission
