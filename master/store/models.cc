#include "master/store/models.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <array>
#include <span>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace drover::store {
namespace {

// A JSON key of a model or of a version that is stored in a column of its own.
struct ModelField {
  enum Type { kText, kInteger, kBoolean, kJson };

  const char* SqlType() const {
    return type == kInteger ? "bigint" : type == kBoolean ? "boolean" : "text";
  }

  const char* key;
  const char* column;
  Type type = kText;
};

constexpr auto kModelFields = std::to_array<ModelField>({
    {"description", "description"},
    {"notes", "notes"},
    {"labels", "labels", ModelField::kJson},
    {"metadata", "metadata", ModelField::kJson},
    {"archived", "archived", ModelField::kBoolean},
    {"lastVersion", "last_version", ModelField::kInteger},
});

constexpr auto kVersionFields = std::to_array<ModelField>({
    {"version", "version", ModelField::kInteger},
    {"checkpoint", "checkpoint"},
    {"username", "username"},
    {"name", "name"},
    {"comment", "comment"},
    {"notes", "notes"},
    {"labels", "labels", ModelField::kJson},
    {"metadata", "metadata", ModelField::kJson},
    {"creationTime", "creation_time"},
    {"lastUpdatedTime", "last_updated_time"},
});

bool FitsColumn(const ModelField& field, const Json& value) {
  switch (field.type) {
    case ModelField::kText:
      return value.is_string() && IsText(value.get<std::string>());
    case ModelField::kInteger:
      return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
    case ModelField::kBoolean:
      return value.is_boolean();
    default:
      return true;
  }
}

// Removes the field from the document if its column can hold it, and returns its value as SQL text.
std::optional<std::string> TakeField(const ModelField& field, Json& document) {
  const auto found = document.find(field.key);
  if (found == document.end() || !FitsColumn(field, *found)) return std::nullopt;
  std::string text = field.type == ModelField::kText ? found->get<std::string>() : found->dump();
  document.erase(found);
  return text;
}

bool HasVersions(const Json& model) {
  if (!model.contains("versions") || !model["versions"].is_object()) return false;
  for (const auto& version : model["versions"].items()) {
    if (version.key().size() > limits::kNameBytes || !IsText(version.key())) return false;
  }
  return true;
}

// The fields' columns as text, padded with nulls so that models and versions have rows of one
// shape.
std::string SelectFields(std::span<const ModelField> fields) {
  std::vector<std::string> columns(kVersionFields.size(), "NULL");
  for (size_t i = 0; i < fields.size(); ++i) columns[i] = absl::StrCat(fields[i].column, "::text");
  return absl::StrJoin(columns, ", ");
}

// Rebuilds a document from a row that has `extra` in column `first`, followed by the fields.
Json DocumentOf(const Row& row, size_t first, std::span<const ModelField> fields) {
  Json document = Json::parse(row.Text(first));
  for (size_t column = first + 1; const ModelField& field : fields) {
    if (const std::string& text = row.Text(column); !row.IsNull(column))
      document[field.key] = field.type == ModelField::kText ? Json(text) : Json::parse(text);
    ++column;
  }
  return document;
}

}  // namespace

std::set<std::string> CheckpointsNamedIn(const Json& model) {
  std::set<std::string> names;
  if (!HasVersions(model)) return names;
  for (const Json& version : model["versions"]) {
    if (version.contains("checkpoint") && version["checkpoint"].is_string())
      names.insert(version["checkpoint"].get<std::string>());
  }
  return names;
}

std::vector<ColumnValue> ColumnsOfModel(const std::string& json) {
  Json model = Json::parse(json);
  const bool has_versions = HasVersions(model);
  if (has_versions) model.erase("versions");
  std::vector<ColumnValue> columns = {{"bytes", "bigint", json.size()},
                                      {"has_versions", "boolean", has_versions}};
  for (const ModelField& field : kModelFields) {
    const std::optional<std::string> text = TakeField(field, model);
    columns.push_back({field.column, field.SqlType(), text ? Param(*text) : Param(std::nullopt)});
  }
  columns.push_back({"extra", "text", model.dump()});
  return columns;
}

