#include "master/store/notes.h"

#include <absl/strings/strip.h>
#include <absl/strings/substitute.h>

#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::store {
namespace {

// The table and key under which a note is stored, and the columns that are specific to that table.
struct NoteRow {
  const char* table;
  ColumnValue scope;
  ColumnValue name;
  std::vector<ColumnValue> content;
};

// If the note is about a workspace and its key has this prefix, returns the rest of the key.
std::optional<std::string> NameAfter(const v1::SetNoteRequest& request, std::string_view prefix) {
  if (!request.about().starts_with("workspace/") || !request.key().starts_with(prefix))
    return std::nullopt;
  return request.key().substr(prefix.size());
}

NoteRow RowOf(const v1::SetNoteRequest& request) {
  const std::string& json = request.json();
  const ColumnValue workspace = {"workspace", "text",
                                 std::string(absl::StripPrefix(request.about(), "workspace/"))};
  if (const auto name = ModelNameOf(request))
    return {"models",
            workspace,
            {"name", "text", *name},
            json.empty() ? std::vector<ColumnValue>() : ColumnsOfModel(json)};
  if (const auto name = NameAfter(request, "template/"))
    return {"templates", workspace, {"name", "text", *name}, {{"config", "text", json}}};
  return {"notes",
          {"about", "text", request.about()},
          {"key", "text", request.key()},
          {{"json", "text", json}}};
}

constexpr char kNoteColumns[] = "id, owner, revision, create_micros, update_micros";

// The row begins with kNoteColumns.
v1::Note NoteOf(const Row& row, const std::string& about, const std::string& key,
                const std::string& json) {
  v1::Note note;
  note.set_about(about);
  note.set_key(key);
  note.set_json(json);
  note.set_id(row.Integer(0));
  note.set_owner(row.Text(1));
  note.set_revision(row.Integer(2));
  *note.mutable_create_time() = ToProto(absl::FromUnixMicros(row.Integer(3)));
  *note.mutable_update_time() = ToProto(absl::FromUnixMicros(row.Integer(4)));
  return note;
}

absl::StatusOr<v1::Note> WriteRow(Database& database, const v1::SetNoteRequest& request,
                                  const std::string& user, bool own_only, absl::Time now) {
  const NoteRow row = RowOf(request);
  Params params = {row.scope.value, row.name.value, own_only ? user : "",
                   request.has_revision() ? request.revision() : -1};
  const std::string matches_key =
      absl::StrCat("stored.", row.scope.name, " = $1 AND stored.", row.name.name, " = $2");
  std::string sql = absl::StrCat("DELETE FROM ", row.table, " stored");
  if (!request.json().empty()) {
    params.insert(params.end(), {user, absl::ToUnixMicros(now)});
    const std::string key = absl::StrCat(row.scope.name, ", ", row.name.name);
    std::string columns;
    std::string values;
    std::string updates;
    for (const ColumnValue& column : row.content) {
      params.push_back(column.value);
      absl::StrAppend(&columns, ", ", column.name);
      absl::StrAppend(&values, ", $", params.size(), "::", column.type);
      absl::StrAppend(&updates, ", ", column.name, " = excluded.", column.name);
    }
    sql = absl::StrCat(
        "INSERT INTO ", row.table, " AS stored (id, ", key, ", owner, create_micros, update_micros",
        columns, ") SELECT nextval('notes_id_seq'), $1::text, $2::text, $5::text, $6::bigint, $6",
        values, " WHERE $4::bigint <= 0 OR EXISTS (SELECT FROM ", row.table, " stored WHERE ",
        matches_key, ") ON CONFLICT (", key,
        ") DO UPDATE SET revision = stored.revision + 1, update_micros = $6", updates);
  }
  absl::StrAppend(
      &sql, " WHERE ", matches_key,
      " AND $3 IN ('', stored.owner) AND $4::bigint IN (-1, stored.revision) RETURNING ",
      kNoteColumns);
  ASSIGN_OR_RETURN(const Rows rows, database.Query(sql, params));
  if (!rows.empty()) return NoteOf(rows[0], request.about(), request.key(), request.json());
  return absl::AbortedError("the note " + Quote(request.key()) +
                            " has changed or gone, or is somebody else's");
}

}  // namespace

