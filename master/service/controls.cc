// Calls that go to the core for live work, and fall back on the database for finished work.

#include "master/formats/job_spec.h"
#include "master/service/service.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

absl::Status AlreadyFinished(Reference reference, v1::Phase phase) {
  return absl::FailedPreconditionError(
      absl::StrCat(reference.ToString(), " has already finished: it is ", PhaseName(phase)));
}

}  // namespace

absl::StatusOr<v1::ControlResponse> Service::Control(const Caller& caller,
                                                     const v1::ControlRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  const v1::Action action = request.action();
  if (action != v1::ACTION_PAUSE && action != v1::ACTION_RESUME && action != v1::ACTION_CANCEL) {
    return Invalid("action: must be ACTION_PAUSE, ACTION_RESUME or ACTION_CANCEL");
  }
  absl::StatusOr<v1::Phase> phase = parts_.engine.Call<v1::Phase>(
      [=, user = caller.name](core::Core& core) { return core.Control(target, action, user); });
  if (absl::IsNotFound(phase.status())) {
    ASSIGN_OR_RETURN(const Standing standing, StandingOf(target));
    if (action != v1::ACTION_CANCEL) return AlreadyFinished(target, standing.phase);
    phase = standing.phase;
  }
  RETURN_IF_ERROR(phase.status());
  v1::ControlResponse response;
  response.set_phase(*phase);
  return response;
}

absl::StatusOr<v1::UpdateResponse> Service::Update(const Caller& /*caller*/,
                                                   const v1::UpdateRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  if (!request.has_priority() && !request.has_weight())
    return Invalid("give a priority or a weight");
  std::optional<int> priority;
  std::optional<double> weight;
  if (request.has_priority())
    RETURN_IF_ERROR(formats::CheckPriority(priority.emplace(request.priority())));
  if (request.has_weight()) RETURN_IF_ERROR(formats::CheckWeight(weight.emplace(request.weight())));
  absl::StatusOr<v1::UpdateResponse> response = parts_.engine.Call<v1::UpdateResponse>(
      [=](core::Core& core) { return core.Update(target, priority, weight); });
  if (!absl::IsNotFound(response.status())) return response;
  ASSIGN_OR_RETURN(const Standing standing, StandingOf(target));
  return AlreadyFinished(target, standing.phase);
}

absl::StatusOr<v1::ExplainResponse> Service::Explain(const Caller& /*caller*/,
                                                     const v1::ExplainRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  absl::StatusOr<std::string> text =
      parts_.engine.Call<std::string>([=](core::Core& core) { return core.Explain(target); });
  if (absl::IsNotFound(text.status())) {
    ASSIGN_OR_RETURN(const Standing standing, StandingOf(target));
    text = absl::StrCat(target.ToString(), " ", standing.phase == v1::PHASE_CANCELED ? "was " : "",
                        PhaseName(standing.phase), standing.reason.empty() ? "" : ": ",
                        standing.reason);
  }
  v1::ExplainResponse response;
  ASSIGN_OR_RETURN(*response.mutable_explanation(), std::move(text));
  return response;
}

absl::StatusOr<Service::Standing> Service::StandingOf(Reference reference) {
  if (!reference.is_job()) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse found,
                     store::ReadExperiment(parts_.database, ExperimentId{reference.id}));
    return Standing{found.experiment().phase(), found.experiment().reason()};
  }
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                   store::ReadJobs(parts_.database, {reference.id}));
  if (jobs.empty()) return absl::NotFoundError("there is no " + reference.ToString());
  return Standing{jobs[0].phase(), jobs[0].reason()};
}

}  // namespace drover::service
