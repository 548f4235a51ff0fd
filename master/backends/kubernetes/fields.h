// Reading Kubernetes's objects, where any field may be left out.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <string>

#include "common/base/quantity.h"
#include "common/config/yaml.h"

namespace drover::kubernetes {

// Returns the value at a path such as "/spec/nodeName", or null if it is missing.
inline const Json& Field(const Json& object, const char* path) {
  static const Json kNothing;
  const Json::json_pointer at(path);
  return object.contains(at) ? object.at(at) : kNothing;
}

inline std::string TextAt(const Json& object, const char* path) {
  const Json& found = Field(object, path);
  return found.is_string() ? found.get<std::string>() : "";
}

// Returns the entry of `status.conditions` with this type, or null.
inline Json ConditionOf(const Json& object, const char* type) {
  for (const Json& condition : Field(object, "/status/conditions")) {
    if (TextAt(condition, "/type") == type) return condition;
  }
  return nullptr;
}

// By resource. CPUs are in thousandths.
using Amounts = std::map<std::string, int64_t>;

inline Amounts AmountsOf(const Json& quantities) {
  Amounts amounts;
  for (const auto& entry : quantities.items()) {
    amounts[entry.key()] =
        std::llround(ParseQuantity(entry.value()).value_or(0) * (entry.key() == "cpu" ? 1000 : 1));
  }
  return amounts;
}

// Returns the Kubernetes resource that a slot of this type consists of.
inline std::string ResourceOfSlots(const std::string& type) {
  return type == "cuda" ? "nvidia.com/gpu" : type == "rocm" ? "amd.com/gpu" : "cpu";
}

}  // namespace drover::kubernetes
