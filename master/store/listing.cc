// Filtered pages of jobs and experiments.

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>

#include <array>

#include "common/base/status.h"
#include "common/base/time.h"
#include "common/model/dependency.h"
#include "common/model/reference.h"
#include "master/store/history.h"

namespace drover::store {
namespace {

// Builds the query for a page of a table. It includes only the conditions that are in use, so that
// each combination gets its own plan.
class ListQuery {
 public:
  // `sort_by` is a column's name, or empty. The filter's label, text and phases are left to the
  // caller.
  ListQuery(const char* source, const v1::Filter& filter, const Scope& scope, PageRange range,
            const std::string& sort_by = "")
      : sql_(absl::StrCat("SELECT ", source, " WHERE ", sort_by.empty() ? range.Bound() : "true")),
        order_(sort_by.empty() ? range.Order()
                               : absl::StrCat(sort_by, range.descending ? " DESC, " : ", ",
                                              range.Order(), " OFFSET $1")),
        params_({range.after, range.limit}) {
    if (scope) Where("workspace = ANY(@)", TextsParam(*scope));
    if (!filter.workspace().empty()) Where("workspace = @", filter.workspace());
    if (!filter.pool().empty()) Where("pool = @", filter.pool());
    if (!filter.queue().empty()) Where("queue = @", filter.queue());
    if (!filter.owner().empty()) Where("owner = @", filter.owner());
    if (filter.has_since())
      Where("create_micros >= @", absl::ToUnixMicros(FromProto(filter.since())));
  }

  // In the condition, "@" stands for the value.
  void Where(std::string condition, Param value) {
    params_.push_back(std::move(value));
    sql_ += " AND " + condition.replace(condition.find('@'), 1, absl::StrCat("$", params_.size()));
  }

  void WhereInPhases(const v1::Filter& filter) {
    if (filter.phases().empty()) return;
    ArrayParam phases;
    bool all_live = true;
    for (const int phase : filter.phases()) {
      phases.Add(PhaseName(static_cast<v1::Phase>(phase)));
      all_live = all_live && !IsFinished(static_cast<v1::Phase>(phase));
    }
    Where(all_live ? "live AND phase = ANY(@)" : "phase = ANY(@)", std::move(phases).Finish());
  }

  // Keeps the jobs that are named, or whose experiment or array is.
  absl::Status WhereNamed(const google::protobuf::RepeatedPtrField<std::string>& references) {
    std::array<std::vector<int64_t>, 3> ids;
    for (const std::string& text : references) {
      ASSIGN_OR_RETURN(const Dependency named, Dependency::Parse(text));
      ids.at(named.is_array ? 2 : named.target.is_job() ? 0 : 1).push_back(named.target.id);
    }
    for (const std::vector<int64_t>& list : ids) params_.emplace_back(NumbersParam(list));
    absl::SubstituteAndAppend(&sql_,
                              " AND (id = ANY($$$0) OR (experiment_id > 0 AND experiment_id = "
                              "ANY($$$1)) OR (array_id > 0 AND array_id = ANY($$$2)))",
                              params_.size() - 2, params_.size() - 1, params_.size());
    return absl::OkStatus();
  }

  absl::StatusOr<Rows> Run(Database& database) const {
    return database.Query(absl::StrCat(sql_, " ORDER BY ", order_, " LIMIT $2"), params_,
                          Planning::kEachTime);
  }

  // Takes a page of the rows that meet each condition, and merges those. The source must select
  // `id`.
  absl::StatusOr<Rows> RunInParts(Database& database, const std::vector<std::string>& parts) const {
    const std::string page = absl::StrCat(" ORDER BY ", order_, " LIMIT $2");
    const auto format = [&](std::string* out, const std::string& part) {
      absl::StrAppend(out, "(", sql_, " AND ", part, page, ")");
    };
    return database.Query(
        absl::StrCat("SELECT * FROM (", absl::StrJoin(parts, " UNION ALL ", format), ") parts",
                     page),
        params_, Planning::kEachTime);
  }

