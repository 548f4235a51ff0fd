#include "master/admission/pipeline.h"

#include "common/model/object_key.h"

namespace drover::admission {

absl::Status Pipeline::Admit(Request request) const {
  // Host access is authorized before the master's defaults are applied, since those need no
  // permission. Storage is authorized afterwards, since a folder's host path may depend on the
  // default mounts.
  static constexpr std::array kStages = {
      &Pipeline::Normalize,            //
      &Pipeline::AuthorizeReferences,  //
      &Pipeline::ValidateSecrets,      //
      &Pipeline::ReadWorkspace,        //
      &Pipeline::ChoosePool,           //
      &Pipeline::EnforcePolicy,        //
      &Pipeline::AuthorizeHostAccess,  //
      &Pipeline::ApplyDefaults,        //
      &Pipeline::AuthorizeStorage,     //
      &Pipeline::AuthorizeWarmStart,   //
      &Pipeline::Validate,             //
      &Pipeline::SealSecrets,
  };
  request.config = config_.Get();
  for (const auto stage : kStages) RETURN_IF_ERROR((this->*stage)(request));
  return absl::OkStatus();
}

absl::Status Pipeline::Admit(const auth::Caller& caller, v1::Object& object,
                             std::vector<std::string>& warnings) const {
  ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(object.key()));
  RETURN_IF_ERROR(key.is_global() ? authz::CheckAdmin(caller, "apply a " + key.kind)
                                  : CheckWorkspace(caller, key.workspace));
  return object.has_cron() ? Admit({caller, *object.mutable_cron()->mutable_job(), warnings})
                           : vault_.Seal(object);
}

absl::Status Pipeline::SealSecrets(Request& request) const {
  v1::JobSpec& spec = request.job;
  if (const v1::ExperimentSpec* before = request.continued) {
    // These were admitted and sealed when the experiment was first submitted.
    v1::ExperimentSpec& experiment = request.experiment->spec;
    *spec.mutable_checkpoint_storage() = before->trial().checkpoint_storage();
    *experiment.mutable_retention() = before->retention();
    if (before->has_warm_start()) *experiment.mutable_warm_start() = before->warm_start();
    experiment.set_holds_warm_start(before->holds_warm_start());
    return absl::OkStatus();
  }
  if (request.is_rerun && spec.checkpoint_storage().has_bucket()) {
    v1::CheckpointStorage storage = std::exchange(*spec.mutable_checkpoint_storage(), {});
    RETURN_IF_ERROR(vault_.Seal(spec));
    *spec.mutable_checkpoint_storage() = std::move(storage);
    return absl::OkStatus();
  }
  // Sealing walks the whole spec, and a plain job can hold no secret.
  return request.experiment != nullptr || spec.has_network() ||
                 spec.checkpoint_storage().has_bucket() || spec.has_interactive()
             ? vault_.Seal(spec)
             : absl::OkStatus();
}

}  // namespace drover::admission
