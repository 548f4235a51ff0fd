#include "master/store/changes.h"

namespace drover::store {

absl::StatusOr<v1::WatchResponse> ChangeReader::Next(int limit) {
  const bool finished = source_ == kFinishedJobs;
  const char* sql = source_ == kLiveJobs ? R"(
      SELECT record, id FROM jobs WHERE live AND last_commit > $1 AND last_commit <= $2 AND id > $3
      ORDER BY id LIMIT $4)"
                    : finished           ? R"(
      SELECT record, id, final_commit FROM jobs
      WHERE final_commit IS NOT NULL AND (final_commit, id) > ($1, $3) AND final_commit <= $2
      ORDER BY final_commit, id LIMIT $4)"
                                         : R"(
      SELECT record, id FROM experiments WHERE last_commit > $1 AND last_commit <= $2 AND id > $3
      ORDER BY id LIMIT $4)";
  ASSIGN_OR_RETURN(const Rows rows, database_.Query(sql, {finished ? last_commit_ : after_, until_,
                                                          last_id_, limit}));
  v1::WatchResponse page;
  for (const Row& row : rows) {
    RETURN_IF_ERROR(source_ == kExperiments ? row.ParseInto(0, *page.add_experiments())
                                            : row.ParseInto(0, *page.add_jobs()));
    last_id_ = row.Integer(1);
    if (finished) last_commit_ = row.Integer(2);
  }
  if (std::ssize(rows) < limit) {
    source_ = static_cast<Source>(source_ + 1);
    last_id_ = 0;
  }
  return page;
}

}  // namespace drover::store
