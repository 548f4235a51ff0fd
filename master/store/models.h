#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/config/yaml.h"
#include "master/store/database.h"

namespace drover::store {

// A model is a JSON document to clients, and rows of `models` and `model_versions` here.

// A column's name, its SQL type and its value.
struct ColumnValue {
  const char* name;
  const char* type;
  Param value;
};

// Checkpoints' identifiers, by the names that a model's versions have for them.
using HeldCheckpoints = std::map<std::string, std::string>;

// The names of the checkpoints in a model's versions.
std::set<std::string> CheckpointsNamedIn(const Json& model);

// The columns of `models` that come from the document.
std::vector<ColumnValue> ColumnsOfModel(const std::string& json);

// Replaces the model's versions with those of the document.
absl::Status WriteVersions(Database& database, int64_t model_id, const std::string& json,
                           const HeldCheckpoints& held);

// The identifiers of the checkpoints that a model holds.
absl::StatusOr<std::set<std::string>> ReadHeldCheckpoints(Database& database,
                                                          const std::string& workspace,
                                                          const std::string& name);

struct ModelDocument {
  int64_t revision = 0;
  std::string json;
};

// The documents of those models that exist, by identifier.
absl::StatusOr<std::map<int64_t, ModelDocument>> ReadModels(Database& database,
                                                            const std::vector<int64_t>& ids);

}  // namespace drover::store
