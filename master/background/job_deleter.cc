#include "master/background/job_deleter.h"

#include <set>

#include "common/model/storage_layout.h"
#include "master/core/jobs/files.h"
#include "master/store/deletion.h"

namespace drover::background {
namespace {

constexpr int kJobsPerBatch = 200;

// Adds the job's saved files and output folder to `trash`. With `with_checkpoints`, also adds its
// attempts' checkpoint folders.
void AddTrash(const std::string& cluster_id, const v1::GetJobResponse& found, bool with_checkpoints,
              std::vector<core::Trash>& trash) {
  const v1::Job& job = found.job();
  for (const v1::SavedFiles& saved : job.saved_files())
    trash.push_back(core::TrashOf(cluster_id, found.spec(), job, saved));
  if (found.spec().checkpoint_storage().host_path().empty()) return;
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
