#include "master/service/experiment_service.h"

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/admission/continuation.h"
#include "master/service/requests.h"
#include "master/store/checkpoints.h"
#include "master/store/experiment_edits.h"
#include "master/store/renaming.h"

namespace drover::service {
namespace {

constexpr store::PageRange kEverything = {.limit = std::numeric_limits<int>::max()};

// Sets the job's latest checkpoint from the database, since clean-up may have deleted the one that
// the job last reported.
absl::Status RefreshLatestCheckpoint(store::Database& database, const v1::ExperimentSpec& spec,
                                     v1::Job& job) {
  const absl::StatusOr<v1::Checkpoint> latest =
      store::ReadLatestCheckpoint(database, JobId{job.id()});
  if (!latest.ok() && !absl::IsNotFound(latest.status())) return latest.status();
  if (!latest.ok() && job.trial().parent_job_id() != 0) return absl::OkStatus();
  job.clear_latest_checkpoint();
  if (latest.ok() || spec.has_warm_start())
    *job.mutable_latest_checkpoint() = latest.ok() ? latest->location() : spec.warm_start();
  return absl::OkStatus();
}

}  // namespace

absl::Status AddTrials(int64_t count, core::Reopening& reopening) {
  v1::SearcherSpec& spec = *reopening.spec.mutable_searcher();
  if (spec.name() == "single" || spec.name() == "grid")
    return Invalid("a ", spec.name(), " search has no further trials");
  if (count < 0 || count > int64_t{limits::kLiveJobs})
    return Invalid("more_trials: must be from 1 to ", limits::kLiveJobs);
  spec.set_more_trials(spec.more_trials() + count);
  reopening.experiment.set_trials_planned(reopening.experiment.trials_planned() + count);
  return absl::OkStatus();
}

ExperimentService::ExperimentService(Router& router, store::Database& database,
                                     auth::Directory& directory, engine::Engine& engine,
                                     const authz::Authorizer& authorizer,
                                     authz::StorageQuota& quota,
                                     const admission::Pipeline& pipeline,
                                     background::StorageCollector& storage_collector,
                                     background::JobDeleter& deleter)
    : database_(database),
      directory_(directory),
      engine_(engine),
      authorizer_(authorizer),
      quota_(quota),
      pipeline_(pipeline),
      storage_collector_(storage_collector),
      deleter_(deleter) {
  router.Add(*this, &ExperimentService::GetExperiment);
  router.Add(*this, &ExperimentService::ListExperiments);
  router.Add(*this, &ExperimentService::EditExperiment);
  router.Add(*this, &ExperimentService::DeleteExperiment);
  router.Add(*this, &ExperimentService::ContinueExperiment);
}

absl::StatusOr<v1::GetExperimentResponse> ExperimentService::GetExperiment(
    const Caller& /*caller*/, const v1::GetExperimentRequest& request) {
  return store::ReadExperiment(database_, ExperimentId{request.id()});
}

absl::StatusOr<v1::ListExperimentsResponse> ExperimentService::ListExperiments(
    const Caller& caller, const v1::ListExperimentsRequest& request) {
  ASSIGN_OR_RETURN(const store::PageRange range, PageRangeOf(request.page(), request.descending()));
  ASSIGN_OR_RETURN(std::vector<v1::Experiment> experiments,
                   store::ListExperiments(database_, request, caller.rights->Scope(), range));
  v1::ListExperimentsResponse response;
  response.set_next_page_token(
      FillPage(std::move(experiments), range, *response.mutable_experiments()));
  if (!request.sort_by().empty() && !response.next_page_token().empty())
    response.set_next_page_token(absl::StrCat(range.after + range.limit));
  return response;
}

absl::StatusOr<v1::Done> ExperimentService::EditExperiment(
    const Caller& caller, const v1::EditExperimentRequest& request) {
  const v1::ExperimentEdits& edits = request.edits();
  const v1::Retention& retention = edits.retention();
  if (edits.labels().all_size() > limits::kLabels)
    return Invalid("labels: the limit is ", limits::kLabels);
  for (const std::string& label : edits.labels().all()) {
    RETURN_IF_ERROR(IsText(label) ? CheckDescription(label) : Invalid("a label must be text"));
  }
  RETURN_IF_ERROR(CheckDescription(edits.name()));
  if (edits.has_name() && edits.name().empty()) return Invalid("name: must not be empty");
  if (edits.description().size() > limits::kNoteBytes) return Invalid("description: is too long");
  if (std::min({retention.experiment_best(), retention.trial_best(), retention.trial_latest()}) < 0)
    return Invalid("retention: must not be negative");
  const ExperimentId id{request.id()};
  const bool moves = edits.has_project() || !request.workspace().empty();
  const auto lock = moves ? engine_.LockFinishedWork() : std::unique_lock<std::mutex>();
  bool changes_workspace = false;
  if (moves) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, store::ReadExperiment(database_, id));
    const v1::Experiment& before = found.experiment();
    const std::string& workspace =
        request.workspace().empty() ? before.workspace() : request.workspace();
    changes_workspace = workspace != before.workspace();
    RETURN_IF_ERROR(pipeline_.CheckDestination(
        caller, workspace, edits.has_project() ? edits.project() : before.project()));
  }
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    if (changes_workspace)
      RETURN_IF_ERROR(store::MoveExperiment(transaction, id, request.workspace()));
    return store::EditExperiment(transaction, id, edits);
  }));
  if (edits.has_retention()) storage_collector_.Wake();
  return v1::Done();
}

