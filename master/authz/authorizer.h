#pragma once

#include "common/base/reloadable.h"
#include "master/auth/directory.h"
#include "master/auth/rights.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/database.h"

namespace drover::authz {

// These three need only the caller's rights. `what` completes the message "only an admin may ...".
absl::Status CheckAdmin(const auth::Caller& caller, absl::string_view what);
absl::Status CheckRightIn(const auth::Caller& caller, config::Right right,
                          const std::string& workspace);
bool MaySeeObject(const auth::Rights& rights, const std::string& key);

// Makes the checks that must look up a resource's owner or workspace. A resource that the caller
// may not see gives NOT_FOUND, as if it did not exist. Methods may block, and are thread-safe.
class Authorizer {
 public:
  Authorizer(const Reloadable<config::MasterConfig>& config, std::string signing_key,
             store::Database& database, auth::Directory& directory, engine::Engine& engine)
      : config_(config),
        signing_key_(std::move(signing_key)),
        database_(database),
        directory_(directory),
        engine_(engine) {}

  // Checks that the caller has `right` on each of these jobs and experiments.
  absl::Status CheckRight(const auth::Caller& caller, config::Right right,
                          const std::vector<Reference>& references) const;
  absl::Status CheckObjectRight(const auth::Caller& caller, config::Right right,
                                const std::string& text) const;
  // Calls CheckRight or CheckObjectRight, according to whether `text` is a reference or an object's
  // key.
  absl::Status CheckRightByName(const auth::Caller& caller, config::Right right,
                                const std::string& text) const;
  absl::Status CheckSeesCheckpoint(const auth::Caller& caller, const std::string& id) const;

  // Checks that work in this workspace may use the pool.
  absl::Status CheckPoolBinding(const std::string& workspace, const std::string& pool) const;
  // Returns a filter for the pools that the caller may see. A pool that is bound to workspaces is
  // hidden from a caller who sees none of them.
  core::KeyFilter VisiblePools(const auth::Caller& caller) const;
  absl::Status CheckSeesPool(const auth::Caller& caller, const std::string& pool) const;

  // These implement the rules of particular calls. rules.cc says which call uses which.
  absl::Status CheckUpdate(const auth::Caller& caller, const v1::UpdateRequest& request) const;
  absl::Status CheckMove(const auth::Caller& caller, const v1::MoveRequest& request) const;
  absl::Status CheckNote(const auth::Caller& caller, config::Right right,
                         absl::string_view about) const;
  absl::Status CheckCheckpointControl(const auth::Caller& caller,
                                      const v1::ControlCheckpointRequest& request) const;
  absl::Status CheckContextReader(const auth::Caller& caller, const std::string& text) const;
  absl::Status CheckSetWorkspace(const auth::Caller& caller,
                                 const v1::SetWorkspaceRequest& request) const;

  // A caller inside a task has its owner's secrets and Unix user. So only the owner and admins may
  // attach, except to a shared endpoint.
  absl::Status CheckAttach(const auth::Caller& caller, const v1::AttachRequest& request) const;
  // Like CheckAttach, but only for declared endpoints. Without `port`, it checks the job's first
  // endpoint.
  absl::Status CheckEndpoint(const auth::Caller& caller, JobId job, std::optional<int> port) const;
  // Like CheckAttach, for a look at the processes of a job.
  absl::Status CheckInspect(const auth::Caller& caller, JobId job) const;
  // Checks a request that has a shell's key instead of credentials.
  absl::Status CheckShellKey(const v1::AttachRequest& request) const;
  // Checks that the caller may view the job or experiment, or is the task of a TensorBoard that
  // shows it.
  absl::Status CheckViewOrTensorBoard(const auth::Caller& caller, Reference reference) const;

 private:
  absl::Status CheckQueueControl(const auth::Caller& caller, const std::string& text) const;
  absl::StatusOr<v1::WorkPolicy> PolicyOf(Reference reference) const;
  absl::StatusOr<v1::GetJobResponse> ReadVisibleJob(const auth::Caller& caller, JobId job) const;

  const Reloadable<config::MasterConfig>& config_;
  const std::string signing_key_;
  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;
};

core::KeyFilter VisibleWorkspaces(const auth::Caller& caller);

// Returns the right that listing these notes needs.
config::Right RightToList(const v1::ListNotesRequest& request);

// Checks a priority and a number of slots against a policy. Zero passes for either.
absl::Status CheckWithinPolicy(const v1::WorkPolicy& policy, int priority, double slots);

}  // namespace drover::authz
