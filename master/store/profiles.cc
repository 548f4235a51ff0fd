#include "master/store/profiles.h"

#include "common/base/time.h"

namespace drover::store {

absl::Status WriteProfileSample(Database& database, JobId job, const v1::ProfileSample& sample) {
  return database
      .Query(
          R"(
      INSERT INTO profiles (job_id, kind, unix_micros, json)
      SELECT id, $2::text, $3::bigint, $4::text FROM jobs WHERE id = $1)",
          {Raw(job), sample.group(), absl::ToUnixMicros(FromProto(sample.time())), sample.json()})
      .status();
}

absl::StatusOr<std::vector<v1::ProfileSample>> ListProfile(Database& database, JobId job,
                                                           const std::string& group,
                                                           PageRange& range) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT id, unix_micros, json FROM profiles
      WHERE job_id = $1 AND kind = $2 AND id > $3 ORDER BY id LIMIT $4)",
                                                   {Raw(job), group, range.after, range.limit}));
  std::vector<v1::ProfileSample> samples;
  for (const Row& row : rows) {
    v1::ProfileSample& sample = samples.emplace_back();
    sample.set_group(group);
    *sample.mutable_time() = ToProto(absl::FromUnixMicros(row.Integer(1)));
    sample.set_json(row.Text(2));
    range.after = row.Integer(0);
  }
  return samples;
}

}  // namespace drover::store
