#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

namespace drover::kubernetes_api {

using Labels = std::map<std::string, std::string>;

// A label or field selector, such as "app=train,role in (worker, ps),!spare".
class Selector {
 public:
  // An empty text matches everything.
  static absl::StatusOr<Selector> Parse(absl::string_view text);

  bool Matches(const Labels& labels) const;
  std::vector<std::string> Keys() const;
  // Returns the one value that the key must have, or "" if there is no such value.
  std::string Required(const std::string& key) const;

 private:
  struct Requirement {
    enum Operator { kIn, kNotIn, kExists, kAbsent, kGreater, kLess };

    bool HoldsFor(const Labels& labels) const;

    std::string key;
    Operator op;
    std::vector<std::string> values;
  };

  std::vector<Requirement> requirements_;
};

}  // namespace drover::kubernetes_api