absl::StatusOr<v1::Done> ExperimentService::DeleteExperiment(
    const Caller& caller, const v1::DeleteExperimentRequest& request) {
  RETURN_IF_ERROR(deleter_.DeleteExperiment(ExperimentId{request.id()}, caller.audit));
  return v1::Done();
}

void ExperimentService::ContinueExperiment(const Caller& caller,
                                           const v1::ContinueExperimentRequest& request,
                                           engine::SubmissionQueue::Reply reply) {
  std::exchange(reply, nullptr)(Reopen(caller, request));
}

absl::StatusOr<v1::SubmitResponse> ExperimentService::Reopen(
    const Caller& caller, const v1::ContinueExperimentRequest& request) {
  const ExperimentId id{request.id()};
  const auto lock = engine_.LockFinishedWork();
  ASSIGN_OR_RETURN(v1::GetExperimentResponse found, store::ReadExperiment(database_, id));
  const v1::Experiment& experiment = found.experiment();
  if (!IsFinished(experiment.phase()) || found.spec().trial().unmanaged())
    return absl::FailedPreconditionError(
        "only a finished experiment that ran on the cluster can be continued");
  if (admission::IsOnlyHistory(found.spec()))
    return absl::FailedPreconditionError(
        "only its history was imported; submit a new experiment, with searcher.source_trial_id");
  if (!directory_.RightsOf(experiment.owner()))
    return absl::FailedPreconditionError("its owner is disabled");
  RETURN_IF_ERROR(quota_.Reserve(experiment.owner(), 0));
  v1::JobSpec& trial = *found.mutable_spec()->mutable_trial();
  trial.set_pool(experiment.pool());
  trial.set_queue(experiment.queue());
  trial.set_priority(experiment.priority());
  trial.set_weight(experiment.weight());

  Diagnostics diagnostics;
  std::vector<Node> changes =
      ParseYaml(request.changes(), admission::kChangesFileName, diagnostics);
  RETURN_IF_ERROR(diagnostics.status());
  if (changes.size() > 1) return Invalid(admission::kChangesFileName, ": must be one document");
  std::vector<std::string> warnings;
  core::Reopening reopening = {experiment, found.spec(), {}, {}, "continued by " + caller.name};
  if (!changes.empty() && (changes[0].kind != Node::Kind::kMap || !changes[0].children.empty())) {
    ASSIGN_OR_RETURN(reopening.spec, admission::AdmitChanges(pipeline_, caller, found,
                                                             std::move(changes[0]), warnings));
  }
  RETURN_IF_ERROR(
      authorizer_.CheckPoolBinding(experiment.workspace(), reopening.spec.trial().pool()));

  if (experiment.has_max_slots()) reopening.spec.set_max_slots(experiment.max_slots());
  RETURN_IF_ERROR(pipeline_.AdmitAgain(caller, experiment.owner(), *reopening.spec.mutable_trial(),
                                       &reopening.spec));

  if (request.more_trials() != 0) RETURN_IF_ERROR(AddTrials(request.more_trials(), reopening));
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, store::ListTrials(database_, id, kEverything));
  for (v1::Job& job : jobs) {
    const bool reruns = request.more_trials() == 0 && !job.trial().replaced() &&
                        (experiment.trials_planned() == 1 || job.phase() != v1::PHASE_COMPLETED);
    if (reruns) RETURN_IF_ERROR(RefreshLatestCheckpoint(database_, reopening.spec, job));
    (reruns ? reopening.again : reopening.kept).push_back(std::move(job));
  }
  if (reopening.again.empty() && request.more_trials() == 0 &&
      experiment.phase() == v1::PHASE_COMPLETED)
    return absl::FailedPreconditionError("all of its trials have completed; --trials adds more");
  caller.audit->entry.set_detail(Reference(id).ToString());
  ASSIGN_OR_RETURN(v1::SubmitResponse response,
                   engine_.Change<v1::SubmitResponse>(
                       caller.audit, [reopening = std::move(reopening)](core::Core& core) mutable {
                         return core.Reopen(std::move(reopening));
                       }));
  response.mutable_warnings()->Add(warnings.begin(), warnings.end());
  RETURN_IF_ERROR(store::MarkUnreviewed(database_, id, /*with_imported=*/false));
  return response;
}

}  // namespace drover::service
