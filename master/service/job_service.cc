#include "master/service/job_service.h"

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "master/formats/specs/job_spec.h"
#include "master/plugins/plugin.h"
#include "master/service/requests.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

absl::Status AlreadyFinishedError(Reference reference, v1::Phase phase) {
  return absl::FailedPreconditionError(
      absl::StrCat(reference.ToString(), " has already finished: it is ", PhaseName(phase)));
}

}  // namespace

JobService::JobService(Router& router, store::Database& database, engine::Engine& engine,
                       backends::AgentSessions& agents,
                       const backends::CommandDispatcher& dispatcher,
                       background::JobDeleter& deleter)
    : database_(database),
      engine_(engine),
      agents_(agents),
      dispatcher_(dispatcher),
      deleter_(deleter) {
  router.Add(*this, &JobService::GetJob);
  router.Add(*this, &JobService::ListJobs);
  router.Add(*this, &JobService::ListHistory);
  router.Add(*this, &JobService::Control);
  router.Add(*this, &JobService::Update);
  router.Add(*this, &JobService::Move);
  router.Add(*this, &JobService::Explain);
  router.Add(*this, &JobService::DeleteJob);
  router.Add(*this, &JobService::Report);
}

absl::StatusOr<v1::GetJobResponse> JobService::GetJob(const Caller& caller,
                                                      const v1::GetJobRequest& request) {
  ASSIGN_OR_RETURN(v1::GetJobResponse response, store::ReadJob(database_, JobId{request.id()}));
  if (caller.job && response.job().has_trial()) {
    ASSIGN_OR_RETURN(
        const auto found,
        store::ReadExperiment(database_, ExperimentId{response.job().trial().experiment_id()}));
    if (found.experiment().has_best_value())
      response.set_experiment_best_value(found.experiment().best_value());
  }
  if (response.spec().has_origin()) response.set_status_json(plugins::StatusOf(response).dump());
  return response;
}

absl::StatusOr<v1::ListJobsResponse> JobService::ListJobs(const Caller& caller,
                                                          const v1::ListJobsRequest& request) {
  ASSIGN_OR_RETURN(const store::PageRange range, PageRangeOf(request.page(), request.descending()));
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                   store::ListJobs(database_, request,
                                   caller.job ? std::nullopt : caller.rights->Scope(), range));
  if (jobs.empty() && request.experiment_id() != 0) {
    RETURN_IF_ERROR(store::ReadPhase(database_, ExperimentId{request.experiment_id()}).status());
  }
  v1::ListJobsResponse response;
  response.set_next_page_token(FillPage(std::move(jobs), range, *response.mutable_jobs()));
  return response;
}

absl::StatusOr<v1::ListHistoryResponse> JobService::ListHistory(
    const Caller& caller, const v1::ListHistoryRequest& request) {
  v1::ListJobsRequest listing;
  *listing.mutable_page() = request.page();
  *listing.mutable_filter() = request.filter();
  ASSIGN_OR_RETURN(const v1::ListJobsResponse page, ListJobs(caller, listing));
  ASSIGN_OR_RETURN(v1::ListHistoryResponse response,
                   store::AddDetails(database_, {page.jobs().begin(), page.jobs().end()},
                                     /*with_containers=*/false));
  response.set_next_page_token(page.next_page_token());
  return response;
}

absl::StatusOr<v1::ControlResponse> JobService::Control(const Caller& caller,
                                                        const v1::ControlRequest& request) {
  const v1::Action action = request.action();
  if (const absl::StatusOr<ObjectKey> key = ObjectKey::Parse(request.reference()); key.ok())
    return ControlCron(caller, *key, action);
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  if (!v1::Action_IsValid(action) || action == v1::ACTION_UNSPECIFIED ||
      action == v1::ACTION_FAIL || action == v1::ACTION_IGNORE)
    return Invalid("action: must be to pause, resume, cancel, restart or complete");
  absl::StatusOr<v1::Phase> phase = engine_.Change<v1::Phase>(
      caller.audit,
      [=, user = caller.name](core::Core& core) { return core.Control(target, request, user); });
  if (absl::IsNotFound(phase.status())) {
    ASSIGN_OR_RETURN(const store::PhaseAndReason stored, store::ReadPhase(database_, target));
    if (action != v1::ACTION_CANCEL) return AlreadyFinishedError(target, stored.phase);
    phase = stored.phase;
  }
  RETURN_IF_ERROR(phase.status());
  v1::ControlResponse response;
  response.set_phase(*phase);
  return response;
}

