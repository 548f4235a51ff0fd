#include "master/store/checkpoints.h"

#include <absl/strings/substitute.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::store {
namespace {

constexpr char kSelectCheckpoints[] =
    "SELECT position, record, state, complete FROM checkpoints WHERE ";

// Returns SQL for the identifier of the checkpoint whose identifier or alias is `param`. Tasks
// choose the names that become aliases, so an alias refers to the first checkpoint that had it.
std::string ResolveIdSql(const char* param) {
  return absl::Substitute(R"(coalesce((SELECT id FROM checkpoints WHERE id = $0),
      (SELECT id FROM checkpoints WHERE alias <> '' AND alias = $0 ORDER BY position LIMIT 1)))",
                          param);
}

absl::StatusOr<std::vector<v1::Checkpoint>> SelectCheckpoints(Database& database,
                                                              const std::string& condition,
                                                              Params params, PageRange& range) {
  params.insert(params.begin(), {range.after, range.limit});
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
    if (row.Text(2) == "stored" && !row.Boolean(3))
      checkpoint.set_state(v1::CHECKPOINT_STATE_INCOMPLETE);
    range.after = row.Integer(0);
  }
  return checkpoints;
}

}  // namespace

absl::StatusOr<std::vector<v1::Checkpoint>> ListCheckpoints(Database& database, Reference owner,
                                                            bool all, PageRange& range) {
  ASSIGN_OR_RETURN(
      std::vector<v1::Checkpoint> checkpoints,
      SelectCheckpoints(
          database,
          absl::StrCat(owner.is_job() ? "job_id = $3" : "experiment_id > 0 AND experiment_id = $3",
                       all ? "" : " AND state = 'stored' AND complete"),
          {owner.id}, range));
  RETURN_IF_ERROR(AddMetricValues(database, checkpoints));
  return checkpoints;
}

absl::StatusOr<v1::Checkpoint> ReadCheckpoint(Database& database, const std::string& id) {
  PageRange range = {.limit = 1};
  ASSIGN_OR_RETURN(std::vector<v1::Checkpoint> found,
                   SelectCheckpoints(database, "id = " + ResolveIdSql("$3"), {id}, range));
  if (found.empty()) return absl::NotFoundError("there is no checkpoint " + Quote(id));
  return std::move(found.front());
}

absl::StatusOr<v1::Checkpoint> ReadLatestCheckpoint(Database& database, JobId job) {
  PageRange range = {.limit = 1};
  ASSIGN_OR_RETURN(std::vector<v1::Checkpoint> found, SelectCheckpoints(database, R"(id = (
      SELECT id FROM checkpoints WHERE job_id = $3 AND state = 'stored' AND complete
      ORDER BY sequence DESC, attempt_id DESC, report_offset DESC LIMIT 1))",
                                                                        {Raw(job)}, range));
  if (found.empty())
    return absl::NotFoundError(Reference(job).ToString() + " has no stored checkpoint");
  return std::move(found.front());
}

absl::Status SetPinned(Database& database, const std::string& id, bool pinned) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(
          "UPDATE checkpoints SET pinned = $2 WHERE id = $1 AND state = 'stored' RETURNING id",
          {id, pinned}));
  return rows.empty() ? absl::NotFoundError("there is no stored checkpoint " + Quote(id))
                      : absl::OkStatus();
}

absl::StatusOr<std::map<ExperimentId, std::vector<std::string>>> UnreviewedCheckpoints(
    Database& database) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT experiment_id, id FROM checkpoints
      WHERE experiment_id > 0 AND NOT reviewed
        AND NOT (SELECT live FROM jobs WHERE id = job_id)
      UNION SELECT experiment_id, id FROM checkpoints
      WHERE spared AND NOT pinned AND holder_of(id, true) IS NULL
        AND NOT (SELECT live FROM jobs WHERE id = job_id))"));
  std::map<ExperimentId, std::vector<std::string>> ids;
  for (const Row& row : rows) ids[ExperimentId{row.Integer(0)}].push_back(row.Text(1));
  return ids;
}

absl::Status MarkUnreviewed(Database& database, ExperimentId id, bool with_imported) {
  return database
      .Query(R"(UPDATE checkpoints SET reviewed = false, imported = false
                WHERE experiment_id > 0 AND experiment_id = $1 AND ($2 OR NOT imported))",
             {Raw(id), with_imported})
      .status();
}

absl::Status FinishReview(Database& database, const std::vector<std::string>& reviewed,
                          const std::vector<std::string>& unwanted) {
  return database
      .Query(R"(
      UPDATE checkpoints SET reviewed = true, spared = goes AND held,
        state = CASE WHEN goes AND NOT held THEN 'deleting' ELSE state END
      FROM (SELECT id judged, sequence seen, id = ANY($1) AND state = 'stored' AND NOT imported goes,
              pinned OR holder_of(id, true) IS NOT NULL held
            FROM checkpoints WHERE id = ANY($2) OR (id = ANY($1) AND reviewed)) verdicts
      WHERE id = judged AND sequence = seen)",
             {TextsParam(unwanted), TextsParam(reviewed)})
      .status();
}

absl::StatusOr<std::vector<CheckpointToDelete>> CheckpointsToDelete(Database& database,
                                                                    PageRange& range) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT position, record, EXISTS (SELECT FROM attempts WHERE id = attempt_id AND live)
      FROM checkpoints WHERE state = 'deleting' AND position > $1 ORDER BY position LIMIT $2)",
                                                   {range.after, range.limit}));
  std::vector<CheckpointToDelete> to_delete(rows.size());
  for (size_t index = 0; const Row& row : rows) {
    to_delete[index].has_writer = row.Boolean(2);
    RETURN_IF_ERROR(row.ParseInto(1, to_delete[index++].checkpoint));
    range.after = row.Integer(0);
  }
  return to_delete;
}

absl::Status MarkForDeletion(Database& database, const std::string& id) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      UPDATE checkpoints SET state = CASE
        WHEN state = 'stored' AND NOT pinned AND holder_of(id, false) IS NULL THEN 'deleting' ELSE state END
      WHERE id = $1 RETURNING state, holder_of(id, false))",
                                                   {id}));
  if (rows.empty() || rows[0].Text(0) != "stored") return absl::OkStatus();
  return absl::FailedPreconditionError(rows[0].Text(1).empty()
                                           ? "the checkpoint is pinned; see drover checkpoint unpin"
                                           : rows[0].Text(1) + " needs the checkpoint");
}

absl::Status MarkDeleted(Database& database, const v1::Checkpoint& checkpoint) {
  return database
      .Query(
          "UPDATE checkpoints SET state = 'deleted' WHERE id = $1 AND sequence = $2 AND state = "
          "'deleting'",
          {checkpoint.location().id(), checkpoint.sequence()})
      .status();
}

}  // namespace drover::store
