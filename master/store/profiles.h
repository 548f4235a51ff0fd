#pragma once

#include "master/store/history.h"

// The samples of tasks' profilers.
namespace drover::store {

absl::Status WriteProfileSample(Database& database, JobId job, const v1::ProfileSample& sample);
// Returns a page of a group's samples in the order stored, and advances `range.after` past them.
absl::StatusOr<std::vector<v1::ProfileSample>> ListProfile(Database& database, JobId job,
                                                           const std::string& group,
                                                           PageRange& range);

}  // namespace drover::store
