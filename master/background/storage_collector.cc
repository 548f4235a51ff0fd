#include "master/background/storage_collector.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/model/checkpoint_location.h"
#include "common/model/reference.h"
#include "master/searcher/retention.h"
#include "master/store/checkpoints.h"
#include "master/store/garbage.h"

namespace drover::background {
namespace {

// Whether a commit may have created work: new trash, a finished trial whose checkpoints need
// review, or a connected agent, which may reach files that no other could.
bool MayCreateWork(const core::Records& changes) {
  const auto finished_trial = [](const auto& entry) {
    return entry.second.has_trial() && IsFinished(entry.second.phase());
  };
  const auto connected = [](const auto& entry) {
    return entry.second.state() == v1::AGENT_STATE_CONNECTED;
  };
  return !changes.trash.empty() || std::ranges::any_of(changes.jobs, finished_trial) ||
         std::ranges::any_of(changes.agents, connected);
}

}  // namespace

StorageCollector::StorageCollector(store::Database& database, engine::Engine& engine,
                                   const backends::CommandDispatcher& dispatcher)
    : database_(database), dispatcher_(dispatcher), thread_([this] { Run(); }) {
  engine.Subscribe([this](const core::Effects& effects) {
    if (MayCreateWork(effects.changes)) Wake();
  });
}

StorageCollector::~StorageCollector() { wakes_.Close(); }

void StorageCollector::Run() {
  absl::Duration timeout = absl::ZeroDuration();
  while (wakes_.Take(timeout)) {
    const absl::Status status = ApplyRetention();
    timeout = absl::InfiniteDuration();
    for (const absl::Status& step : {status, DeleteCheckpoints(), EmptyTrash()}) {
      if (!step.ok()) timeout = absl::Seconds(30);
      if (!step.ok() && !absl::IsAborted(step))
        spdlog::warn("the clean-up of storage will try again: {}", MessageOf(step));
    }
  }
}

absl::Status StorageCollector::ApplyRetention() {
  ASSIGN_OR_RETURN(const auto unreviewed, store::UnreviewedCheckpoints(database_));
  for (const auto& [id, unreviewed_ids] : unreviewed) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse experiment,
                     store::ReadExperiment(database_, id));
    store::PageRange all = {.limit = std::numeric_limits<int>::max()};
    ASSIGN_OR_RETURN(std::vector<v1::Checkpoint> stored,
                     store::ListCheckpoints(database_, id, false, all));
    if (experiment.spec().trial().unmanaged()) stored.clear();
    RETURN_IF_ERROR(
        store::FinishReview(database_, unreviewed_ids,
                            searcher::UnwantedCheckpoints(experiment.spec(), std::move(stored))));
  }
  return absl::OkStatus();
}

absl::Status StorageCollector::Remove(const std::string& agent, const v1::StorageRequest& request) {
  const auto ignore = [](absl::string_view) { return absl::OkStatus(); };
  if (!request.has_files()) {
    if (!IsInStorage(request.checkpoint())) return absl::OkStatus();
    const absl::Status removed = dispatcher_.CallStorageNear(agent, request, ignore);
    // The archive that was to be pruned has been deleted as a whole.
    return request.prune() && absl::IsNotFound(removed) ? absl::OkStatus() : removed;
  }
  const absl::StatusOr<SessionId> session = dispatcher_.SessionOf(agent);
  return session.ok() ? dispatcher_.CallStorage(*session, request, ignore) : absl::AbortedError("");
}

absl::Status StorageCollector::DeleteCheckpoints() {
  absl::Status first_failure;
  for (store::PageRange range = {.limit = 1000}; !wakes_.closed();) {
    ASSIGN_OR_RETURN(const auto to_delete, store::CheckpointsToDelete(database_, range));
    if (to_delete.empty()) break;
    for (const auto& [checkpoint, has_writer] : to_delete) {
      v1::StorageRequest request;
      *request.mutable_checkpoint() = checkpoint.location();
      request.set_remove(true);
      if (has_writer) request.set_unless_changed_since(checkpoint.stamp());
      // In a bucket there is no way to tell whether a running task has just rewritten the
      // checkpoint. A name that is a UUID is safe, since it is never written twice.
      const bool must_wait =
          has_writer && checkpoint.location().has_bucket() && !IsUuid(checkpoint.location().name());
      const absl::Status removed =
          must_wait ? absl::AbortedError("") : Remove(checkpoint.agent(), request);
      if (absl::IsAborted(first_failure) && !removed.ok()) first_failure = removed;
      first_failure.Update(removed.ok() ? store::MarkDeleted(database_, checkpoint) : removed);
    }
  }
  return first_failure;
}

absl::Status StorageCollector::EmptyTrash() {
  absl::Status first_failure;
  for (store::PageRange range = {.limit = 100}; !wakes_.closed();) {
    ASSIGN_OR_RETURN(const std::vector<store::TrashRow> rows, store::ReadTrash(database_, range));
    if (rows.empty()) break;
    std::vector<int64_t> done;
    for (const auto& [id, trash, in_use] : rows) {
      const absl::Status removed =
          in_use ? absl::AbortedError("") : Remove(trash.agent, trash.request);
      if (removed.ok()) done.push_back(id);
      if (absl::IsAborted(first_failure) && !removed.ok()) first_failure = removed;
      first_failure.Update(removed);
    }
    RETURN_IF_ERROR(store::DeleteTrashRows(database_, done));
  }
  return first_failure;
}

}  // namespace drover::background
