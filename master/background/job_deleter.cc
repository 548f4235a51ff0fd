#include "master/background/job_deleter.h"

#include <set>

#include "common/model/checkpoint_location.h"
#include "common/model/storage_layout.h"
#include "master/core/jobs/files.h"
#include "master/store/checkpoints.h"
#include "master/store/deletion.h"

namespace drover::background {
namespace {

constexpr int kJobsPerBatch = 200;
constexpr char kEventsFolder[] = "tensorboard";

// `path` is relative to the job's storage, which is a folder.
core::Trash FolderTrash(const v1::GetJobResponse& found, const std::string& agent,
                        const fs::path& path) {
  core::Trash trash = {.job = found.job().id(), .agent = agent};
  trash.request.set_remove(true);
  v1::CheckpointLocation& location = *trash.request.mutable_checkpoint() =
      core::StorageLocationOf("", found.spec(), 0, path.filename());
  location.set_folder(path.parent_path());
  return trash;
}

// With `of_experiment`, the links to the other trials' event files go too.
void AddEventsTrash(const std::string& cluster_id, const v1::GetJobResponse& found,
                    bool of_experiment, std::vector<core::Trash>& trash) {
  const v1::Job& job = found.job();
  if (found.spec().checkpoint_storage().has_bucket()) {
    // There they have become files of the job, as all that was never reported.
    for (const v1::SavedFiles& saved : job.saved_files()) {
      if (!saved.kept_at().empty()) continue;
      core::Trash& added = trash.emplace_back(core::TrashOf(cluster_id, found.spec(), job, saved));
      added.request.clear_remove();
      added.request.set_prune(true);
      added.request.add_globs(absl::StrCat("output/unreported-*/", kEventsFolder));
    }
    return;
  }
  if (found.spec().checkpoint_storage().host_path().empty() || found.attempts().empty()) return;
  for (const v1::Attempt& attempt : found.attempts()) {
    trash.push_back(FolderTrash(found, attempt.agent(),
                                fs::path(ClusterFolder(cluster_id)) /
                                    CheckpointsName(job.id(), attempt.id()) / kEventsFolder));
  }
  if (!job.has_trial()) return;
  const int64_t experiment = job.trial().experiment_id();
  trash.push_back(FolderTrash(found, found.attempts(0).agent(),
                              of_experiment ? EventLinksFolder(cluster_id, experiment)
                                            : EventLinksFolder(cluster_id, experiment, job.id())));
}

// Adds the job's saved files and output folder to `trash`. With `with_checkpoints`, also adds its
// attempts' checkpoint folders.
void AddTrash(const std::string& cluster_id, const v1::GetJobResponse& found, bool with_checkpoints,
              std::vector<core::Trash>& trash) {
  const v1::Job& job = found.job();
  for (const v1::SavedFiles& saved : job.saved_files())
    trash.push_back(core::TrashOf(cluster_id, found.spec(), job, saved));
  if (found.spec().checkpoint_storage().host_path().empty()) return;
  if (with_checkpoints && job.has_trial() && found.spec().publish_checkpoints() &&
      !found.attempts().empty())
    trash.push_back(FolderTrash(found, found.attempts(0).agent(),
                                EventLinksFolder(cluster_id, job.trial().experiment_id())));
  // The output folder is deleted through every agent that the job ran on, in case the storage is
  // not really shared.
  std::set<std::string> agents;
  for (const v1::Attempt& attempt : found.attempts()) {
    const auto add = [&](const std::string& name) {
      core::Trash& added =
          trash.emplace_back(core::Trash{.job = job.id(), .agent = attempt.agent()});
      added.request.set_remove(true);
      *added.request.mutable_checkpoint() =
          core::StorageLocationOf(cluster_id, found.spec(), 0, name);
    };
    if (agents.insert(attempt.agent()).second) add(OutputName(job.id()));
    if (with_checkpoints) add(CheckpointsName(job.id(), attempt.id()));
    if (attempt.given_up()) add(SavedFilesName(job.id(), attempt.id()));
  }
}

}  // namespace

absl::Status JobDeleter::DeleteJob(JobId id, const store::AuditHandle& audit) {
  auto lock = engine_.LockFinishedWork();
  const std::string name = Reference(id).ToString();
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store::ReadJobs(database_, {Raw(id)}));
  if (jobs.empty()) return absl::NotFoundError("there is no " + name);
  if (jobs[0].has_trial())
    return absl::FailedPreconditionError(
        name + " is a trial; delete " +
        Reference(ExperimentId{jobs[0].trial().experiment_id()}).ToString());
  if (!IsFinished(jobs[0].phase()) || jobs[0].lingering())
    return absl::FailedPreconditionError(name + " has not finished; kill it first");
  RETURN_IF_ERROR(store::CheckNotHeld(database_, {Raw(id)}));
  RETURN_IF_ERROR(DeleteFinished({Raw(id)}, audit));
  lock.unlock();
  CleanUp();
  return absl::OkStatus();
}

