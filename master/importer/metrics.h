#pragma once

#include "master/importer/records.h"
#include "master/importer/report.h"
#include "master/importer/source.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Brings the trials' metrics, and records their best values and their results at each rung.
absl::Status ImportMetrics(Source& source, Trials& trials, store::ImportWriter& writer,
                           Report& report);

}  // namespace drover::importer
