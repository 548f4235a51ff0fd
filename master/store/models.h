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

// Maps the name by which a model's version refers to a checkpoint to that checkpoint's identifier.
using HeldCheckpoints = std::map<std::string, std::string>;

// The names of the checkpoints in a model's versions.
std::set<std::string> CheckpointsNamedIn(const Json& model);

// The columns of `models` that come from the document.
std::vector<ColumnValue> ColumnsOfModel(const std::string& json);

// Replaces the model's versions with those of the document.
absl::Status WriteVersions(Database& database, int64_t model_id, const std::string& json,
                           const HeldCheckpoints& held);

// Returns the identifiers of the checkpoints that a model protects from deletion.
absl::StatusOr<std::set<std::string>> ReadHeldCheckpoints(Database& database,
                                                          const std::string& workspace,
                                                          const std::string& name);

struct ModelDocument {
  int64_t revision = 0;
  std::string json;
};

// Returns the documents of the models among `ids` that exist, by identifier.
absl::StatusOr<std::map<int64_t, ModelDocument>> ReadModels(Database& database,
                                                            const std::vector<int64_t>& ids);

}  // namespace drover::store
