#include "master/formats/documents.h"

#include "common/text.h"

namespace drover::formats {

std::vector<ExperimentDraft> ReadDocuments(absl::string_view text, const std::string& file_name,
                                           Diagnostics& diagnostics) {
  const size_t errors = diagnostics.error_count();
  const std::vector<Node> documents = ParseYaml(text, file_name, diagnostics);
  if (documents.empty() && diagnostics.error_count() == errors) {
    diagnostics.Error({std::make_shared<const std::string>(file_name)}, "", "the file is empty");
  }
  std::vector<ExperimentDraft> drafts;
  for (const Node& node : documents) {
    const Cursor document(node, diagnostics, /*lenient=*/false);
    if (const Cursor kind = document["kind"]; kind.present()) {
      kind.Error(Quote(kind.node().text) +
                 " is not supported; this version reads Determined experiments");
    } else if (std::optional<ExperimentDraft> draft = ReadExperiment(document)) {
      drafts.push_back(*std::move(draft));
    }
  }
  return drafts;
}

}  // namespace drover::formats