absl::Status WriteVersions(Database& database, int64_t model_id, const std::string& json,
                           const HeldCheckpoints& held) {
  RETURN_IF_ERROR(
      database.Query("DELETE FROM model_versions WHERE model_id = $1", {model_id}).status());
  Json model = Json::parse(json);
  if (!HasVersions(model)) return absl::OkStatus();

  ArrayParam keys;
  ArrayParam checkpoint_ids;
  ArrayParam extras;
  std::array<ArrayParam, kVersionFields.size()> fields;
  for (const auto& item : model["versions"].items()) {
    Json& version = item.value();
    const auto checkpoint = version.find("checkpoint");
    const auto id = checkpoint != version.end() && checkpoint->is_string()
                        ? held.find(checkpoint->get<std::string>())
                        : held.end();
    keys.Add(item.key());
    checkpoint_ids.AddNullable(id == held.end() ? std::nullopt : std::optional(id->second));
    for (size_t i = 0; i < fields.size(); ++i)
      fields[i].AddNullable(TakeField(kVersionFields[i], version));
    extras.Add(version.dump());
  }

  Params params = {model_id, std::move(keys).Finish(), std::move(checkpoint_ids).Finish(),
                   std::move(extras).Finish()};
  std::string columns;
  std::string arrays;
  for (size_t i = 0; i < fields.size(); ++i) {
    params.push_back(std::move(fields[i]).Finish());
    absl::StrAppend(&columns, ", ", kVersionFields[i].column);
    absl::StrAppend(&arrays, ", $", params.size(), "::text[]::", kVersionFields[i].SqlType(), "[]");
  }
  return database
      .Query(
          absl::StrCat("INSERT INTO model_versions (model_id, key, checkpoint_id, extra", columns,
                       ") SELECT $1::bigint, * FROM unnest($2::text[], $3::text[], $4::text[]",
                       arrays, ")"),
          params)
      .status();
}

absl::StatusOr<std::set<std::string>> ReadHeldCheckpoints(Database& database,
                                                          const std::string& workspace,
                                                          const std::string& name) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT checkpoint_id FROM models JOIN model_versions ON model_id = id
      WHERE workspace = $1 AND models.name = $2 AND checkpoint_id IS NOT NULL)",
                                                   {workspace, name}));
  std::set<std::string> ids;
  for (const Row& row : rows) ids.insert(row.Text(0));
  return ids;
}

absl::StatusOr<std::map<int64_t, ModelDocument>> ReadModels(Database& database,
                                                            const std::vector<int64_t>& ids) {
  // One statement, so that each model's versions are those of its revision. A model's own row has
  // no key, and comes first.
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(
          absl::StrCat(
              "SELECT id, NULL::text, revision, has_versions, extra, ", SelectFields(kModelFields),
              " FROM models WHERE id = ANY($1) UNION ALL SELECT model_id, key, 0, false, extra, ",
              SelectFields(kVersionFields),
              " FROM model_versions WHERE model_id = ANY($1) ORDER BY 1, 2 NULLS FIRST"),
          {NumbersParam(ids)}));
  std::map<int64_t, ModelDocument> models;
  for (auto row = rows.begin(); row != rows.end();) {
    const Row& model_row = *row;
    Json model = DocumentOf(model_row, 4, kModelFields);
    if (model_row.Boolean(3)) model["versions"] = Json::object();
    for (++row; row != rows.end() && !row->IsNull(1); ++row) {
      if (model_row.Boolean(3))
        model["versions"][row->Text(1)] = DocumentOf(*row, 4, kVersionFields);
    }
    models[model_row.Integer(0)] = {model_row.Integer(2), model.dump()};
  }
  return models;
}

}  // namespace drover::store
