#pragma once

#include "master/importer/records.h"
#include "master/importer/report.h"
#include "master/importer/source.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Brings the trials' logs, and records their sizes. The attempts must have been written.
absl::Status ImportLogs(Source& source, Trials& trials, store::ImportWriter& writer,
                        store::LogStore& logs, Report& report);

}  // namespace drover::importer
