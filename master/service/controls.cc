// Calls that go to the core for live work, and fall back on the database for finished work.

#include "master/formats/specs/job_spec.h"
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
  const v1::Action action = request.action();
  if (const absl::StatusOr<ObjectKey> key = ObjectKey::Parse(request.reference()); key.ok())
    return ControlCron(*key, action);
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  if (!v1::Action_IsValid(action) || action == v1::ACTION_UNSPECIFIED ||
      action == v1::ACTION_FAIL || action == v1::ACTION_IGNORE)
    return Invalid("action: must be to pause, resume, cancel, restart or complete");
  absl::StatusOr<v1::Phase> phase = parts_.engine.Call<v1::Phase>(
      [=, user = caller.name](core::Core& core) { return core.Control(target, request, user); });
  if (absl::IsNotFound(phase.status())) {
    ASSIGN_OR_RETURN(const store::Standing standing, store::ReadStanding(parts_.database, target));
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
  if (!request.has_priority() && !request.has_weight() && !request.has_max_slots())
    return Invalid("give a priority, a weight or max_slots");
  const auto max_slots =
      request.has_max_slots() ? std::optional(request.max_slots()) : std::nullopt;
  std::optional<int> priority;
  std::optional<double> weight;
  if (request.has_priority())
    RETURN_IF_ERROR(formats::CheckPriority(priority.emplace(request.priority())));
  if (request.has_weight()) RETURN_IF_ERROR(formats::CheckWeight(weight.emplace(request.weight())));
  return ChangeLive(
      target, [=](core::Core& core) { return core.Update(target, priority, weight, max_slots); });
}

absl::StatusOr<v1::UpdateResponse> Service::Move(const Caller& /*caller*/,
                                                 const v1::MoveRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  if (request.pool().empty() && request.queue().empty() && !request.has_before() &&
      !request.has_after() && !request.front() && !request.back()) {
    return Invalid("give a pool, a queue or a place to move it to");
  }
  return ChangeLive(target, [=](core::Core& core) { return core.Move(target, request); });
}

absl::StatusOr<v1::UpdateResponse> Service::ChangeLive(
    Reference target, std::function<Result<v1::UpdateResponse>(core::Core&)> change) {
  absl::StatusOr<v1::UpdateResponse> response = parts_.engine.Call(std::move(change));
  if (!absl::IsNotFound(response.status())) return response;
  ASSIGN_OR_RETURN(const store::Standing standing, store::ReadStanding(parts_.database, target));
  return IsFinished(standing.phase) ? AlreadyFinished(target, standing.phase) : response;
}

absl::StatusOr<v1::ExplainResponse> Service::Explain(const Caller& /*caller*/,
                                                     const v1::ExplainRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  absl::StatusOr<v1::ExplainResponse> response = parts_.engine.Call<v1::ExplainResponse>(
      [=](core::Core& core) { return core.Explain(target); });
  if (absl::IsNotFound(response.status())) {
    ASSIGN_OR_RETURN(const store::Standing standing, store::ReadStanding(parts_.database, target));
    response.emplace().set_explanation(absl::StrCat(
        target.ToString(), " ", standing.phase == v1::PHASE_CANCELED ? "was " : "",
        PhaseName(standing.phase), standing.reason.empty() ? "" : ": ", standing.reason));
  }
  return response;
}

}  // namespace drover::service
