#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <optional>
#include <string>

#include "common/base/ids.h"
#include "drover/v1/job.pb.h"

namespace drover {

// Names a job or an experiment, as "job/12" and "experiment/3" do.
struct Reference {
  enum class Kind { kJob, kExperiment };

  Reference(JobId job) : kind(Kind::kJob), id(Raw(job)) {}
  Reference(ExperimentId experiment) : kind(Kind::kExperiment), id(Raw(experiment)) {}

  // A trial is a job, so "trial/12" is read as "job/12".
  static absl::StatusOr<Reference> Parse(absl::string_view text);

  bool is_job() const { return kind == Kind::kJob; }
  std::string ToString() const;
  auto operator<=>(const Reference&) const = default;

  Kind kind;
  int64_t id;
};

// The jobs of an array have consecutive identifiers, and the array is named after the first, as
// "array/12".
std::string ArrayReference(JobId first);
absl::StatusOr<JobId> ParseArrayReference(absl::string_view text);
// The identifier of the first job of this job's array, or zero if it is not in one.
inline int64_t ArrayOf(const v1::Job& job) {
  if (job.array_first() != 0) return job.array_first();
  return job.has_array_index() ? job.id() - job.array_index() : 0;
}

inline std::optional<int64_t> ExitCodeOf(const v1::Job& job) {
  return job.has_exit_code() ? std::optional<int64_t>(job.exit_code()) : std::nullopt;
}

// Whether the phase is final: completed, failed or canceled.
bool IsFinished(v1::Phase phase);

// The word for a phase that users see, such as "running".
std::string PhaseName(v1::Phase phase);

}  // namespace drover
