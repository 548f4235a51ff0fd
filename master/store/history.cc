#include "master/store/history.h"

#include "common/reference.h"
#include "common/status.h"

namespace drover::store {
namespace {

template <typename Record>
absl::StatusOr<std::vector<Record>> ParseRecords(const absl::StatusOr<Rows>& rows) {
  RETURN_IF_ERROR(rows.status());
  std::vector<Record> records(rows->size());
  for (size_t i = 0; i < records.size(); ++i) RETURN_IF_ERROR((*rows)[i].ParseInto(0, records[i]));
  return records;
}

// A page of a table with only the conditions that are in use, so that each gets its own plan.
class Listing {
 public:
  // `has_label` is a condition with "@" for the label.
  Listing(const char* table, const char* has_label, const v1::Filter& filter, Slice slice)
      : sql_(absl::StrCat("SELECT record FROM ", table, " WHERE id > $1")),
        params_({absl::StrCat(slice.after), absl::StrCat(slice.limit)}) {
    if (!filter.pool().empty()) Where("pool = @", filter.pool());
    if (!filter.owner().empty()) Where("owner = @", filter.owner());
    if (!filter.label().empty()) Where(has_label, filter.label());
    if (filter.phases().empty()) return;
    ArrayParam phases;
    bool all_live = true;
    for (const int phase : filter.phases()) {
      phases.Add(PhaseName(static_cast<v1::Phase>(phase)));
      all_live = all_live && !IsFinished(static_cast<v1::Phase>(phase));
    }
    Where(all_live ? "live AND phase = ANY(@)" : "phase = ANY(@)", std::move(phases).Finish());
  }

  void Where(std::string condition, std::string value) {
    params_.push_back(std::move(value));
    sql_ += " AND " + condition.replace(condition.find('@'), 1, absl::StrCat("$", params_.size()));
  }

  absl::StatusOr<Rows> Run(Database& database) const {
    return database.Query(sql_ + " ORDER BY id LIMIT $2", params_);
  }

 private:
  std::string sql_;
  Params params_;
};

// `sql` gives a record and its spec.
absl::Status ReadWithSpec(Database& database, const char* sql, Reference reference,
                          google::protobuf::MessageLite& record,
                          google::protobuf::MessageLite& spec) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(sql, {absl::StrCat(reference.id)}));
  if (rows.empty()) return absl::NotFoundError("there is no " + reference.ToString());
  RETURN_IF_ERROR(rows[0].ParseInto(0, record));
  return rows[0].ParseInto(1, spec);
}

}  // namespace

absl::StatusOr<v1::GetJobResponse> ReadJob(Database& database, JobId id) {
  v1::GetJobResponse response;
  RETURN_IF_ERROR(ReadWithSpec(
      database,
      "SELECT record, spec FROM jobs JOIN job_specs ON digest = spec_digest WHERE id = $1", id,
      *response.mutable_job(), *response.mutable_spec()));
  ASSIGN_OR_RETURN(std::vector<v1::Attempt> attempts, ReadAttempts(database, id, 0));
  for (v1::Attempt& attempt : attempts) *response.add_attempts() = std::move(attempt);
  return response;
}

absl::StatusOr<v1::GetExperimentResponse> ReadExperiment(Database& database, ExperimentId id) {
  v1::GetExperimentResponse response;
  RETURN_IF_ERROR(ReadWithSpec(
      database,
      "SELECT record, spec FROM experiments JOIN experiment_specs USING (id) WHERE id = $1", id,
      *response.mutable_experiment(), *response.mutable_spec()));
  return response;
}

absl::StatusOr<std::vector<v1::Job>> ReadJobs(Database& database, const std::vector<int64_t>& ids) {
  ArrayParam array;
  for (const int64_t id : ids) array.Add(id);
  return ParseRecords<v1::Job>(database.Query(
      "SELECT record FROM jobs WHERE id = ANY($1) ORDER BY id", {std::move(array).Finish()}));
}

absl::StatusOr<std::vector<v1::Attempt>> ReadAttempts(Database& database, JobId job,
                                                      int64_t first) {
  return ParseRecords<v1::Attempt>(
      database.Query("SELECT record FROM attempts WHERE job_id = $1 AND id >= $2 ORDER BY id",
                     {absl::StrCat(Raw(job)), absl::StrCat(first)}));
}

absl::StatusOr<std::vector<v1::Job>> ListJobs(Database& database, const v1::Filter& filter,
                                              int64_t experiment, Slice slice) {
  Listing listing(
      "jobs", "spec_digest IN (SELECT digest FROM job_specs WHERE labels <> '[]' AND labels ? @)",
      filter, slice);
  if (experiment != 0) {
    listing.Where("experiment_id > 0 AND experiment_id = @", absl::StrCat(experiment));
  }
  return ParseRecords<v1::Job>(listing.Run(database));
}

absl::StatusOr<std::vector<v1::Experiment>> ListExperiments(Database& database,
                                                            const v1::Filter& filter, Slice slice) {
  const Listing listing("experiments", "id IN (SELECT id FROM experiment_specs WHERE labels ? @)",
                        filter, slice);
  return ParseRecords<v1::Experiment>(listing.Run(database));
}

absl::StatusOr<std::optional<v1::SubmitResponse>> ReadReceipt(Database& database,
                                                              const std::string& owner,
                                                              const std::string& key) {
  ASSIGN_OR_RETURN(std::vector<v1::SubmitResponse> found,
                   ParseRecords<v1::SubmitResponse>(database.Query(
                       "SELECT record FROM receipts WHERE owner = $1 AND key = $2", {owner, key})));
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

}  // namespace drover::store
