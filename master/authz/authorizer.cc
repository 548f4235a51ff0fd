#include "master/authz/authorizer.h"

#include <absl/strings/strip.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/authz/redaction.h"
#include "master/store/checkpoints.h"
#include "master/store/history.h"

namespace drover::authz {
namespace {

using auth::Caller;
using config::Right;

absl::Status NotOwnerError(const std::string& what, const std::string& owner) {
  return absl::PermissionDeniedError(what + " belongs to " + owner);
}

}  // namespace

absl::Status CheckAdmin(const Caller& caller, absl::string_view what) {
  return caller.rights->admin()
             ? absl::OkStatus()
             : absl::PermissionDeniedError(absl::StrCat("only an admin may ", what));
}

absl::Status CheckRightIn(const Caller& caller, Right right, const std::string& workspace) {
  if (caller.rights->May(right, workspace)) return absl::OkStatus();
  const config::AccessRole* weakest = config::kRoles.data();
  for (const config::AccessRole& role : config::kRoles) {
    if (!role.restricted && (role.rights & right) != 0 && role.rights < weakest->rights)
      weakest = &role;
  }
  return absl::PermissionDeniedError(
      absl::StrCat(caller.name, " lacks the role ", weakest->name,
                   workspace.empty() ? "" : " in the workspace " + Quote(workspace)));
}

bool MaySeeObject(const auth::Rights& rights, const std::string& key) {
  const absl::StatusOr<ObjectKey> parsed = ObjectKey::Parse(key);
  return parsed.ok() && (parsed->is_global() || rights.May(config::kView, parsed->workspace));
}

absl::Status Authorizer::CheckRight(const Caller& caller, Right right,
                                    const std::vector<Reference>& references) const {
  const auth::Rights& rights = *caller.rights;
  const bool must_own = right != config::kView && rights.own_only;
  const bool may_anywhere =
      rights.May(right) && (right != config::kEdit || rights.May(config::kEditJobs));
  if (references.empty() || (may_anywhere && !must_own)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto found, store::ReadOwnership(database_, references));
  for (const Reference reference : references) {
    if (caller.job && reference == *caller.job && right == config::kView) continue;
    const auto ownership = found.find(reference);
    if (ownership == found.end() || !rights.May(config::kView, ownership->second.workspace))
      return absl::NotFoundError("there is no " + reference.ToString());
    RETURN_IF_ERROR(CheckRightIn(caller, right, ownership->second.workspace));
    if (right == config::kEdit && reference.is_job() &&
        !rights.May(config::kEditJobs, ownership->second.workspace)) {
      ASSIGN_OR_RETURN(const v1::GetJobResponse job,
                       store::ReadJob(database_, JobId{reference.id}));
      if (!job.job().has_trial() && job.spec().interactive().kind() != "tensorboard")
        return CheckRightIn(caller, config::kEditJobs, ownership->second.workspace);
    }
    if (must_own && ownership->second.owner != caller.name)
      return NotOwnerError(reference.ToString(), ownership->second.owner);
  }
  return absl::OkStatus();
}

absl::Status Authorizer::CheckObjectRight(const Caller& caller, Right right,
                                          const std::string& text) const {
  ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(text));
  if (!MaySeeObject(*caller.rights, text))
    return absl::NotFoundError("there is no " + key.ToString());
  if (right == config::kView) return absl::OkStatus();
  if (key.is_global()) return CheckAdmin(caller, "change a " + key.kind);
  RETURN_IF_ERROR(CheckRightIn(caller, right, key.workspace));
  if (!caller.rights->own_only) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::Object object, engine_.Call<v1::Object>([key](core::Core& core) {
    return core.Object(key.ToString());
  }));
  return object.owner() == caller.name ? absl::OkStatus()
                                       : NotOwnerError(key.ToString(), object.owner());
}

absl::Status Authorizer::CheckRightByName(const Caller& caller, Right right,
                                          const std::string& text) const {
  if (ObjectKey::Parse(text).ok()) return CheckObjectRight(caller, right, text);
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
  return CheckRight(caller, right, {reference});
}

absl::Status Authorizer::CheckSeesCheckpoint(const Caller& caller, const std::string& id) const {
  if (caller.rights->May(config::kView)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, id));
  const absl::Status visible = CheckRight(caller, config::kView, {JobId{checkpoint.job_id()}});
  return absl::IsNotFound(visible) ? absl::NotFoundError("there is no checkpoint " + Quote(id))
                                   : visible;
}

absl::Status Authorizer::CheckQueueControl(const Caller& caller, const std::string& text) const {
  RETURN_IF_ERROR(CheckRightByName(caller, config::kEdit, text));
  return config_->At("/security/authz/strict_job_queue_control")
             ? CheckAdmin(caller, "change the order of a queue")
             : absl::OkStatus();
}

absl::StatusOr<v1::WorkPolicy> Authorizer::PolicyOf(Reference reference) const {
  ASSIGN_OR_RETURN(auto found, store::ReadOwnership(database_, {reference}));
  return directory_.Read([&](const auth::DirectoryView& view) {
    return view.PolicyFor(found[reference].workspace, !reference.is_job());
  });
}