absl::Status JobDeleter::DeleteExperiment(ExperimentId id, const store::AuditHandle& audit) {
  auto lock = engine_.LockFinishedWork();
  ASSIGN_OR_RETURN(const store::PhaseAndReason stored, store::ReadPhase(database_, id));
  if (!IsFinished(stored.phase))
    return absl::FailedPreconditionError("it has not finished; kill it first");
  std::vector<std::vector<int64_t>> pages;
  for (store::PageRange range = {.limit = kJobsPerBatch};; range.after = pages.back().back()) {
    ASSIGN_OR_RETURN(const std::vector<v1::Job> trials, store::ListTrials(database_, id, range));
    if (trials.empty()) break;
    pages.emplace_back();
    for (const v1::Job& trial : trials) pages.back().push_back(trial.id());
    RETURN_IF_ERROR(store::CheckNotHeld(database_, pages.back()));
  }
  for (const std::vector<int64_t>& page : pages) RETURN_IF_ERROR(DeleteFinished(page, audit));
  RETURN_IF_ERROR(store::CommitAudited(database_, audit, [&](store::Database& transaction) {
    return store::DeleteExperiment(transaction, id);
  }));
  lock.unlock();
  CleanUp();
  return absl::OkStatus();
}

absl::Status JobDeleter::DeleteEvents(Reference work, const store::AuditHandle& audit) {
  const auto lock = engine_.LockFinishedWork();
  ASSIGN_OR_RETURN(const store::PhaseAndReason stored, store::ReadPhase(database_, work));
  if (!IsFinished(stored.phase))
    return absl::FailedPreconditionError(work.ToString() + " has not finished; kill it first");
  store::PageRange all = {.limit = std::numeric_limits<int>::max()};
  ASSIGN_OR_RETURN(const auto checkpoints, store::ListCheckpoints(database_, work, false, all));
  for (const v1::Checkpoint& checkpoint : checkpoints) {
    if (checkpoint.location().name() == kEventsFolder)
      return absl::FailedPreconditionError("that folder is its checkpoint " +
                                           checkpoint.location().id() + "; delete it as one");
  }
  std::vector<core::Trash> trash;
  for (store::PageRange range = {.limit = kJobsPerBatch};;) {
    ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                     work.is_job() ? store::ReadJobs(database_, {work.id})
                                   : store::ListTrials(database_, ExperimentId{work.id}, range));
    if (jobs.empty()) break;
    range.after = jobs.back().id();
    ASSIGN_OR_RETURN(const v1::ListHistoryResponse found,
                     store::AddDetails(database_, std::move(jobs), /*with_containers=*/true));
    for (const v1::GetJobResponse& details : found.jobs())
      AddEventsTrash(cluster_id_, details, !work.is_job(), trash);
    if (work.is_job()) break;
  }
  RETURN_IF_ERROR(store::CommitAudited(database_, audit, [&](store::Database& transaction) {
    return store::PutTrash(transaction, trash);
  }));
  storage_collector_.Wake();
  return absl::OkStatus();
}

absl::Status JobDeleter::ExpireJobs(absl::Time now) {
  const Json policy = config_->At("/retention_policy");
  for (const bool files : {false, true}) {
    const int days = policy[files ? "file_retention_days" : "job_retention_days"];
    for (int64_t after = 0; days >= 0;) {
      const auto lock = engine_.LockFinishedWork();
      ASSIGN_OR_RETURN(const std::vector<int64_t> ids,
                       store::ExpiredJobs(database_, now - absl::Hours(24) * days, files, after));
      if (ids.empty()) break;
      after = ids.back();
      RETURN_IF_ERROR(files ? ExpireFiles(ids) : DeleteExpired(ids));
      storage_collector_.Wake();
      garbage_.Wake();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ListHistoryResponse> JobDeleter::ReadWithDetails(
    const std::vector<int64_t>& ids) {
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, store::ReadJobs(database_, ids));
  return store::AddDetails(database_, std::move(jobs), /*with_containers=*/true);
}

// Engine::LockFinishedWork must be held.
absl::Status JobDeleter::DeleteFinished(const std::vector<int64_t>& ids,
                                        const store::AuditHandle& audit) {
  ASSIGN_OR_RETURN(const v1::ListHistoryResponse found, ReadWithDetails(ids));
  std::vector<core::Trash> trash;
  for (const v1::GetJobResponse& details : found.jobs()) {
    AddTrash(cluster_id_, details, /*with_checkpoints=*/true, trash);
    if (!details.spec().has_origin()) continue;
    RETURN_IF_ERROR(engine_
                        .Change<bool>(audit,
                                      [details](core::Core& core) {
                                        core.FreeName(details.spec(), JobId{details.job().id()});
                                        return true;
                                      })
                        .status());
  }
  return store::CommitAudited(database_, audit, [&](store::Database& transaction) {
    return store::DeleteJobs(transaction, logs_, ids, trash);
  });
}

absl::Status JobDeleter::ExpireFiles(const std::vector<int64_t>& ids) {
  ASSIGN_OR_RETURN(v1::ListHistoryResponse found, ReadWithDetails(ids));
  for (v1::GetJobResponse& details : *found.mutable_jobs()) {
    std::vector<core::Trash> trash;
    AddTrash(cluster_id_, details, /*with_checkpoints=*/false, trash);
    details.mutable_job()->clear_saved_files();
    details.mutable_job()->clear_output_bytes();
    RETURN_IF_ERROR(store::DropFiles(database_, details.job(), trash));
  }
  return absl::OkStatus();
}

absl::Status JobDeleter::DeleteExpired(std::vector<int64_t> ids) {
  std::erase_if(ids, [&](int64_t id) { return !store::CheckNotHeld(database_, {id}).ok(); });
  return DeleteFinished(ids, /*audit=*/nullptr);
}

void JobDeleter::CleanUp() {
  storage_collector_.Wake();
  garbage_.Wake();
  quota_.Recount(/*factor=*/5).IgnoreError();
}

}  // namespace drover::background
