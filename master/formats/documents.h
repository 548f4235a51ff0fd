#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "master/formats/experiment.h"

namespace drover::formats {

// Reads every document of a user's file. The result is complete only if no error was added to
// `diagnostics`. It needs no cluster, so `drover validate` and the master agree.
std::vector<ExperimentDraft> ReadDocuments(absl::string_view text, const std::string& file_name,
                                           Diagnostics& diagnostics);

}  // namespace drover::formats