absl::Status Authorizer::CheckUpdate(const Caller& caller, const v1::UpdateRequest& request) const {
  RETURN_IF_ERROR(CheckQueueControl(caller, request.reference()));
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(request.reference()));
  ASSIGN_OR_RETURN(const v1::WorkPolicy policy, PolicyOf(reference));
  return CheckWithinPolicy(policy, request.priority(), static_cast<double>(request.max_slots()));
}

absl::Status Authorizer::CheckMove(const Caller& caller, const v1::MoveRequest& request) const {
  RETURN_IF_ERROR(CheckQueueControl(caller, request.reference()));
  if (request.has_before() || request.has_after()) {
    RETURN_IF_ERROR(CheckRightByName(caller, config::kView, request.before() + request.after()));
    ASSIGN_OR_RETURN(const Reference moved, Reference::Parse(request.reference()));
    ASSIGN_OR_RETURN(const v1::WorkPolicy policy, PolicyOf(moved));
    if (policy.has_priority_limit())
      RETURN_IF_ERROR(CheckAdmin(caller, "give work another's priority where a policy limits it"));
  }
  if (request.pool().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Reference moved, Reference::Parse(request.reference()));
  ASSIGN_OR_RETURN(const auto found, store::ReadOwnership(database_, {moved}));
  return found.empty() ? absl::OkStatus()
                       : CheckPoolBinding(found.at(moved).workspace, request.pool());
}

// A task may change its own job's notes, so for a task the right to view is enough.
absl::Status Authorizer::CheckNote(const Caller& caller, Right right,
                                   absl::string_view about) const {
  if (absl::ConsumePrefix(&about, "workspace/"))
    return CheckRightIn(caller, right, std::string(about));
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(about));
  return CheckRight(caller, caller.job || right == config::kViewModels ? config::kView : right,
                    {reference});
}

absl::Status Authorizer::CheckCheckpointControl(const Caller& caller,
                                                const v1::ControlCheckpointRequest& request) const {
  RETURN_IF_ERROR(CheckSeesCheckpoint(caller, request.id()));
  if (caller.job)
    return request.has_pin() ? absl::PermissionDeniedError("a task may not pin") : absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, request.id()));
  return CheckRight(caller, config::kEdit, {JobId{checkpoint.job_id()}});
}

absl::Status Authorizer::CheckContextReader(const Caller& caller, const std::string& text) const {
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
  RETURN_IF_ERROR(CheckRight(caller, config::kView, {reference}));
  ASSIGN_OR_RETURN(const auto found, store::ReadOwnership(database_, {reference}));
  if (found.empty() || MaySeePrivateData(caller, found.at(reference).owner) ||
      (caller.job && reference == *caller.job))
    return absl::OkStatus();
  return absl::PermissionDeniedError("only " + found.at(reference).owner +
                                     " and admins may read its context");
}

absl::Status Authorizer::CheckSetWorkspace(const Caller& caller,
                                           const v1::SetWorkspaceRequest& request) const {
  if (!request.bind().empty() || !request.unbind().empty()) return CheckAdmin(caller, "bind pools");
  if (request.has_run_as() || request.has_checkpoint_storage_json())
    return CheckAdmin(caller, "set a workspace's Unix user or storage");
  if (directory_.Get("workspace/" + request.name()).has_workspace())
    return CheckRightIn(caller, config::kManage, request.name());
  return CheckRightIn(caller, config::kCreateWorkspaces, "");
}

absl::Status Authorizer::CheckPoolBinding(const std::string& workspace,
                                          const std::string& pool) const {
  if (directory_.Read(
          [&](const auth::DirectoryView& view) { return view.MayUsePool(workspace, pool); }))
    return absl::OkStatus();
  return absl::PermissionDeniedError("the pool " + pool + " is bound to other workspaces than " +
                                     Quote(workspace));
}

core::KeyFilter Authorizer::VisiblePools(const Caller& caller) const {
  std::map<std::string, bool> bound;
  directory_.Read([&](const auth::DirectoryView& view) {
    for (const v1::DirectoryEntry* entry : view.All("workspace")) {
      for (const std::string& pool : entry->workspace().pools())
        bound[pool] |= caller.rights->May(config::kView, entry->workspace().name());
    }
  });
  return [bound](const std::string& pool) { return !bound.contains(pool) || bound.at(pool); };
}

absl::Status Authorizer::CheckSeesPool(const Caller& caller, const std::string& pool) const {
  if (pool.empty()) return Invalid("pool: is needed");
  return VisiblePools(caller)(pool) ? absl::OkStatus()
                                    : absl::NotFoundError("there is no pool " + Quote(pool));
}

core::KeyFilter VisibleWorkspaces(const auth::Caller& caller) {
  return [rights = caller.rights](const std::string& name) {
    return rights->May(config::kView, name);
  };
}

Right RightToList(const v1::ListNotesRequest& request) {
  return !request.of_jobs() && request.key_prefix().starts_with("model/") ? config::kViewModels
                                                                          : config::kView;
}

absl::Status CheckWithinPolicy(const v1::WorkPolicy& policy, int priority, double slots) {
  if (policy.has_max_slots() && slots > policy.max_slots())
    return Invalid("an admin's policy allows ", policy.max_slots(), " slots at most");
  if (priority > 0 && priority < policy.priority_limit())
    return Invalid("an admin's policy allows no priority more urgent than ",
                   policy.priority_limit());
  return absl::OkStatus();
}

}  // namespace drover::authz
