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
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "master/admission/host_access_policy.h"
#include "master/admission/kubernetes_pool.h"
#include "master/admission/pipeline.h"
#include "master/authz/redaction.h"
#include "master/authz/rules.h"
#include "master/core/jobs/rendezvous.h"
#include "master/formats/container.h"
#include "master/formats/log_policies.h"
#include "master/formats/specs/job_spec.h"
#include "master/formats/storage.h"
#include "master/store/checkpoints.h"
#include "master/store/history.h"

namespace drover::admission {
namespace {

// Decides what a job's tasks share if it can have several: the host's network, and a folder for
// checkpoints.
absl::Status ChooseGangSharing(const HostAccessPolicy& policy, const v1::Container& defaults,
                               v1::JobSpec& spec) {
  spec.clear_gang_on_host_network();
  const v1::Role& first = spec.roles(0);
  if (spec.roles_size() == 1 && first.replicas() == 1 && !first.has_pod() &&
      (!first.may_span() || first.resources().slots() <= 1))
    return absl::OkStatus();
  std::set<uint32_t> users;
  int containers = 0;
  bool chooses_network = false;
  for (const v1::Role& role : spec.roles()) {
    users.insert(UserOf(role.container()).value_or(v1::UnixUser()).uid());
    containers += HasImage(role.container()) || HasImage(defaults) ? 1 : 0;
    chooses_network = chooses_network || !role.container().network().empty();
  }
  users.erase(0);
  if (users.size() <= 1) spec.set_shared_checkpoint_folder(true);
  if (first.has_pod() || containers == 0 || chooses_network) return absl::OkStatus();
  // RDMA needs the host's network. So do containers that must reach tasks without an image.
  const absl::Status allowed = policy.CheckHostNetwork();
  if (containers < spec.roles_size()) RETURN_IF_ERROR(allowed);
  spec.set_gang_on_host_network(allowed.ok() && defaults.network() != "none");
  return absl::OkStatus();
}

// A half that neither gives is root's, as it is in a container.
std::optional<v1::UnixUser> WithRunAs(std::optional<v1::UnixUser> user,
                                      const v1::Workspace& workspace) {
  if (!workspace.has_run_as()) return user;
  const v1::RunAs& run_as = workspace.run_as();
  v1::UnixUser result = user.value_or(v1::UnixUser());
  if (run_as.has_uid()) {
    result.set_uid(run_as.uid());
    result.set_name(run_as.name());
  }
  if (run_as.has_gid()) {
    result.set_gid(run_as.gid());
    result.set_group(run_as.group());
  }
  return result;
}

}  // namespace

absl::Status Pipeline::AuthorizeReferences(Request& request) const {
  const v1::JobSpec& spec = request.job;
  RETURN_IF_ERROR(CheckWorkspace(request.caller, spec.workspace()));
  if (request.experiment == nullptr && spec.interactive().kind() != "tensorboard")
    RETURN_IF_ERROR(authz::CheckRightIn(request.caller, config::kEditJobs, spec.workspace()));
  if (spec.roles(0).has_pod() && !IsDnsLabel(spec.workspace()))
    return Invalid("workspace: pods need one whose name will do for a namespace, unlike ",
                   Quote(spec.workspace()));
  for (const v1::Source& source : SourcesOf(spec)) {
    ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(source.object()));
    if (key.workspace != spec.workspace())
      return absl::PermissionDeniedError(source.object() + " is not in the job's workspace");
  }
  std::vector<Reference> dependencies;
  for (const std::string& text : spec.after())
    dependencies.push_back(Dependency::Parse(text)->target);
  RETURN_IF_ERROR(authorizer_.CheckRight(request.caller, config::kView, dependencies));
  for (v1::Input& input : *request.job.mutable_inputs()) {
    const Reference source = Reference::Parse(input.reference()).value();
    ASSIGN_OR_RETURN(const auto found, store::ReadOwnership(database_, {source}));
    if (!found.contains(source)) return absl::NotFoundError("there is no " + source.ToString());
    input.set_only_output(!authz::MaySeePrivateData(request.caller, found.at(source).owner));
  }
  return absl::OkStatus();
}

