#include "master/service/checkpoint_collector.h"

#include <spdlog/spdlog.h>

#include "master/searcher/retention.h"
#include "master/store/checkpoints.h"

namespace drover::service {

absl::Status AskStorageNear(Engine& engine, const Dispatcher& agents, const std::string& writer,
                            const v1::StorageRequest& request, const ByteSink& sink) {
  const auto choose = [writer](core::Core& core) -> absl::StatusOr<SessionId> {
    if (const std::optional<SessionId> session = core.SessionNear(writer)) return *session;
    return absl::FailedPreconditionError(
        "no agent is connected to reach checkpoint storage through");
  };
  ASSIGN_OR_RETURN(const SessionId session, engine.Call<SessionId>(choose));
  return agents.AskStorage(session, request, sink);
}

absl::Status AskAboutCheckpoint(Engine& engine, const Dispatcher& agents,
                                const v1::Checkpoint& checkpoint, bool remove,
                                const ByteSink& sink) {
  if (checkpoint.agent().empty())
    return remove ? absl::OkStatus()
                  : absl::FailedPreconditionError(
                        "its trial is unmanaged, so the cluster does not have its files");
  v1::StorageRequest request;
  *request.mutable_checkpoint() = checkpoint.location();
  request.set_remove(remove);
  return AskStorageNear(engine, agents, checkpoint.agent(), request, sink);
}

CheckpointCollector::CheckpointCollector(store::Database& database, Engine& engine,
                                         const Dispatcher& agents)
    : database_(database), engine_(engine), agents_(agents), thread_([this] { Run(); }) {}

CheckpointCollector::~CheckpointCollector() { wakes_.Close(); }

void CheckpointCollector::Run() {
  absl::Duration patience = absl::ZeroDuration();
  while (wakes_.Take(patience)) {
    absl::Status status = Review();
    status.Update(Delete());
    if (!status.ok()) spdlog::warn("checkpoint clean-up will try again: {}", MessageOf(status));
    patience = status.ok() ? absl::InfiniteDuration() : absl::Seconds(30);
  }
}

absl::Status CheckpointCollector::Review() {
  ASSIGN_OR_RETURN(const auto unreviewed, store::UnreviewedCheckpoints(database_));
  for (const auto& [id, fresh] : unreviewed) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse experiment,
                     store::ReadExperiment(database_, id));
    store::Slice all = {.limit = std::numeric_limits<int>::max()};
    ASSIGN_OR_RETURN(std::vector<v1::Checkpoint> stored,
                     store::ListCheckpoints(database_, id, false, all));
    if (experiment.spec().trial().unmanaged()) stored.clear();
    RETURN_IF_ERROR(store::FinishReview(
        database_, fresh, searcher::UnwantedCheckpoints(experiment.spec(), std::move(stored))));
  }
  return absl::OkStatus();
}

absl::Status CheckpointCollector::Delete() {
  absl::Status first_failure;
  for (store::Slice slice = {.limit = 1000}; !wakes_.closed();) {
    ASSIGN_OR_RETURN(const std::vector<v1::Checkpoint> doomed,
                     store::CheckpointsToDelete(database_, slice));
    if (doomed.empty()) break;
    for (const v1::Checkpoint& checkpoint : doomed) {
      const absl::Status removed = AskAboutCheckpoint(
          engine_, agents_, checkpoint, true, [](absl::string_view) { return absl::OkStatus(); });
      first_failure.Update(removed.ok() ? store::MarkDeleted(database_, checkpoint.location().id())
                                        : removed);
    }
  }
  return first_failure;
}

}  // namespace drover::service
