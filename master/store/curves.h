#pragma once

#include "drover/v1/charts.pb.h"
#include "master/store/database.h"

// Metrics for charts. The work is the database's, in one pass over an index.
namespace drover::store {

absl::StatusOr<v1::ListMetricNamesResponse> ReadMetricNames(
    Database& database, const v1::ListMetricNamesRequest& request);
// `buckets` must be set.
absl::StatusOr<v1::SampleMetricResponse> ReadCurves(Database& database,
                                                    const v1::SampleMetricRequest& request);

}  // namespace drover::store
