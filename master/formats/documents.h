#pragma once

#include <absl/strings/string_view.h>

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "master/formats/experiment.h"
#include "master/formats/kubernetes/kinds.h"

namespace drover::formats {

struct Document {
  // "file:line", for errors that are found later.
  std::string origin;
  std::variant<ExperimentDraft, v1::JobSpec, v1::Object, v1::SetQueueRequest> content;
};

// Reads every document of a user's file. The result is complete only if no error was added to
// `diagnostics`. No cluster is needed, so `drover validate` and the master agree. Training runtimes
// in the file take precedence over those of `context`. `edit_experiment` gets each experiment
// before it is read.
std::vector<Document> ReadDocuments(absl::string_view text, const std::string& file_name,
                                    Diagnostics& diagnostics,
                                    const kubernetes::Context& context = {}, bool harness = false,
                                    const std::function<void(Node&)>& edit_experiment = nullptr);

}  // namespace drover::formats
