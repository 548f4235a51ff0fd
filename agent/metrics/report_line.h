#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>
#include <vector>

#include "drover/v1/agent.pb.h"

namespace drover::agent {

// Parses one line of a report file. Each field that is invalid adds to `problems`, and the valid
// fields are still returned. A blank line gives nullopt without a problem.
std::optional<v1::ReportEntry> ParseReportLine(absl::string_view line,
                                               std::vector<std::string>& problems);

}  // namespace drover::agent