absl::StatusOr<v1::UpdateResponse> JobService::Update(const Caller& caller,
                                                      const v1::UpdateRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  if (!request.has_priority() && !request.has_weight() && !request.has_max_slots() &&
      !request.has_time_limit())
    return Invalid("give a priority, a weight, max_slots or a time_limit");
  if (const absl::Duration limit = FromProto(request.time_limit());
      limit < absl::ZeroDuration() || limit > absl::Hours(1'000'000))
    return Invalid("time_limit: must be from 0 to a million hours");
  if (request.has_time_limit() &&
      (request.has_priority() || request.has_weight() || request.has_max_slots()))
    return Invalid("time_limit: must be changed by itself");
  const auto max_slots =
      request.has_max_slots() ? std::optional(request.max_slots()) : std::nullopt;
  std::optional<int> priority;
  std::optional<double> weight;
  if (request.has_priority())
    RETURN_IF_ERROR(formats::CheckPriority(priority.emplace(request.priority())));
  if (request.has_weight()) RETURN_IF_ERROR(formats::CheckWeight(weight.emplace(request.weight())));
  return ChangeLive(
      caller, target,
      [=, admin = caller.rights->admin()](core::Core& core) -> absl::StatusOr<v1::UpdateResponse> {
        return request.has_time_limit()
                   ? core.SetTimeLimit(target, FromProto(request.time_limit()), admin)
                   : core.Update(target, priority, weight, max_slots);
      });
}

absl::StatusOr<v1::UpdateResponse> JobService::Move(const Caller& caller,
                                                    const v1::MoveRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  if (request.pool().empty() && request.queue().empty() && !request.has_before() &&
      !request.has_after() && !request.front() && !request.back()) {
    return Invalid("give a pool, a queue or a place to move it to");
  }
  return ChangeLive(caller, target, [=](core::Core& core) { return core.Move(target, request); });
}

absl::StatusOr<v1::UpdateResponse> JobService::ChangeLive(
    const Caller& caller, Reference target,
    std::function<absl::StatusOr<v1::UpdateResponse>(core::Core&)> change) {
  absl::StatusOr<v1::UpdateResponse> response = engine_.Change(caller.audit, std::move(change));
  if (!absl::IsNotFound(response.status())) return response;
  ASSIGN_OR_RETURN(const store::PhaseAndReason stored, store::ReadPhase(database_, target));
  return IsFinished(stored.phase) ? AlreadyFinishedError(target, stored.phase) : response;
}

absl::StatusOr<v1::ExplainResponse> JobService::Explain(const Caller& caller,
                                                        const v1::ExplainRequest& request) {
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(request.reference()));
  absl::StatusOr<v1::ExplainResponse> response = engine_.Call<v1::ExplainResponse>(
      [target, can_see = authz::VisibleWorkspaces(caller)](core::Core& core) {
        return core.Explain(target, can_see);
      });
  if (absl::IsNotFound(response.status())) {
    ASSIGN_OR_RETURN(const store::PhaseAndReason stored, store::ReadPhase(database_, target));
    response.emplace().set_explanation(
        absl::StrCat(target.ToString(), " ", stored.phase == v1::PHASE_CANCELED ? "was " : "",
                     PhaseName(stored.phase), stored.reason.empty() ? "" : ": ", stored.reason));
  }
  return response;
}

absl::StatusOr<v1::ControlResponse> JobService::ControlCron(const Caller& caller,
                                                            const ObjectKey& key,
                                                            v1::Action action) {
  if (action != v1::ACTION_PAUSE && action != v1::ACTION_RESUME)
    return Invalid("a cron can be paused, resumed or deleted");
  return engine_.Change<v1::ControlResponse>(
      caller.audit, [=](core::Core& core) -> absl::StatusOr<v1::ControlResponse> {
        RETURN_IF_ERROR(core.PauseCron(key.ToString(), action == v1::ACTION_PAUSE));
        v1::ControlResponse response;
        response.set_phase(action == v1::ACTION_PAUSE ? v1::PHASE_PAUSED : v1::PHASE_RUNNING);
        return response;
      });
}

absl::StatusOr<v1::Done> JobService::DeleteJob(const Caller& caller,
                                               const v1::DeleteJobRequest& request) {
  RETURN_IF_ERROR(deleter_.DeleteJob(JobId{request.id()}, caller.audit));
  return v1::Done();
}

// The agent appends the line to the task's report file. That keeps it in order with the task's
// other lines and its exit, and makes it as durable.
absl::StatusOr<v1::Done> JobService::Report(const Caller& caller,
                                            const v1::ReportRequest& request) {
  if (!request.give_up().empty()) {
    return engine_.Call<v1::Done>([job = *caller.job, reason = Quote(request.give_up())](
                                      core::Core& core) -> absl::StatusOr<v1::Done> {
      RETURN_IF_ERROR(core.GiveUp(job, reason));
      return v1::Done();
    });
  }
  if (request.line().size() >= limits::kReportLineBytes ||
      request.line().find('\n') != std::string::npos)
    return Invalid("line: must be one line of less than ", limits::kReportLineBytes, " bytes");
  ASSIGN_OR_RETURN(const std::vector<v1::Attempt> attempts,
                   store::ReadAttempts(database_, *caller.job, Raw(caller.attempt)));
  ASSIGN_OR_RETURN(const SessionId session, dispatcher_.SessionOf(attempts.at(0).agent()));
  const std::string id = RandomHex(16);
  v1::MasterMessage message;
  message.mutable_append()->set_id(id);
  message.mutable_append()->set_attempt_id(Raw(caller.attempt));
  *message.mutable_append()->mutable_request() = request;
  RETURN_IF_ERROR(agents_.Ask(session, id, std::move(message), absl::Seconds(10),
                              [](absl::string_view) { return absl::OkStatus(); }));
  return v1::Done();
}

}  // namespace drover::service
