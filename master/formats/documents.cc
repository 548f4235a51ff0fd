#include "master/formats/documents.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "common/model/manifest_key.h"

namespace drover::formats {
namespace {

bool IsManifest(const Node& node) {
  return node.Find("kind") != nullptr || node.Find("apiVersion") != nullptr;
}

// `kubectl get -o yaml` wraps what it prints in a List.
std::vector<Cursor> Unwrap(const std::vector<Node>& nodes, Diagnostics& diagnostics) {
  std::vector<Cursor> documents;
  for (const Node& node : nodes) {
    // Manifests are read leniently: they accept a quoted number, which Determined's schema refuses.
    const Cursor document(node, diagnostics, /*lenient=*/IsManifest(node));
    if (document["kind"].node().text == "List") {
      std::ranges::copy(document["items"].Children(), std::back_inserter(documents));
    } else {
      documents.push_back(document);
    }
  }
  return documents;
}

std::string KeyOf(const kubernetes::Item& item) {
  if (const auto* job = std::get_if<v1::JobSpec>(&item)) return ManifestKey(*job);
  return std::holds_alternative<v1::Object>(item) ? std::get<v1::Object>(item).key() : "";
}

}  // namespace

std::vector<Document> ReadDocuments(absl::string_view text, const std::string& file_name,
                                    Diagnostics& diagnostics, const kubernetes::Context& context,
                                    bool harness,
                                    const std::function<void(Node&)>& edit_experiment) {
  const size_t errors = diagnostics.error_count();
  std::vector<Node> nodes = ParseYaml(text, file_name, diagnostics);
  for (Node& node : nodes) {
    if (edit_experiment && !IsManifest(node)) edit_experiment(node);
  }
  if (nodes.empty() && diagnostics.error_count() == errors) {
    diagnostics.Error({std::make_shared<const std::string>(file_name)}, "", "the file is empty");
  }
  std::map<std::string, std::optional<Json>> runtimes;
  const kubernetes::Context file_context = {
      context.workspace, [&](const std::string& key) {
        if (!runtimes.contains(key))
          runtimes[key] = context.find_runtime ? context.find_runtime(key) : std::nullopt;
        return runtimes[key];
      }};
  const std::vector<Cursor> cursors = Unwrap(nodes, diagnostics);
  std::vector<std::vector<Document>> read(cursors.size());
  std::set<std::string> keys;
  for (const bool runtime : {true, false}) {
    for (size_t i = 0; i < cursors.size(); ++i) {
      const Cursor& document = cursors[i];
      if (document["kind"].node().text.ends_with("TrainingRuntime") != runtime) continue;
      const std::string origin = absl::StrCat(file_name, ":", document.node().at.line);
      if (!document.lenient()) {
        if (std::optional<ExperimentDraft> draft = ReadExperiment(document, harness))
          read[i].push_back({origin, *std::move(draft)});
        continue;
      }
      for (kubernetes::Item& item : kubernetes::ReadManifest(document, file_context)) {
        const std::string key = KeyOf(item);
        if (!key.empty() && !keys.insert(key).second)
          document["metadata"]["name"].Error(key + " is in the file twice");
        if (runtime) runtimes[key] = Json::parse(std::get<v1::Object>(item).runtime_json());
        std::visit([&](auto& content) { read[i].push_back({origin, std::move(content)}); }, item);
      }
    }
  }
  std::vector<Document> documents;
  for (std::vector<Document>& items_of_document : read)
    std::ranges::move(items_of_document, std::back_inserter(documents));
  return documents;
}

}  // namespace drover::formats
