#pragma once

#include <absl/strings/string_view.h>
#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "common/config/diagnostics.h"

namespace drover {

using Json = nlohmann::json;

// A YAML value that remembers where it was written. Aliases and merge keys are already resolved.
struct Node {
  enum class Kind { kNull, kScalar, kList, kMap };

  // The entry of a map with this key, or null.
  const Node* Find(absl::string_view name) const;

  // What a scalar means in YAML 1.2: a boolean, an integer, a real number or a string.
  Json Scalar() const;

  Kind kind = Kind::kNull;
  // The key, if this is an entry of a map. `at` is then the key's position.
  std::string key;
  Position at;
  std::string text;
  // Quoted or tagged, so that `text` is a string whatever it looks like.
  bool quoted = false;
  std::vector<Node> children;
};

// Parses the documents of a YAML or JSON text, within the limits on files. Empty documents are
// left out. After a syntax error there are none.
std::vector<Node> ParseYaml(absl::string_view text, const std::string& source,
                            Diagnostics& diagnostics);

// YAML that ParseYaml reads back as the same value.
std::string ToYaml(const Json& value);

}  // namespace drover
