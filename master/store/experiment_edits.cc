#include "master/store/experiment_edits.h"

#include <nlohmann/json.hpp>

#include "common/model/reference.h"
#include "master/store/checkpoints.h"

namespace drover::store {

absl::Status EditExperiment(Database& database, ExperimentId id, const v1::ExperimentEdits& edits) {
  const int64_t number = Raw(id);
  // The update applies only if the stored edits are still those that were read. Otherwise the loop
  // tries again.
  for (Rows changed; changed.empty();) {
    ASSIGN_OR_RETURN(const Rows rows,
                     database.Query("SELECT edits FROM experiment_specs WHERE id = $1", {number}));
    if (rows.empty()) return absl::NotFoundError("there is no " + Reference(id).ToString());
    v1::ExperimentEdits merged;
    RETURN_IF_ERROR(rows[0].ParseInto(0, merged));
    if (edits.has_labels()) merged.clear_labels();
    if (edits.has_retention()) merged.clear_retention();
    merged.MergeFrom(edits);
    const auto& label_list = edits.labels().all();
    const std::string labels =
        nlohmann::json(std::vector(label_list.begin(), label_list.end())).dump();
    ASSIGN_OR_RETURN(changed, database.Query(R"(
        UPDATE experiment_specs SET edits = $3, labels = coalesce(nullif($4, '')::jsonb, labels),
          archived = $5, name = CASE WHEN $6 THEN $7 ELSE name END
        WHERE id = $1 AND edits = $2 RETURNING id)",
                                             {number, BytesParam(rows[0].Text(0)),
                                              BytesParam(merged.SerializeAsString()),
                                              edits.has_labels() ? labels : "", merged.archived(),
                                              merged.has_name(), merged.name()}));
  }
  return edits.has_retention() ? MarkUnreviewed(database, id, /*with_imported=*/true)
                               : absl::OkStatus();
}

}  // namespace drover::store
