#include "master/service/unmanaged_service.h"

#include <absl/strings/str_join.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/hparams.h"
#include "master/service/requests.h"
#include "master/store/metric_writer.h"
#include "master/store/metrics.h"
#include "master/telemetry/report_ingester.h"

namespace drover::service {
namespace {

// Work can finish between a read of the database and the core's turn, and the core then returns
// NOT_FOUND. This repeats both steps.
template <typename Operation>
auto RetryOnNotFound(Operation operation) {
  auto result = operation();
  for (int tries = 0; tries < 3 && absl::IsNotFound(result.status()); ++tries) result = operation();
  return result;
}

// With `external_for`, that user's own experiment with the searcher "external" will do too.
absl::StatusOr<core::Reopening> ReadUnmanaged(store::Database& database, int64_t experiment,
                                              const std::string& external_for = "") {
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found,
                   store::ReadExperiment(database, ExperimentId{experiment}));
  if (!found.spec().trial().unmanaged()) {
    const v1::Experiment& record = found.experiment();
    if (record.searcher() != "external")
      return absl::FailedPreconditionError(
          "the experiment is not unmanaged, and its searcher is not external");
    if (external_for != record.owner())
      return absl::PermissionDeniedError("its trials run as " + record.owner() +
                                         ", who alone may add any");
  }
  return core::Reopening{found.experiment(), found.spec()};
}

// A trial that lacked one would get the text "{{NAME}}" as its value.
absl::Status CheckHasAllHparams(const v1::ExperimentSpec& spec, const std::string& hparams_json) {
  const FlatHparams given = FlattenHparams(hparams_json, /*with_groups=*/true);
  for (const v1::Hyperparameter& axis : spec.hyperparameters()) {
    if (const std::string name = absl::StrJoin(axis.path(), "."); !given.contains(name))
      return Invalid("hparams_json: lacks ", Quote(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Done> TrackInCore(core::Core& core, const v1::TrackRequest& request) {
  RETURN_IF_ERROR(core.Track(request));
  return v1::Done();
}

// Whether the trial failed because its client stopped reporting. The client may only have been
// suspended or disconnected.
bool FailedByTimeout(const v1::GetJobResponse& found) {
  return found.job().phase() == v1::PHASE_FAILED &&
         (found.attempts().empty() ||
          found.attempts().rbegin()->exit().reason() != v1::EXIT_REASON_EXITED);
}

}  // namespace

UnmanagedService::UnmanagedService(Router& router, store::Database& database, store::LogStore& logs,
                                   engine::Engine& engine, telemetry::WatchBroadcaster& broadcaster,
                                   authz::StorageQuota& quota)
    : database_(database), logs_(logs), engine_(engine), broadcaster_(broadcaster), quota_(quota) {
  router.Add(*this, &UnmanagedService::AddTrial);
  router.Add(*this, &UnmanagedService::Track);
}

absl::StatusOr<v1::Job> UnmanagedService::AddTrial(const Caller& caller,
                                                   const v1::AddTrialRequest& request) {
  RETURN_IF_ERROR(CheckDescription(request.key()));
  RETURN_IF_ERROR(quota_.Reserve(caller.name, std::ssize(request.hparams_json())));
  const std::string& hparams = request.hparams_json();
  if (hparams.size() > limits::kVariableBytes ||
      (!hparams.empty() && !ParseJson(hparams).value_or(Json()).is_object()))
    return Invalid("hparams_json: must be a JSON object of up to ", limits::kVariableBytes,
                   " bytes");
  const auto lock = engine_.LockFinishedWork();
  return RetryOnNotFound([&]() -> absl::StatusOr<v1::Job> {
    ASSIGN_OR_RETURN(const core::Reopening reopening,
                     ReadUnmanaged(database_, request.experiment_id(), caller.name));
    if (!request.key().empty()) {
      ASSIGN_OR_RETURN(
          const std::optional<v1::Job> added,
          store::FindTrial(database_, ExperimentId{request.experiment_id()}, request.key()));
      if (added) return *added;
    }
    const bool unmanaged = reopening.spec.trial().unmanaged();
    if (!unmanaged && IsFinished(reopening.experiment.phase()))
      return absl::FailedPreconditionError("it is " + PhaseName(reopening.experiment.phase()) +
                                           "; drover continue --trials reopens it");
    if (!unmanaged) RETURN_IF_ERROR(CheckHasAllHparams(reopening.spec, hparams));
    return engine_.Change<v1::Job>(caller.audit, [=](core::Core& core) -> absl::StatusOr<v1::Job> {
      if (unmanaged) RETURN_IF_ERROR(core.Reopen(reopening).status());
      return core.AddTrial(request);
    });
  });
}

absl::Status UnmanagedService::StartRun(JobId id) {
  v1::TrackRequest start;
  start.set_job_id(Raw(id));
  start.set_start(true);
  const auto lock = engine_.LockFinishedWork();
  return RetryOnNotFound([&]() -> absl::StatusOr<v1::Done> {
           ASSIGN_OR_RETURN(const v1::GetJobResponse found, store::ReadJob(database_, id));
           ASSIGN_OR_RETURN(core::Reopening reopening,
                            ReadUnmanaged(database_, found.job().trial().experiment_id()));
           if (IsFinished(found.job().phase())) reopening.again = {found.job()};
           return engine_.Call<v1::Done>([=](core::Core& core) -> absl::StatusOr<v1::Done> {
             if (!reopening.again.empty()) RETURN_IF_ERROR(core.Reopen(reopening).status());
             return TrackInCore(core, start);
           });
         })
      .status();
}

absl::Status UnmanagedService::AppendLog(AttemptId attempt, const std::string& log) {
  if (log.size() > limits::kChunkBytes)
    return Invalid("log: the limit is ", limits::kChunkBytes, " bytes");
  store::AgentReport piece;
  piece.report.set_attempt_id(Raw(attempt));
  piece.report.set_log(log);
  *piece.report.mutable_time() = ToProto(absl::Now());
  const std::lock_guard lock(appenders_.at(Raw(attempt) % appenders_.size()).mutex);
  ASSIGN_OR_RETURN(const int64_t end, logs_.End(attempt));
  piece.report.set_log_offset(end);
  ASSIGN_OR_RETURN(const std::vector<JobId> jobs, logs_.Write({&piece}));
  broadcaster_.PublishLogs(jobs);
  return absl::OkStatus();
}

absl::StatusOr<v1::Done> UnmanagedService::Track(const Caller& /*caller*/,
                                                 const v1::TrackRequest& request) {
  const JobId id{request.job_id()};
  ASSIGN_OR_RETURN(v1::GetJobResponse found, store::ReadJob(database_, id));
  if (!found.spec().unmanaged())
    return absl::FailedPreconditionError("the job is not an unmanaged trial");
  if (request.start()) RETURN_IF_ERROR(quota_.Reserve(found.job().owner(), 0));
  if (request.has_log() || request.has_entry()) {
    // A run that is under way gets twice its owner's limits, since a refusal may end it.
    const int64_t values = request.entry().training_size() + request.entry().validation_size();
    RETURN_IF_ERROR(quota_.TryReserve(
        found.job().owner(), std::ssize(request.log()) + values * store::kBytesPerMetricValue,
        /*slack=*/2));
  }
  if (request.start() || (FailedByTimeout(found) && !request.has_log())) {
    RETURN_IF_ERROR(StartRun(id));
    ASSIGN_OR_RETURN(found, store::ReadJob(database_, id));
  }
  if (request.start() || (request.has_exit_code() && IsFinished(found.job().phase())))
    return v1::Done();
  const AttemptId attempt{found.job().tasks(0).attempt_id()};
  if (request.has_log()) {
    if (Raw(attempt) == 0) return absl::FailedPreconditionError("the trial has not been started");
    if (!request.log().empty()) RETURN_IF_ERROR(AppendLog(attempt, request.log()));
    return v1::Done();
  }
  if (IsFinished(found.job().phase()))
    return absl::FailedPreconditionError("the trial is " + PhaseName(found.job().phase()));

  v1::TrackRequest events = request;
  if (request.has_entry()) {
    // Lines must be stored in the order of their offsets, even if the clock has been set back.
    auto& [mutex, last_offset] = appenders_.at(Raw(attempt) % appenders_.size());
    const std::lock_guard lock(mutex);
    ASSIGN_OR_RETURN(const store::MetricPosition stored,
                     store::PositionBeforeLastMetrics(database_, id, ""));
    last_offset = std::max({last_offset + 1, stored.offset + 2, absl::ToUnixMicros(absl::Now())});
    events.mutable_entry()->set_offset(last_offset);
    store::AgentReport line;
    line.report.set_attempt_id(Raw(attempt));
    *line.report.mutable_time() = ToProto(absl::Now());
    const v1::ReportEntry& entry = *line.report.add_entries() = events.entry();
    const auto names_are_text = [](const auto& values) {
      return std::all_of(values.begin(), values.end(),
                         [](const auto& value) { return IsText(value.first); });
    };
    if (!telemetry::IsStorable(line.report) || entry.ByteSizeLong() > limits::kReportLineBytes ||
        !names_are_text(entry.training()) || !names_are_text(entry.validation()) ||
        !IsText(entry.checkpoint()))
      return Invalid("entry: the limit is ", limits::kReportLineBytes,
                     " bytes, and names are text of up to ", limits::kMetricNameBytes);
    RETURN_IF_ERROR(store::WriteMetrics(database_, {&line}).status());
  }
  return engine_.Call<v1::Done>([events](core::Core& core) { return TrackInCore(core, events); });
}

}  // namespace drover::service
