#include "master/store/edits.h"

#include "common/reference.h"
#include "master/store/checkpoints.h"

namespace drover::store {

absl::Status EditExperiment(Database& database, ExperimentId id, const v1::ExperimentEdits& edits) {
  const std::string number = absl::StrCat(Raw(id));
  for (Rows changed; changed.empty();) {
    ASSIGN_OR_RETURN(const Rows rows,
                     database.Query("SELECT edits FROM experiment_specs WHERE id = $1", {number}));
    if (rows.empty()) return absl::NotFoundError("there is no " + Reference(id).ToString());
    v1::ExperimentEdits all;
    RETURN_IF_ERROR(rows[0].ParseInto(0, all));
    if (edits.has_labels()) all.clear_labels();
    if (edits.has_retention()) all.clear_retention();
    all.MergeFrom(edits);
    const auto& given = edits.labels().all();
    const std::string labels = nlohmann::json(std::vector(given.begin(), given.end())).dump();
    ASSIGN_OR_RETURN(changed,
                     database.Query(R"(
        UPDATE experiment_specs SET edits = $3, labels = coalesce(nullif($4, '')::jsonb, labels),
          archived = $5, name = CASE WHEN $6 THEN $7 ELSE name END
        WHERE id = $1 AND edits = $2 RETURNING id)",
                                    {number, rows[0].Text(0), BytesParam(all.SerializeAsString()),
                                     edits.has_labels() ? labels : "", all.archived() ? "t" : "f",
                                     all.has_name() ? "t" : "f", all.name()}));
  }
  return edits.has_retention() ? ReviewAgain(database, id) : absl::OkStatus();
}

absl::Status DeleteExperiment(Database& database, LogStore& logs, ExperimentId id) {
  const Params number = {absl::StrCat(Raw(id))};
  ASSIGN_OR_RETURN(const Rows pinned,
                   database.Query("SELECT id FROM checkpoints WHERE experiment_id > 0 AND "
                                  "experiment_id = $1 AND pinned LIMIT 1",
                                  number));
  if (!pinned.empty())
    return absl::FailedPreconditionError("a model or another experiment needs its checkpoint " +
                                         pinned[0].Text(0));
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT attempts.id FROM jobs JOIN attempts ON job_id = jobs.id
      WHERE experiment_id > 0 AND experiment_id = $1)",
                                                   number));
  std::vector<int64_t> attempts;
  for (const Row& row : rows) attempts.push_back(row.Integer(0));
  RETURN_IF_ERROR(logs.Drop(attempts));
  return database
      .Query(R"(
      WITH trials AS (DELETE FROM jobs WHERE experiment_id > 0 AND experiment_id = $1 RETURNING id),
      drop_metrics AS (DELETE FROM metrics WHERE job_id IN (SELECT id FROM trials)),
      drop_blocks AS (DELETE FROM metric_blocks WHERE job_id IN (SELECT id FROM trials)),
      drop_notes AS (DELETE FROM notes
        WHERE about IN (SELECT 'job/' || id FROM trials UNION SELECT 'experiment/' || $1)),
      doom AS (UPDATE checkpoints SET state = 'deleting', reviewed = true
        WHERE experiment_id > 0 AND experiment_id = $1 AND state = 'stored' AND NOT pinned),
      drop_spec AS (DELETE FROM experiment_specs WHERE id = $1)
      DELETE FROM experiments WHERE id = $1)",
             number)
      .status();
}

}  // namespace drover::store
