#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/ids.h"
#include "drover/v1/api.pb.h"
#include "master/core/types.h"
#include "master/store/database.h"

// Reads of committed jobs and experiments, live or finished.
namespace drover::store {

// Rows whose key is above `after`, up to `limit` of them.
struct Slice {
  int64_t after = 0;
  int limit = 0;
};

// The workspaces to look in. Nothing means all.
using Scope = std::optional<std::vector<std::string>>;

// NOT_FOUND if there is no such thing.
absl::StatusOr<v1::GetJobResponse> ReadJob(Database& database, JobId id);
absl::StatusOr<v1::GetExperimentResponse> ReadExperiment(Database& database, ExperimentId id);

// Those of `ids` that exist.
absl::StatusOr<std::vector<v1::Job>> ReadJobs(Database& database, const std::vector<int64_t>& ids);

// A job's attempts with identifiers from `first` on, oldest first.
absl::StatusOr<std::vector<v1::Attempt>> ReadAttempts(Database& database, JobId job, int64_t first);

// `experiment` is zero for all jobs.
absl::StatusOr<std::vector<v1::Job>> ListJobs(Database& database, const v1::Filter& filter,
                                              const Scope& scope, int64_t experiment, Slice slice);
absl::StatusOr<std::vector<v1::Experiment>> ListExperiments(Database& database,
                                                            const v1::Filter& filter,
                                                            const Scope& scope, Slice slice);

// The jobs with their attempts, and their specs without containers.
absl::StatusOr<v1::ListHistoryResponse> AddDetails(Database& database, std::vector<v1::Job> jobs);

// Both ends of the period must be set.
absl::StatusOr<v1::GetUsageResponse> ReadUsage(Database& database,
                                               const v1::GetUsageRequest& request,
                                               const Scope& scope);

struct Standing {
  v1::Phase phase;
  std::string reason;
};
// The committed phase of a job or an experiment, or NOT_FOUND.
absl::StatusOr<Standing> ReadStanding(Database& database, Reference reference);

absl::StatusOr<std::optional<JobId>> JobOfLiveAttempt(Database& database, AttemptId attempt);

struct Ownership {
  std::string owner;
  std::string workspace;
};
// For those that exist.
absl::StatusOr<std::map<Reference, Ownership>> ReadOwnership(
    Database& database, const std::vector<Reference>& references);

// What earlier submissions returned, for those of these owners and keys that there were any with.
using Receipts = std::map<core::TwoNames, v1::SubmitResponse>;
absl::StatusOr<Receipts> ReadReceipts(Database& database, const std::vector<core::TwoNames>& keys);

}  // namespace drover::store
