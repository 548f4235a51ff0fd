#include "master/store/edits.h"

#include "common/model/reference.h"
#include "master/store/checkpoints.h"

namespace drover::store {

absl::Status EditExperiment(Database& database, ExperimentId id, const v1::ExperimentEdits& edits) {
  const int64_t number = Raw(id);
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
    ASSIGN_OR_RETURN(changed, database.Query(R"(
        UPDATE experiment_specs SET edits = $3, labels = coalesce(nullif($4, '')::jsonb, labels),
          archived = $5, name = CASE WHEN $6 THEN $7 ELSE name END
        WHERE id = $1 AND edits = $2 RETURNING id)",
                                             {number, BytesParam(rows[0].Text(0)),
                                              BytesParam(all.SerializeAsString()),
                                              edits.has_labels() ? labels : "", all.archived(),
                                              all.has_name(), all.name()}));
  }
  return edits.has_retention() ? ReviewAgain(database, id) : absl::OkStatus();
}

}  // namespace drover::store
