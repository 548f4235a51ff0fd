#include "master/store/activity.h"

#include "common/base/time.h"

namespace drover::store {

absl::Status WriteActivity(Database& database, absl::Time now, const Activities& activities) {
  Columns<6> columns;
  for (const auto& [subject, activity] : activities)
    columns.AddRow(subject, activity.slots(), activity.slots_used(), activity.has_utilization(),
                   activity.utilization(), activity.memory_bytes());
  Params params = {absl::ToUnixSeconds(now)};
  columns.MoveInto(params);
  return database
      .Query(R"(
      WITH dropped AS (DELETE FROM activity WHERE ctid = ANY (ARRAY (
        SELECT ctid FROM activity WHERE unix_seconds < $1::bigint - 90 * 86400 ORDER BY unix_seconds LIMIT 20000)))
      INSERT INTO activity
      SELECT subject, $1, slots, used, CASE WHEN gpus THEN busy END, CASE WHEN gpus THEN memory END
      FROM unnest($2::text[], $3::float8[], $4::float8[], $5::boolean[], $6::float8[], $7::float8[])
        given (subject, slots, used, gpus, busy, memory)
      ON CONFLICT DO NOTHING)",
             params)
      .status();
}

absl::StatusOr<v1::SampleActivityResponse> ReadActivity(Database& database,
                                                        const std::string& subject,
                                                        absl::Time since) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      WITH kept AS (SELECT * FROM activity WHERE subject = $1 AND unix_seconds >= $2)
      SELECT max(unix_seconds), avg(slots), avg(slots_used), avg(utilization), avg(memory_bytes)
      FROM kept, (SELECT (max(unix_seconds) - min(unix_seconds)) / 300 + 1 width FROM kept) span
      GROUP BY unix_seconds / width ORDER BY 1)",
                                                   {subject, absl::ToUnixSeconds(since)}));
  v1::SampleActivityResponse response;
  for (const Row& row : rows) {
    v1::Activity& sample = *response.add_samples();
    *sample.mutable_time() = ToProto(absl::FromUnixSeconds(row.Integer(0)));
    sample.set_slots(row.Real(1));
    sample.set_slots_used(row.Real(2));
    if (row.IsNull(3)) continue;
    sample.set_utilization(row.Real(3));
    sample.set_memory_bytes(row.Real(4));
  }
  return response;
}

}  // namespace drover::store
