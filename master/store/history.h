#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "drover/v1/api.pb.h"
#include "master/core/types.h"
#include "master/store/database.h"

// Reads of committed jobs and experiments, live or finished.
namespace drover::store {

// Selects a page: up to `limit` rows whose key follows `after`. An `after` of zero selects the
// first page.
struct PageRange {
  // The SQL condition and the SQL order for a table whose key is `id`. The condition takes `after`
  // as $1.
  std::string Bound() const { return descending && after != 0 ? "id < $1" : "id > $1"; }
  std::string Order() const { return descending ? "id DESC" : "id"; }

  int64_t after = 0;
  int limit = 0;
  bool descending = false;
};

using core::Scope;

// These two return NOT_FOUND if there is no such job or experiment.
absl::StatusOr<v1::GetJobResponse> ReadJob(Database& database, JobId id);
absl::StatusOr<v1::GetExperimentResponse> ReadExperiment(Database& database, ExperimentId id);

// Parses a row that begins with an experiment's record, edits and labels. Applies the edits to
// `experiment`, and returns them.
absl::StatusOr<v1::ExperimentEdits> ParseEditedExperiment(const Row& row,
                                                          v1::Experiment& experiment);

// Returns the jobs among `ids` that exist.
absl::StatusOr<std::vector<v1::Job>> ReadJobs(Database& database, const std::vector<int64_t>& ids);

// Returns the named objects among `keys` that exist, each with its job if it is a job's name. All
// of it is as of one moment.
absl::StatusOr<std::vector<v1::ObjectDetails>> ReadObjects(Database& database,
                                                           const std::vector<std::string>& keys);

// A job's attempts with identifiers from `first` on, oldest first.
absl::StatusOr<std::vector<v1::Attempt>> ReadAttempts(Database& database, JobId job, int64_t first);

// These two ignore the request's own page and direction, and use `range`.
absl::StatusOr<std::vector<v1::Job>> ListJobs(Database& database,
                                              const v1::ListJobsRequest& request,
                                              const Scope& scope, PageRange range);
// With `sort_by`, `range.after` is the number of rows to skip.
absl::StatusOr<std::vector<v1::Experiment>> ListExperiments(
    Database& database, const v1::ListExperimentsRequest& request, const Scope& scope,
    PageRange range);

absl::StatusOr<std::vector<v1::Job>> ListTrials(Database& database, ExperimentId id,
                                                PageRange range);

// Returns the experiment's trial that was added with this key, if there is one.
absl::StatusOr<std::optional<v1::Job>> FindTrial(Database& database, ExperimentId id,
                                                 const std::string& key);

// Returns the jobs' specs, by digest.
absl::StatusOr<std::map<std::string, v1::JobSpec>> ReadSpecs(Database& database,
                                                             const std::vector<int64_t>& jobs);

// Returns the jobs together with their attempts and specs. `jobs` must be in ascending order of
// identifier.
absl::StatusOr<v1::ListHistoryResponse> AddDetails(Database& database, std::vector<v1::Job> jobs,
                                                   bool with_containers);

// Returns nothing if there is no such attempt.
absl::StatusOr<std::optional<core::StoredAttempt>> ReadStoredAttempt(Database& database,
                                                                     AttemptId id);

struct PhaseAndReason {
  v1::Phase phase;
  std::string reason;
};
// The committed phase of a job or an experiment, or NOT_FOUND.
absl::StatusOr<PhaseAndReason> ReadPhase(Database& database, Reference reference);
// Reads the phases in one query. References that do not exist are left out.
absl::StatusOr<std::map<Reference, v1::Phase>> ReadPhases(Database& database,
                                                          const std::set<Reference>& references);

absl::StatusOr<std::optional<JobId>> JobOfLiveAttempt(Database& database, AttemptId attempt);

struct Ownership {
  std::string owner;
  std::string workspace;
};
// Returns the owner and workspace of each reference that exists.
absl::StatusOr<std::map<Reference, Ownership>> ReadOwnership(
    Database& database, const std::vector<Reference>& references);

// The responses to earlier submissions, by owner and idempotency key. An unused key has no entry.
using Receipts = std::map<core::NamePair, v1::SubmitResponse>;
absl::StatusOr<Receipts> ReadReceipts(Database& database, const std::vector<core::NamePair>& keys);

// Resolves a job's reference to that job, and an experiment's to its best or only trial.
absl::StatusOr<JobId> ChooseJob(Database& database, const std::string& text);
// Likewise, as it was when the job that has this input first started.
absl::StatusOr<JobId> ChooseInput(Database& database, const v1::Input& input,
                                  const v1::GetJobResponse& consumer);

// Arrays that do not exist are left out.
absl::StatusOr<std::map<JobId, core::ArrayOutcome>> ReadArrayOutcomes(
    Database& database, const std::vector<int64_t>& arrays);

}  // namespace drover::store
