#include "master/store/renaming.h"

#include <map>

#include "common/base/digest.h"
#include "common/model/reference.h"
#include "drover/v1/experiment.pb.h"
#include "master/store/webhooks.h"

namespace drover::store {
namespace {

// A new value for the column "owner" or "workspace", and for the records' field of that name.
struct Renaming {
  template <typename Record>
  void ApplyTo(Record& record) const {
    column == "owner" ? record.set_owner(name) : record.set_workspace(name);
  }
  void ApplyTo(v1::JobSpec& spec) const {
    if (column == "workspace") spec.set_workspace(name);
    if (column == "owner" && !spec.secrets_owner().empty()) spec.set_secrets_owner(name);
  }
  void ApplyTo(v1::Attempt& attempt) const { attempt.set_owner(name); }

  std::string column;
  std::string name;
};

// Rewrites the rows that meet `condition`, in which $1 is `value`. `edit` gets each record first.
template <typename Record>
absl::Status Rewrite(Database& database, const char* table, const std::string& condition,
                     const Param& value, const Renaming& renaming,
                     absl::FunctionRef<absl::Status(Record&)> edit) {
  for (int64_t after = 0;;) {
    ASSIGN_OR_RETURN(const Rows rows,
                     database.Query(absl::StrCat("SELECT record, live FROM ", table, " WHERE ",
                                                 condition, " AND id > $2 ORDER BY id LIMIT 1000"),
                                    {value, after}));
    if (rows.empty()) return absl::OkStatus();
    Columns<3> columns;
    for (const Row& row : rows) {
      Record record;
      RETURN_IF_ERROR(row.ParseInto(0, record));
      if (row.Boolean(1))
        return absl::FailedPreconditionError(
            absl::StrCat(absl::string_view(table).substr(0, strlen(table) - 1), "/", record.id(),
                         " has not finished; wait for it or kill it first"));
      RETURN_IF_ERROR(edit(record));
      renaming.ApplyTo(record);
      std::string digest;
      if constexpr (std::is_same_v<Record, v1::Job>) digest = record.spec_digest();
      columns.AddRow(after = record.id(), record, digest);
    }
    Params params = {renaming.name};
    columns.MoveInto(params);
    RETURN_IF_ERROR(
        database
            .Query(absl::StrCat(
                       "UPDATE ", table, " stored SET record = given.record, ", renaming.column,
                       " = $1", std::is_same_v<Record, v1::Job> ? ", spec_digest = digest" : "",
                       " FROM unnest($2::bigint[], $3::bytea[], $4::text[]) given (id, record, "
                       "digest) WHERE stored.id = given.id"),
                   params)
            .status());
  }
}

// Stores a changed copy of the spec, and returns its digest.
absl::StatusOr<std::string> CopySpec(Database& database, const std::string& digest,
                                     const Renaming& renaming) {
  ASSIGN_OR_RETURN(std::vector<v1::JobSpec> specs,
                   ParseRecords<v1::JobSpec>(
                       database.Query("SELECT spec FROM job_specs WHERE digest = $1", {digest})));
  renaming.ApplyTo(specs.at(0));
  std::string changed = DigestOf(specs[0]);
  RETURN_IF_ERROR(database
                      .Query(R"(
      INSERT INTO job_specs (digest, labels, log_retention_days, name, context, spec)
      SELECT $2, labels, log_retention_days, name, context, $3 FROM job_specs WHERE digest = $1
      ON CONFLICT DO NOTHING)",
                             {digest, changed, BytesParam(specs[0].SerializeAsString())})
                      .status());
  return changed;
}

absl::Status RewriteJobs(Database& database, const std::string& condition, const Param& value,
                         const Renaming& renaming) {
  std::map<std::string, std::string> digests;
  return Rewrite<v1::Job>(database, "jobs", condition, value, renaming, [&](v1::Job& job) {
    std::string& digest = digests[job.spec_digest()];
    if (digest.empty()) {
      ASSIGN_OR_RETURN(digest, CopySpec(database, job.spec_digest(), renaming));
    }
    job.set_spec_digest(digest);
    return absl::OkStatus();
  });
}

absl::Status RewriteExperiments(Database& database, const std::string& condition,
                                const Param& value, const Renaming& renaming) {
  return Rewrite<v1::Experiment>(
      database, "experiments", condition, value, renaming, [&](const v1::Experiment& experiment) {
        ASSIGN_OR_RETURN(
            std::vector<v1::ExperimentSpec> specs,
            ParseRecords<v1::ExperimentSpec>(database.Query(
                "SELECT spec FROM experiment_specs WHERE id = $1", {experiment.id()})));
        renaming.ApplyTo(*specs.at(0).mutable_trial());
        return database
            .Query("UPDATE experiment_specs SET spec = $2 WHERE id = $1",
                   {experiment.id(), BytesParam(specs[0].SerializeAsString())})
            .status();
      });
}

absl::Status RenameInColumn(Database& database, const char* table, const char* column,
                            const std::string& from, const std::string& to) {
  return database
      .Query(absl::StrCat("UPDATE ", table, " SET ", column, " = $2 WHERE ", column, " = $1"),
             {from, to})
      .status();
}

absl::Status CheckNoObjects(Database& database, const char* condition, const std::string& name) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(absl::StrCat("SELECT key FROM objects WHERE ",
                                                                condition, " LIMIT 1"),
                                                   {name}));
  return rows.empty() ? absl::OkStatus()
                      : absl::FailedPreconditionError(rows[0].Text(0) +
                                                      " has the old name in it; delete that first");
}

}  // namespace

