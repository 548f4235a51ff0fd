#include "master/store/checkpoints.h"

#include <absl/strings/substitute.h>

#include "common/status.h"
#include "common/text.h"

namespace drover::store {
namespace {

// A checkpoint's metric is the validation at its step, from the same attempt if there is one.
constexpr char kSelectCheckpoints[] = R"(
  SELECT position, record, state,
    (SELECT value FROM metrics
     WHERE job_id = checkpoints.job_id AND kind = 'validation' AND step = checkpoints.step
       AND name = (SELECT metric FROM experiment_specs WHERE id = checkpoints.experiment_id)
     ORDER BY attempt_id = checkpoints.attempt_id DESC, attempt_id DESC, report_offset DESC LIMIT 1)
  FROM checkpoints WHERE )";

// A task chooses its checkpoints' names, so an alias is the first one's that had it.
std::string IdFor(const char* param) {
  return absl::Substitute(R"(coalesce((SELECT id FROM checkpoints WHERE id = $0),
      (SELECT id FROM checkpoints WHERE alias <> '' AND alias = $0 ORDER BY position LIMIT 1)))",
                          param);
}

absl::StatusOr<std::vector<v1::Checkpoint>> SelectCheckpoints(Database& database,
                                                              const std::string& condition,
                                                              Params params, Slice& slice) {
  params.insert(params.begin(), {absl::StrCat(slice.after), absl::StrCat(slice.limit)});
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(absl::StrCat(kSelectCheckpoints, condition,
                                               " AND position > $1 ORDER BY position LIMIT $2"),
                                  params));
  std::vector<v1::Checkpoint> checkpoints;
  for (const Row& row : rows) {
    v1::Checkpoint& checkpoint = checkpoints.emplace_back();
    RETURN_IF_ERROR(row.ParseInto(1, checkpoint));
    checkpoint.set_state(row.Text(2) == "stored"     ? v1::CHECKPOINT_STATE_STORED
                         : row.Text(2) == "deleting" ? v1::CHECKPOINT_STATE_DELETING
                                                     : v1::CHECKPOINT_STATE_DELETED);
    if (!row.Text(3).empty()) checkpoint.set_value(row.Real(3));
    slice.after = row.Integer(0);
  }
  return checkpoints;
}

absl::StatusOr<v1::CheckpointLocation> Pin(Database& database, const std::string& which,
                                           const std::string& param, const std::string& absent) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(absl::StrCat("UPDATE checkpoints SET pinned = true WHERE id = ",
                                               which, " AND state = 'stored' RETURNING record"),
                                  {param}));
  if (rows.empty()) return absl::NotFoundError(absent);
  v1::Checkpoint checkpoint;
  RETURN_IF_ERROR(rows[0].ParseInto(0, checkpoint));
  return checkpoint.location();
}

}  // namespace

absl::StatusOr<std::vector<v1::Checkpoint>> ListCheckpoints(Database& database, Reference owner,
                                                            bool include_deleted, Slice& slice) {
  return SelectCheckpoints(
      database,
      absl::StrCat(owner.is_job() ? "job_id = $3" : "experiment_id > 0 AND experiment_id = $3",
                   include_deleted ? "" : " AND state = 'stored'"),
      {absl::StrCat(owner.id)}, slice);
}

absl::StatusOr<v1::Checkpoint> ReadCheckpoint(Database& database, const std::string& id) {
  Slice slice = {.limit = 1};
  ASSIGN_OR_RETURN(std::vector<v1::Checkpoint> found,
                   SelectCheckpoints(database, "id = " + IdFor("$3"), {id}, slice));
  if (found.empty()) return absl::NotFoundError("there is no checkpoint " + Quote(id));
  return std::move(found.front());
}

absl::StatusOr<v1::CheckpointLocation> PinCheckpoint(Database& database, const std::string& id) {
  return Pin(database, IdFor("$1"), id, "there is no stored checkpoint " + Quote(id));
}

absl::StatusOr<v1::CheckpointLocation> PinLatestCheckpoint(Database& database, JobId job) {
  return Pin(database, R"((SELECT id FROM checkpoints WHERE job_id = $1 AND state = 'stored'
                           ORDER BY attempt_id DESC, report_offset DESC LIMIT 1))",
             absl::StrCat(Raw(job)), Reference(job).ToString() + " has no stored checkpoint");
}

absl::StatusOr<std::map<ExperimentId, std::vector<std::string>>> UnreviewedCheckpoints(
    Database& database) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT experiment_id, id FROM checkpoints
      WHERE experiment_id > 0 AND NOT reviewed
        AND NOT (SELECT live FROM jobs WHERE id = job_id))"));
  std::map<ExperimentId, std::vector<std::string>> ids;
  for (const Row& row : rows) ids[ExperimentId{row.Integer(0)}].push_back(row.Text(1));
  return ids;
}

absl::Status ReviewAgain(Database& database, ExperimentId id) {
  return database
      .Query(
          "UPDATE checkpoints SET reviewed = false WHERE experiment_id > 0 AND experiment_id = $1",
          {absl::StrCat(Raw(id))})
      .status();
}

absl::Status FinishReview(Database& database, const std::vector<std::string>& reviewed,
                          const std::vector<std::string>& unwanted) {
  RETURN_IF_ERROR(database
                      .Query("UPDATE checkpoints SET state = 'deleting' "
                             "WHERE id = ANY($1) AND state = 'stored' AND NOT pinned "
                             "AND (reviewed OR id = ANY($2))",
                             {TextsParam(unwanted), TextsParam(reviewed)})
                      .status());
  return database
      .Query("UPDATE checkpoints SET reviewed = true WHERE id = ANY($1)", {TextsParam(reviewed)})
      .status();
}

absl::StatusOr<std::vector<v1::Checkpoint>> CheckpointsToDelete(Database& database, Slice& slice) {
  return SelectCheckpoints(database, "state = 'deleting'", {}, slice);
}

absl::Status DoomCheckpoint(Database& database, const std::string& id) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      UPDATE checkpoints SET state = CASE state WHEN 'stored' THEN 'deleting' ELSE state END
      WHERE id = $1 AND NOT pinned RETURNING id)",
                                                   {id}));
  return rows.empty()
             ? absl::FailedPreconditionError("a model or another experiment needs the checkpoint")
             : absl::OkStatus();
}

absl::Status MarkDeleted(Database& database, const std::string& id) {
  return database.Query("UPDATE checkpoints SET state = 'deleted' WHERE id = $1", {id}).status();
}

}  // namespace drover::store
