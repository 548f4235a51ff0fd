#pragma once

#include "drover/v1/charts.pb.h"
#include "master/store/database.h"

// Metrics for charts.
namespace drover::store {

absl::StatusOr<v1::ListMetricNamesResponse> ReadMetricNames(
    Database& database, const v1::ListMetricNamesRequest& request);
// Returns one metric's curve for each job, reduced to about `request.buckets` points. That field
// must be set.
absl::StatusOr<v1::SampleMetricResponse> ReadCurves(Database& database,
                                                    const v1::SampleMetricRequest& request);

}  // namespace drover::store