absl::Status Pipeline::AuthorizeHostAccess(Request& request) const {
  v1::JobSpec& spec = request.job;
  RETURN_IF_ERROR(authorizer_.CheckPoolBinding(spec.workspace(), spec.pool()));
  const auto unix_user = [&](const auth::DirectoryView& view) {
    const v1::DirectoryEntry* entry = view.Find("user/" + request.caller.name);
    return entry != nullptr && entry->user().has_unix_user() ? entry->user().unix_user()
                                                             : request.config->default_user;
  };
  const HostAccessPolicy policy(*request.config, request.caller, spec.workspace(),
                                WithRunAs(directory_.Read(unix_user), request.workspace));
  for (v1::Role& role : *spec.mutable_roles()) RETURN_IF_ERROR(policy.Enforce(role));
  return ChooseGangSharing(policy, request.defaults->container, spec);
}

// The storage of the master or the workspace needs no permission. The master's credential is left
// out of the spec, and added when a command is sent to an agent.
absl::Status Pipeline::AuthorizeStorage(Request& request) const {
  if (!request.must_authorize_storage) return absl::OkStatus();
  const config::MasterConfig& config = *request.config;
  v1::JobSpec& spec = request.job;
  v1::CheckpointStorage& storage = *spec.mutable_checkpoint_storage();
  const absl::StatusOr<v1::CheckpointStorage> configured =
      formats::LocateStorage(*request.storage, spec.roles(0).container());
  if (!configured.ok() || configured->host_path() != storage.host_path() ||
      configured->propagation() != storage.propagation() ||
      configured->bucket().kind() != storage.bucket().kind() ||
      UrlOf(configured->bucket()) != UrlOf(storage.bucket()))
    RETURN_IF_ERROR(HostAccessPolicy(config, request.caller, spec.workspace(), std::nullopt)
                        .CheckStorage(storage));
  if (!storage.has_bucket()) return absl::OkStatus();
  if (config.bucket && IsSameBucket(*config.bucket, storage.bucket()) &&
      config.bucket->credential().data() == storage.bucket().credential().data())
    storage.mutable_bucket()->clear_credential();
  if (storage.bucket().has_credential() &&
      storage.bucket().credential().protection() == v1::PROTECTION_NONE)
    storage.mutable_bucket()->mutable_credential()->set_protection(v1::PROTECTION_SECRET);
  return absl::OkStatus();
}

// Resolves the checkpoint that an experiment starts from. If the caller may edit the checkpoint's
// job, the experiment holds the checkpoint from the moment that it is committed.
absl::Status Pipeline::AuthorizeWarmStart(Request& request) const {
  if (request.experiment == nullptr || request.continued != nullptr || request.job.unmanaged())
    return absl::OkStatus();
  const auth::Caller& caller = request.caller;
  formats::ExperimentDraft& draft = *request.experiment;
  if (!draft.source_trial && draft.source_checkpoint.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(draft.source_trial
                      ? authorizer_.CheckRight(caller, config::kView, {JobId{*draft.source_trial}})
                      : authorizer_.CheckSeesCheckpoint(caller, draft.source_checkpoint));
  ASSIGN_OR_RETURN(const v1::Checkpoint source,
                   draft.source_trial
                       ? store::ReadLatestCheckpoint(database_, JobId{*draft.source_trial})
                       : store::ReadCheckpoint(database_, draft.source_checkpoint));
  if (source.state() != v1::CHECKPOINT_STATE_STORED)
    return absl::NotFoundError("there is no stored checkpoint " + Quote(draft.source_checkpoint));
  *draft.spec.mutable_warm_start() = source.location();
  draft.spec.set_holds_warm_start(
      authorizer_.CheckRight(caller, config::kEdit, {JobId{source.job_id()}}).ok());
  return absl::OkStatus();
}

}  // namespace drover::admission
