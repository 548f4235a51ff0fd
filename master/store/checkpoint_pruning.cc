#include "master/store/checkpoint_pruning.h"

#include "common/base/status.h"

namespace drover::store {

absl::Status CheckCheckpointNotHeld(Database& database, const std::string& id) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query("SELECT pinned, holder_of(id, false) FROM checkpoints WHERE id = $1", {id}));
  if (!rows.empty() && !rows[0].IsNull(1))
    return absl::FailedPreconditionError(rows[0].Text(1) + " needs the checkpoint");
  if (!rows.empty() && rows[0].Boolean(0))
    return absl::FailedPreconditionError("the checkpoint is pinned; see drover checkpoint unpin");
  return absl::OkStatus();
}

absl::Status RecordPruning(Database& database, v1::Checkpoint checkpoint) {
  checkpoint.clear_state();
  return database
      .Query("UPDATE checkpoints SET record = $3, bytes = $4 WHERE id = $1 AND sequence = $2",
             {checkpoint.location().id(), checkpoint.sequence(),
              BytesParam(checkpoint.SerializeAsString()), checkpoint.bytes()})
      .status();
}

}  // namespace drover::store
