#pragma once

#include "common/base/reloadable.h"
#include "master/auth/directory.h"
#include "master/auth/vault.h"
#include "master/authz/authorizer.h"
#include "master/config/master_config.h"
#include "master/formats/experiment.h"
#include "master/store/database.h"

namespace drover::admission {

// Returns the workspace for work that names none: the only one that the caller may submit to, or
// else the default workspace.
std::string DefaultWorkspaceFor(const auth::Caller& caller);

// One job spec on its way through the pipeline, which changes it in place.
struct Request {
  const auth::Caller& caller;
  v1::JobSpec& job;
  std::vector<std::string>& warnings;
  // Set if `job` is this experiment's trial.
  formats::ExperimentDraft* experiment = nullptr;
  // Set if `experiment` continues this finished experiment, whose storage it keeps.
  const v1::ExperimentSpec* continued = nullptr;
  // Set if `job` has the storage of an earlier job, whose credential is sealed already.
  bool is_rerun = false;

  // The pipeline fills in the remaining fields. All stages see the same settings.
  std::shared_ptr<const config::MasterConfig> config;
  const config::TaskDefaults* defaults = nullptr;
  // The master's `checkpoint_storage`, or the workspace's instead. Null if there is none.
  const Json* storage = nullptr;
  // The entry of the job's workspace, without its projects.
  v1::Workspace workspace;
  std::optional<Json> workspace_storage;
  // False if the storage is the master's own folder, or there is none.
  bool must_authorize_storage = false;
};

// Every job passes through the pipeline before it reaches the core, whichever call or file it came
// from. It is first translated to a JobSpec by documents.h, interactive.h or continuation.h. The
// pipeline completes the spec from the master's settings, checks that the caller may submit it, and
// seals its secrets. Nothing changes a container afterwards. Thread-safe.
//
// The core checks whatever depends on the cluster's state, such as whether the job could ever fit.
// The pipeline queries the database only for a job with `after`, and for a warm start.
class Pipeline {
 public:
  Pipeline(const Reloadable<config::MasterConfig>& config, store::Database& database,
           auth::Directory& directory, const auth::Vault& vault,
           const authz::Authorizer& authorizer)
      : config_(config),
        database_(database),
        directory_(directory),
        vault_(vault),
        authorizer_(authorizer) {}

  absl::Status Admit(Request request) const;
  // Authorizes an object and seals its secrets. A cron's job goes through the same stages as any
  // other.
  absl::Status Admit(const auth::Caller& caller, v1::Object& object,
                     std::vector<std::string>& warnings) const;

  // Checks finished work that is to run again against its workspace's present rules. It may have
  // been moved there, or the rules may be new. `experiment` is null for a job of its own.
  absl::Status AdmitAgain(const auth::Caller& caller, const std::string& owner, v1::JobSpec& job,
                          v1::ExperimentSpec* experiment) const;

  // Lays the invariant configs of the workspace's and the cluster's policies over an experiment's
  // file.
  void ApplyPolicyToFile(const std::string& workspace, Node& file,
                         std::vector<std::string>& warnings) const;
  // Checks that the caller may put an experiment into this workspace and project.
  absl::Status CheckDestination(const auth::Caller& caller, const std::string& workspace,
                                const std::string& project) const;

 private:
  // The stages, grouped by the file that defines them. Admit lists their order.

  // defaults.cc. Normalize also chooses the workspace.
  absl::Status Normalize(Request& request) const;
  absl::Status ChoosePool(Request& request) const;
  absl::Status ApplyDefaults(Request& request) const;
  // authorization.cc
  absl::Status AuthorizeReferences(Request& request) const;
  absl::Status AuthorizeHostAccess(Request& request) const;
  absl::Status AuthorizeStorage(Request& request) const;
  absl::Status AuthorizeWarmStart(Request& request) const;
  // workspace_rules.cc
  absl::Status ReadWorkspace(Request& request) const;
  absl::Status EnforcePolicy(Request& request) const;
  absl::Status ApplyPolicy(const config::MasterConfig& config, v1::JobSpec& spec,
                           v1::ExperimentSpec* experiment) const;
  // validation.cc
  absl::Status ValidateSecrets(Request& request) const;
  absl::Status Validate(Request& request) const;
  // pipeline.cc
  absl::Status SealSecrets(Request& request) const;

  // Checks that the caller may submit to this workspace.
  absl::Status CheckWorkspace(const auth::Caller& caller, const std::string& workspace) const;

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  auth::Directory& directory_;
  const auth::Vault& vault_;
  const authz::Authorizer& authorizer_;
};

}  // namespace drover::admission
