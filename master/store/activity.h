#pragma once

#include <absl/time/time.h>

#include <map>

#include "drover/v1/charts.pb.h"
#include "master/store/database.h"

namespace drover::store {

// By subject: "pool/NAME" or "job/12".
using Activities = std::map<std::string, v1::Activity>;

// Stores one sample for each subject, and deletes some of the samples that are older than 90 days.
absl::Status WriteActivity(Database& database, absl::Time now, const Activities& activities);
// Returns the subject's samples since that time, averaged down to about 300 at most.
absl::StatusOr<v1::SampleActivityResponse> ReadActivity(Database& database,
                                                        const std::string& subject,
                                                        absl::Time since);

}  // namespace drover::store