std::optional<std::string> ModelNameOf(const v1::SetNoteRequest& request) {
  return NameAfter(request, "model/");
}

absl::StatusOr<v1::Note> WriteNote(Database& database, const v1::SetNoteRequest& request,
                                   const HeldCheckpoints& held, const std::string& user,
                                   bool own_only, absl::Time now) {
  if (!ModelNameOf(request) || request.json().empty())
    return WriteRow(database, request, user, own_only, now);
  v1::Note note;
  RETURN_IF_ERROR(database.Transact([&](Database& transaction) {
    ASSIGN_OR_RETURN(note, WriteRow(transaction, request, user, own_only, now));
    return WriteVersions(transaction, note.id(), request.json(), held);
  }));
  return note;
}

absl::Status MoveNote(Database& database, const v1::SetNoteRequest& request) {
  v1::SetNoteRequest moved;
  moved.set_about(request.new_about());
  moved.set_key(request.new_key());
  const NoteRow from = RowOf(request);
  const NoteRow to = RowOf(moved);
  if (absl::string_view(from.table) != to.table) return Invalid("new_key: is of another kind");
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(absl::Substitute(R"(
      UPDATE $0 SET $1 = $$3, $2 = $$4 WHERE $1 = $$1 AND $2 = $$2
        AND NOT EXISTS (SELECT FROM $0 WHERE $1 = $$3 AND $2 = $$4) RETURNING id)",
                                      from.table, from.scope.name, from.name.name),
                     {from.scope.value, from.name.value, to.scope.value, to.name.value}));
  return rows.empty() ? absl::AlreadyExistsError(Quote(request.new_key()) + " already exists")
                      : absl::OkStatus();
}

absl::Status DeleteWorkspaceNotes(Database& database, const std::string& workspace) {
  return database
      .Query(R"(
      WITH drop_templates AS (DELETE FROM templates WHERE workspace = $1)
      DELETE FROM notes WHERE about = 'workspace/' || $1)",
             {workspace})
      .status();
}

absl::StatusOr<NotePage> ListNotes(Database& database, const v1::ListNotesRequest& request,
                                   const Scope& scope, PageRange range) {
  Params params = {range.after, range.limit, request.key_prefix()};
  std::string where = "about LIKE 'workspace/%'";
  if (!request.about().empty()) {
    where = "about = $4";
    params.emplace_back(request.about());
  } else if (request.of_jobs()) {
    where = "key = $3 AND about LIKE 'job/%'";
    if (scope) {
      where +=
          " AND EXISTS (SELECT FROM jobs WHERE workspace = ANY($4) AND jobs.id = CASE WHEN "
          "about LIKE 'job/%' THEN substr(about, 5)::bigint END)";
      params.push_back(TextsParam(*scope));
    }
  } else if (scope) {
    where += " AND substr(about, 11) = ANY($4)";
    params.push_back(TextsParam(*scope));
  }

  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(absl::StrCat("SELECT ", kNoteColumns, R"(, about, key, json, bytes FROM (
      SELECT *, sum(bytes) OVER (ORDER BY id) - bytes earlier FROM all_notes
      WHERE id > $1 AND key >= $3 AND key < $3 || chr(1114111) AND )",
                                  where, " ORDER BY id LIMIT $2) page WHERE earlier < ",
                                  kNotePageBytes, " ORDER BY id"),
                     params));
  std::vector<int64_t> model_ids;
  for (const Row& row : rows) {
    if (row.IsNull(7)) model_ids.push_back(row.Integer(0));
  }
  std::map<int64_t, ModelDocument> models;
  if (!model_ids.empty()) {
    ASSIGN_OR_RETURN(models, ReadModels(database, model_ids));
  }

  NotePage page;
  int64_t bytes = 0;
  for (const Row& row : rows) {
    bytes += row.Integer(8);
    v1::Note note = NoteOf(row, row.Text(5), row.Text(6), row.Text(7));
    if (row.IsNull(7)) {
      const auto model = models.find(note.id());
      if (model == models.end()) continue;  // It was deleted between the two queries.
      note.set_revision(model->second.revision);
      note.set_json(model->second.json);
    }
    page.notes.push_back(std::move(note));
  }
  if (std::ssize(rows) == range.limit || bytes >= kNotePageBytes)
    page.next_after = rows.back().Integer(0);
  return page;
}

}  // namespace drover::store
