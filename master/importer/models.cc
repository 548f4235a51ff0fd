#include "master/importer/models.h"

#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/object_key.h"
#include "master/importer/specs.h"

namespace drover::importer {
namespace {

constexpr char kModels[] = R"(
  SELECT id, name, description, notes, labels, metadata, archived, user_id, workspace_id,
    creation_time, coalesce(last_updated_time, creation_time) last_updated_time
  FROM models ORDER BY id)";

constexpr char kVersions[] = R"(
  SELECT version, checkpoint_uuid, name, comment, notes, labels, metadata, user_id, creation_time,
    coalesce(last_updated_time, creation_time) last_updated_time,
    EXISTS (SELECT FROM run_checkpoints WHERE checkpoint_id = checkpoint_uuid) of_trial
  FROM model_versions WHERE model_id = $1 ORDER BY version)";

std::string TimeTextIn(const Json& row, const char* column) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", FromProto(TimeIn(row, column)),
                          absl::UTCTimeZone());
}

// The fields that models and their versions have in common.
Json DocumentOf(const Json& row) {
  return {{"notes", row.value("notes", "")},
          {"labels", ValueAt(row, "/labels", Json::array())},
          {"metadata", ValueAt(row, "/metadata", Json::object())}};
}

Json VersionOf(const Json& row, const Names& names) {
  Json version = DocumentOf(row);
  version.update({{"version", row.at("version")},
                  {"checkpoint", row.at("checkpoint_uuid")},
                  {"name", row.value("name", "")},
                  {"comment", row.value("comment", "")},
                  {"username", NameIn(names.users, row, "user_id")},
                  {"creationTime", TimeTextIn(row, "creation_time")},
                  {"lastUpdatedTime", TimeTextIn(row, "last_updated_time")}});
  return version;
}

// Returns the note for a model or a template, without its content, or nothing if its name is taken.
absl::StatusOr<std::optional<v1::Note>> NewNote(const std::string& kind, const Json& row,
                                                const Names& names, store::ImportWriter& writer,
                                                Report& report) {
  const std::string name = row.at("name");
  const std::string workspace = NameIn(names.workspaces, row, "workspace_id");
  v1::Note note;
  note.set_about("workspace/" + (workspace.empty() ? kDefaultWorkspace : workspace));
  note.set_key(kind + "/" + name);
  ASSIGN_OR_RETURN(const bool taken, writer.HasNamedNote(note.key()));
  if (taken) {
    report.Add(kind + " " + Quote(name), "Drover has one of that name, which stays as it is");
    return std::nullopt;
  }
  report.Count(kind);
  return note;
}

}  // namespace

absl::Status ImportModels(Source& source, const Names& names, store::ImportWriter& writer,
                          Report& report) {
  return source.ForEachObject(kModels, {}, [&](const Json& row) -> absl::Status {
    ASSIGN_OR_RETURN(std::optional<v1::Note> note, NewNote("model", row, names, writer, report));
    if (!note) return absl::OkStatus();
    Json model = DocumentOf(row);
    model.update({{"description", row.value("description", "")},
                  {"archived", row.value("archived", false)},
                  {"versions", Json::object()},
                  {"lastVersion", 0}});
    ASSIGN_OR_RETURN(const std::vector<Json> versions,
                     source.Objects(kVersions, {row.at("id").get<int64_t>()}));
    store::HeldCheckpoints held;
    for (const Json& version : versions) {
      const std::string number = (model["lastVersion"] = version.at("version")).dump();
      const std::string checkpoint = version.at("checkpoint_uuid");
      ASSIGN_OR_RETURN(const bool arrived, writer.HasCheckpoint(checkpoint));
      if (!arrived || !version.value("of_trial", false)) {
        report.Add(absl::StrCat("version ", number, " of model ", Quote(row.value("name", ""))),
                   "not brought, since its checkpoint is not an imported trial's");
        continue;
      }
      model["versions"][number] = VersionOf(version, names);
      held[checkpoint] = checkpoint;
      report.Count("model version");
    }
    note->set_json(model.dump());
    note->set_owner(NameIn(names.users, row, "user_id"));
    *note->mutable_create_time() = TimeIn(row, "creation_time");
    *note->mutable_update_time() = TimeIn(row, "last_updated_time");
    return writer.WriteNamedNote(*note, held);
  });
}

absl::Status ImportTemplates(Source& source, const Names& names, store::ImportWriter& writer,
                             Report& report) {
  // Determined's templates have no owner, so their workspace's gets them.
  return source.ForEachObject(
      R"(
      SELECT templates.name, config, workspace_id, user_id
      FROM templates LEFT JOIN workspaces ON id = workspace_id ORDER BY 1)",
      {}, [&](const Json& row) -> absl::Status {
        ASSIGN_OR_RETURN(std::optional<v1::Note> note,
                         NewNote("template", row, names, writer, report));
        if (!note) return absl::OkStatus();
        const Json config = ValueAt(row, "/config", Json::object());
        if (const Json set = WithoutNulls(config); set != ConfigWithoutCredentials(set))
          report.Add("template " + Quote(row.value("name", "")),
                     "it has credentials, and whoever may see a template sees all of it");
        note->set_json(config.dump());
        note->set_owner(NameIn(names.users, row, "user_id"));
        *note->mutable_create_time() = ToProto(absl::Now());
        return writer.WriteNamedNote(*note, {});
      });
}

}  // namespace drover::importer