 private:
  std::string sql_;
  std::string order_;
  Params params_;
};

// Keeps the jobs whose specs are among `specs`, a query for digests that has "@" for the value. If
// those are few they are named, so that the planner knows whether to find their jobs by index. If
// they are many, a page fills soon anyway.
absl::Status WhereSpec(Database& database, const std::string& specs, const std::string& value,
                       ListQuery& query) {
  constexpr size_t kFewSpecs = 1000;
  std::string lookup = absl::StrCat(specs, " LIMIT $2");
  ASSIGN_OR_RETURN(const Rows rows, database.Query(lookup.replace(lookup.find('@'), 1, "$1"),
                                                   {value, kFewSpecs}, Planning::kEachTime));
  std::vector<std::string> digests;
  for (const Row& row : rows) digests.push_back(row.Text(0));
  digests.size() < kFewSpecs ? query.Where("spec_digest = ANY(@)", TextsParam(digests))
                             : query.Where(absl::StrCat("spec_digest IN (", specs, ")"), value);
  return absl::OkStatus();
}

// The indexes of finished jobs are ordered by identifier within each phase. A job that lingers is
// live in a final phase.
std::vector<std::string> PartsByPhase(const v1::Filter& filter) {
  std::vector<std::string> parts = {"live"};
  for (const v1::Phase phase : {v1::PHASE_COMPLETED, v1::PHASE_FAILED, v1::PHASE_CANCELED}) {
    if (filter.phases().empty() || absl::c_linear_search(filter.phases(), phase))
      parts.push_back(absl::StrCat("final_phase = '", PhaseName(phase), "'"));
  }
  return parts;
}

}  // namespace

absl::StatusOr<std::vector<v1::Job>> ListJobs(Database& database,
                                              const v1::ListJobsRequest& request,
                                              const Scope& scope, PageRange range) {
  const v1::Filter& filter = request.filter();
  ListQuery query("record, id FROM jobs", filter, scope, range);
  query.WhereInPhases(filter);
  if (!filter.label().empty()) {
    RETURN_IF_ERROR(WhereSpec(database,
                              "SELECT digest FROM job_specs WHERE labels <> '[]' AND labels ? @",
                              filter.label(), query));
  }
  if (!filter.text().empty()) {
    // The inner query reads only the index of names, and each name once.
    RETURN_IF_ERROR(WhereSpec(database, R"(
        SELECT digest FROM job_specs WHERE name <> '' AND name IN (
          SELECT name FROM (SELECT DISTINCT name FROM job_specs WHERE name <> '' ORDER BY name OFFSET 0) names
          WHERE strpos(lower(name), lower(@)) > 0))",
                              filter.text(), query));
  }
  if (request.experiment_id() != 0)
    query.Where("experiment_id > 0 AND experiment_id = @", request.experiment_id());
  if (!request.array().empty()) {
    ASSIGN_OR_RETURN(const JobId first, ParseArrayReference(request.array()));
    query.Where("array_id > 0 AND array_id = @", Raw(first));
  }
  if (!request.references().empty()) RETURN_IF_ERROR(query.WhereNamed(request.references()));
  if (request.without_trials()) query.Where("experiment_id = @", "0");
  const bool has_own_index = request.experiment_id() != 0 || !request.array().empty() ||
                             !request.references().empty() || !filter.label().empty() ||
                             !filter.text().empty();
  const bool by_history =
      !has_own_index && (!filter.phases().empty() || !filter.owner().empty() ||
                         !filter.pool().empty() || !filter.queue().empty() || filter.has_since());
  return ParseRecords<v1::Job>(by_history ? query.RunInParts(database, PartsByPhase(filter))
                                          : query.Run(database));
}

absl::StatusOr<std::vector<v1::Job>> ListTrials(Database& database, ExperimentId id,
                                                PageRange range) {
  v1::ListJobsRequest request;
  request.set_experiment_id(Raw(id));
  return ListJobs(database, request, std::nullopt, range);
}

absl::StatusOr<std::optional<v1::Job>> FindTrial(Database& database, ExperimentId id,
                                                 const std::string& key) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(R"(
      SELECT id FROM jobs WHERE experiment_id = $1 AND trial_key <> '' AND trial_key = $2)",
                                  {Raw(id), BytesParam(key)}, Planning::kEachTime));
  if (rows.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, ReadJob(database, JobId{rows[0].Integer(0)}));
  return found.job();
}

absl::StatusOr<std::vector<v1::Experiment>> ListExperiments(
    Database& database, const v1::ListExperimentsRequest& request, const Scope& scope,
    PageRange range) {
  if (!absl::c_linear_search(std::array{"", "name", "owner", "phase", "pool"}, request.sort_by()))
    return Invalid("sort_by: must be name, owner, phase or pool");
  const v1::Filter& filter = request.filter();
  ListQuery query("record, edits, labels::text FROM experiments JOIN experiment_specs USING (id)",
                  filter, scope, range, request.sort_by());
  query.WhereInPhases(filter);
  if (!filter.label().empty()) query.Where("labels ? @", filter.label());
  if (!filter.text().empty()) query.Where("strpos(lower(name), lower(@)) > 0", filter.text());
  if (request.has_archived()) query.Where("archived = @", request.archived());
  ASSIGN_OR_RETURN(const Rows rows, query.Run(database));
  std::vector<v1::Experiment> experiments;
  for (const Row& row : rows)
    RETURN_IF_ERROR(ParseEditedExperiment(row, experiments.emplace_back()).status());
  return experiments;
}

}  // namespace drover::store