absl::Status RenameOwner(Database& database, const std::string& from, const std::string& to) {
  const Renaming renaming = {"owner", to};
  RETURN_IF_ERROR(CheckNoObjects(database, "owner = $1", from));
  RETURN_IF_ERROR(RewriteExperiments(database, "owner = $1", from, renaming));
  RETURN_IF_ERROR(RewriteJobs(database, "owner = $1", from, renaming));
  RETURN_IF_ERROR(Rewrite<v1::Attempt>(database, "attempts", "owner = $1", from, renaming,
                                       [](v1::Attempt&) { return absl::OkStatus(); }));
  for (const char* table :
       {"checkpoints", "uploads", "receipts", "notes", "models", "templates", "deleted_usage"})
    RETURN_IF_ERROR(RenameInColumn(database, table, "owner", from, to));
  ASSIGN_OR_RETURN(std::vector<v1::Webhook> webhooks, ListWebhooks(database));
  for (v1::Webhook& webhook : webhooks) {
    if (webhook.owner() != from) continue;
    webhook.set_owner(to);
    RETURN_IF_ERROR(UpdateWebhook(database, webhook.id(), webhook));
  }
  return RenameInColumn(database, "model_versions", "username", from, to);
}

absl::Status RenameWorkspace(Database& database, const std::string& from, const std::string& to) {
  const Renaming renaming = {"workspace", to};
  RETURN_IF_ERROR(
      CheckNoObjects(database, "split_part(key, '/', 2) = $1 AND key LIKE '%/%/%'", from));
  RETURN_IF_ERROR(RewriteExperiments(database, "workspace = $1", from, renaming));
  RETURN_IF_ERROR(RewriteJobs(database, "workspace = $1", from, renaming));
  for (const char* table : {"models", "templates", "webhooks", "deleted_usage"})
    RETURN_IF_ERROR(RenameInColumn(database, table, "workspace", from, to));
  return RenameInColumn(database, "notes", "about", "workspace/" + from, "workspace/" + to);
}

absl::Status MoveProjectNotes(Database& database, int64_t project, const std::string& from,
                              const std::string& to) {
  return database
      .Query("UPDATE notes SET about = $2 WHERE about = $1 AND key LIKE $3",
             {"workspace/" + from, "workspace/" + to, absl::StrCat("%/project-notes/", project)})
      .status();
}

absl::Status MoveExperiment(Database& database, ExperimentId id, const std::string& workspace) {
  const Renaming renaming = {"workspace", workspace};
  RETURN_IF_ERROR(RewriteExperiments(database, "id = $1", Raw(id), renaming));
  return RewriteJobs(database, "experiment_id > 0 AND experiment_id = $1", Raw(id), renaming);
}

}  // namespace drover::store
