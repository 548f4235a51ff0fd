#pragma once

#include "master/importer/report.h"
#include "master/importer/source.h"

namespace drover::importer {

// Reports what the source has of the kinds of things that are never brought.
absl::Status ReportOmissions(Source& source, Report& report);

}  // namespace drover::importer
