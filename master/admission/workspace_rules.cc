// What a workspace, its projects and admins' policies mean for new work.
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/admission/overrides.h"
#include "master/admission/pipeline.h"
#include "master/formats/storage.h"

namespace drover::admission {

void Pipeline::ApplyPolicyToFile(const std::string& workspace, Node& file,
                                 std::vector<std::string>& warnings) const {
  ApplyInvariantConfigs(directory_.Read([&](const auth::DirectoryView& view) {
    return view.InvariantConfigs(workspace == "Uncategorized" ? kDefaultWorkspace : workspace);
  }),
                        file, warnings);
}

absl::Status Pipeline::CheckWorkspace(const auth::Caller& caller,
                                      const std::string& workspace) const {
  RETURN_IF_ERROR(authz::CheckRightIn(caller, config::kEdit, workspace));
  if (workspace == kDefaultWorkspace) return absl::OkStatus();
  RETURN_IF_ERROR(auth::CheckName("workspace", workspace));
  return directory_.Read([&](const auth::DirectoryView& view) {
    const v1::DirectoryEntry* entry = view.Find("workspace/" + workspace);
    if (entry == nullptr && config_->rbac)
      return absl::FailedPreconditionError("there is no workspace " + Quote(workspace) +
                                           "; make it with drover workspace set");
    return entry != nullptr && entry->workspace().archived()
               ? absl::FailedPreconditionError("the workspace " + Quote(workspace) + " is archived")
               : absl::OkStatus();
  });
}

absl::Status Pipeline::CheckDestination(const auth::Caller& caller, const std::string& workspace,
                                        const std::string& project) const {
  RETURN_IF_ERROR(CheckWorkspace(caller, workspace));
  if (project.empty() || project == "Uncategorized") return absl::OkStatus();
  const v1::DirectoryEntry entry = directory_.Get("workspace/" + workspace);
  for (const v1::Project& each : entry.workspace().projects()) {
    if (each.name() != project) continue;
    return each.archived()
               ? absl::FailedPreconditionError("the project " + Quote(project) + " is archived")
               : absl::OkStatus();
  }
  if (project.size() > limits::kNameBytes || !IsText(project))
    return Invalid("project: must be text of up to ", limits::kNameBytes, " bytes");
  return config_->rbac ? absl::FailedPreconditionError("there is no project " + Quote(project) +
                                                       "; make it with drover project set")
                       : absl::OkStatus();
}

absl::Status Pipeline::ReadWorkspace(Request& request) const {
  std::optional<v1::Value> storage;
  directory_.Read([&](const auth::DirectoryView& view) {
    const v1::DirectoryEntry* entry = view.Find("workspace/" + request.job.workspace());
    if (entry == nullptr) return;
    const v1::Workspace& workspace = entry->workspace();
    if (workspace.has_run_as()) *request.workspace.mutable_run_as() = workspace.run_as();
    request.workspace.set_compute_pool(workspace.compute_pool());
    request.workspace.set_aux_pool(workspace.aux_pool());
    if (entry->has_checkpoint_storage()) storage = entry->checkpoint_storage();
  });
  request.storage = &request.config->checkpoint_storage;
  if (!storage) return absl::OkStatus();
  if (!vault_.Reveal(/*job=*/0, *storage))
    return absl::FailedPreconditionError(
        "the workspace's storage was sealed with another security.secret_key_file; set it again");
  // Of the master's section, only the numbers of checkpoints to keep still apply.
  Json& own = request.workspace_storage.emplace(Json::parse(storage->data()));
  for (const auto& [key, value] : request.storage->items()) {
    if (key.starts_with("save_")) own.emplace(key, value);
  }
  request.storage = &own;
  return absl::OkStatus();
}

absl::Status Pipeline::AdmitAgain(const auth::Caller& caller, const std::string& owner,
                                  v1::JobSpec& job, v1::ExperimentSpec* experiment) const {
  RETURN_IF_ERROR(CheckWorkspace(caller, job.workspace()));
  RETURN_IF_ERROR(ApplyPolicy(*config_.Get(), job, experiment));
  // Only an experiment can be moved. Its Unix user must not be another workspace's.
  const v1::Container& container = job.roles(0).container();
  if (experiment == nullptr) return absl::OkStatus();
  const bool allowed = directory_.Read([&](const auth::DirectoryView& view) {
    const auto gives = [&](const v1::RunAs& run_as) {
      return container.has_user() && (run_as.has_uid() || run_as.has_gid()) &&
             (!run_as.has_uid() || run_as.uid() == container.user().uid()) &&
             (!run_as.has_gid() || run_as.gid() == container.user().gid());
    };
    const v1::DirectoryEntry* own = view.Find("workspace/" + job.workspace());
    if (own != nullptr &&
        (own->workspace().run_as().has_uid() || own->workspace().run_as().has_gid()))
      return gives(own->workspace().run_as());
    const v1::DirectoryEntry* user = view.Find("user/" + owner);
    return (user != nullptr && user->user().has_unix_user() &&
            user->user().unix_user().uid() == container.user().uid() &&
            user->user().unix_user().gid() == container.user().gid()) ||
           std::ranges::none_of(view.All("workspace"), [&](const v1::DirectoryEntry* other) {
             return gives(other->workspace().run_as());
           });
  });
  return allowed ? absl::OkStatus()
                 : absl::FailedPreconditionError(
                       "it ran as another Unix user than its workspace gives now; submit a new "
                       "experiment, with searcher.source_trial_id");
}

absl::Status Pipeline::EnforcePolicy(Request& request) const {
  return ApplyPolicy(*request.config, request.job,
                     request.experiment != nullptr ? &request.experiment->spec : nullptr);
}

absl::Status Pipeline::ApplyPolicy(const config::MasterConfig& config, v1::JobSpec& spec,
                                   v1::ExperimentSpec* experiment) const {
  const v1::WorkPolicy policy = directory_.Read([&](const auth::DirectoryView& view) {
    return view.PolicyFor(spec.workspace(), experiment != nullptr);
  });
  double slots = 0;
  for (const v1::Role& role : spec.roles()) slots += role.resources().slots() * role.replicas();
  if (experiment != nullptr && policy.has_max_slots()) {
    if (!experiment->has_max_slots()) experiment->set_max_slots(policy.max_slots());
    slots = std::max(slots, static_cast<double>(experiment->max_slots()));
  }
  RETURN_IF_ERROR(authz::CheckWithinPolicy(policy, spec.priority(), slots));
  if (!policy.has_priority_limit()) return absl::OkStatus();
  if (!spec.priority_class().empty())
    return Invalid("an admin's policy limits priorities here, so a priority class is not allowed");
  for (const core::PoolSettings& pool : config.core.pools) {
    if (pool.name == spec.pool() && spec.priority() == 0 &&
        pool.default_priority < policy.priority_limit())
      spec.set_priority(policy.priority_limit());
  }
  return absl::OkStatus();
}

}  // namespace drover::admission
