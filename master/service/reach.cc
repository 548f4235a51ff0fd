#include "master/service/reach.h"

#include <absl/algorithm/container.h>

#include "common/digest.h"
#include "common/endpoints.h"

namespace drover::service {
namespace {

absl::StatusOr<v1::GetJobResponse> ReadVisibleJob(const Parts& parts, const auth::Caller& caller,
                                                  JobId job) {
  RETURN_IF_ERROR(CheckRight(parts, caller, config::kView, {job}));
  return store::ReadJob(parts.database, job);
}

absl::Status CheckInside(const auth::Caller& caller, const v1::Job& job,
                         const v1::Endpoint* endpoint) {
  if (caller.rights->admin() || (endpoint != nullptr && endpoint->shared()))
    return absl::OkStatus();
  if (job.owner() != caller.name)
    return absl::PermissionDeniedError("only " + job.owner() +
                                       " and admins may reach into this job");
  return CheckRightIn(caller, config::kEdit, job.workspace());
}

}  // namespace

absl::Status CheckAttach(const Parts& parts, const auth::Caller& caller,
                         const v1::AttachRequest& request) {
  ASSIGN_OR_RETURN(const v1::GetJobResponse found,
                   ReadVisibleJob(parts, caller, JobId{request.job_id()}));
  return CheckInside(
      caller, found.job(),
      request.command().empty() ? FindEndpoint(found.spec(), request.port()) : nullptr);
}

absl::Status CheckEndpoint(const Parts& parts, const auth::Caller& caller, JobId job,
                           std::optional<int> port) {
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, ReadVisibleJob(parts, caller, job));
  if (!port && !found.spec().endpoints().empty()) port = found.spec().endpoints(0).port();
  const v1::Endpoint* endpoint = FindEndpoint(found.spec(), port.value_or(0));
  if (endpoint == nullptr)
    return absl::NotFoundError(Reference(job).ToString() +
                               " has no such endpoint; drover port-forward reaches any port");
  return CheckInside(caller, found.job(), endpoint);
}

absl::Status CheckShellKey(const Parts& parts, const v1::AttachRequest& request) {
  absl::Status refusal = absl::UnauthenticatedError("there is no shell with this key");
  const std::string key = auth::PlaceKey(parts.authenticator.signing_key(), {request.job_id()});
  if (!SecretsAreEqual(request.shell_key(), key.substr(0, auth::kShellKeyDigits)) ||
      request.port() != 0 || !request.command().empty())
    return refusal;
  ASSIGN_OR_RETURN(const v1::GetJobResponse found,
                   store::ReadJob(parts.database, JobId{request.job_id()}));
  const auto owner = parts.directory.RightsOf(found.job().owner());
  return found.spec().interactive().kind() == "shell" && owner &&
                 owner->May(config::kEdit, found.job().workspace())
             ? absl::OkStatus()
             : refusal;
}

absl::Status CheckShown(const Parts& parts, const auth::Caller& caller, Reference reference) {
  absl::Status seen = CheckRight(parts, caller, config::kView, {reference});
  if (!caller.job || !absl::IsNotFound(seen)) return seen;
  ASSIGN_OR_RETURN(const v1::GetJobResponse own, store::ReadJob(parts.database, *caller.job));
  const auto shows = [&](Reference source) {
    return absl::c_linear_search(own.spec().interactive().sources(), source.ToString());
  };
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                   store::ReadJobs(parts.database, {reference.is_job() ? reference.id : 0}));
  const auth::Caller owner = {own.job().owner(), parts.directory.RightsOf(own.job().owner())};
  const bool shown =
      shows(reference) || (!jobs.empty() && shows(ExperimentId{jobs[0].trial().experiment_id()}));
  return shown && owner.rights ? CheckRight(parts, owner, config::kView, {reference}) : seen;
}

}  // namespace drover::service
