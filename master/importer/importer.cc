#include "master/importer/importer.h"

#include <absl/strings/str_join.h>
#include <spdlog/spdlog.h>

#include <iostream>

#include "master/importer/accounts.h"
#include "master/importer/experiments.h"
#include "master/importer/models.h"
#include "master/importer/omissions.h"
#include "master/importer/workspaces.h"
#include "master/store/usage.h"

namespace drover::importer {
namespace {

// The experiments that are still to come, and their trials.
constexpr char kRemaining[] = R"(
  WITH remaining AS (SELECT id FROM experiments WHERE id > $1::bigint AND state::text <> 'DELETING')
  SELECT coalesce(array_agg(id), '{}')::text, (SELECT coalesce(array_agg(id), '{}')::text FROM remaining),
    count(*), max(id) FROM runs WHERE experiment_id IN (SELECT id FROM remaining))";

// A sequence also remembers the numbers of deleted work, which papers may still cite.
constexpr char kLastNumbers[] = R"(
  WITH given AS (SELECT format('%I.%I', schemaname, sequencename) AS name, last_value FROM pg_sequences)
  SELECT greatest((SELECT max(id) FROM runs),
      (SELECT last_value FROM given WHERE name = pg_get_serial_sequence('runs', 'id'))),
    greatest((SELECT max(id) FROM experiments),
      (SELECT last_value FROM given WHERE name = pg_get_serial_sequence('experiments', 'id'))))";

// Its first transaction has the directory and the counters, and its last the models. Those between
// have whole experiments, so a master can start on whatever an interruption leaves.
class Import {
 public:
  Import(const config::MasterConfig& config, Source& source, store::ImportWriter& writer,
         const auth::Vault& vault, Report& report)
      : config_(config),
        source_(source),
        writer_(writer),
        vault_(vault),
        report_(report),
        directory_(writer.database(), config.rbac) {}

  absl::Status Run() {
    ASSIGN_OR_RETURN(progress_, writer_.ReadProgress());
    ASSIGN_OR_RETURN(const int64_t attempt_base, ReserveNumbers());
    ASSIGN_OR_RETURN(names_, Names::Read(source_, report_));
    RETURN_IF_ERROR(ImportDirectory());
    RETURN_IF_ERROR(ReportOmissions(source_, report_));
    const store::AuditRecord audit = {store::NewAudit("drover-master --import-determined")->entry};
    RETURN_IF_ERROR(store::WriteAudit(writer_.database(), {&audit}));
    RETURN_IF_ERROR(Commit());

    RETURN_IF_ERROR(LiftRestrictions());
    RETURN_IF_ERROR(ImportExperiments(attempt_base));
    if (progress_.finished) return absl::OkStatus();
    RETURN_IF_ERROR(ImportModels(source_, names_, writer_, report_));
    RETURN_IF_ERROR(ImportTemplates(source_, names_, writer_, report_));
    RETURN_IF_ERROR(ReportQuotas());
    progress_.finished = true;
    return Commit();
  }

 private:
  absl::Status Commit() { return writer_.Commit(progress_, report_.TakeNew()); }

  // Returns the identifier after which those of the trials' attempts begin.
  absl::StatusOr<int64_t> ReserveNumbers() {
    ASSIGN_OR_RETURN(const store::Rows rows,
                     source_.Query(kRemaining, {progress_.last_experiment}));
    const store::Row& remaining = rows.at(0);
    ASSIGN_OR_RETURN(const std::vector<std::string> taken,
                     writer_.FindTaken(remaining.Text(0), remaining.Text(1)));
    if (!taken.empty())
      return absl::FailedPreconditionError(absl::StrCat(
          "experiments and trials keep their numbers, but Drover has given some to other work, "
          "such "
          "as ",
          absl::StrJoin(taken, ", "),
          "; nothing was changed; remove that work with drover delete, or import into a new "
          "database"));
    report_.ExpectTrials(remaining.Integer(2));
    ASSIGN_OR_RETURN(const store::Rows last, source_.Query(kLastNumbers));
    return writer_.Reserve({last.at(0).Integer(0), last.at(0).Integer(1), remaining.Integer(3)});
  }

  absl::Status ImportDirectory() {
    return directory_.Change(nullptr, [&](auth::DirectoryTransaction& transaction) {
      DirectoryEdit edit(transaction, !progress_.begun);
      RETURN_IF_ERROR(ImportAccounts(source_, names_, edit, report_));
      return ImportWorkspaces(source_, names_, config_, vault_, edit, writer_, report_);
    });
  }

  // Archived flags, pools' bindings and policies are for new work. The change that lifts them is
  // rolled back, and so stays only in `directory_`, against which the history is admitted.
  absl::Status LiftRestrictions() {
    RETURN_IF_ERROR(
        directory_.Change(nullptr, [](auth::DirectoryTransaction& transaction) -> absl::Status {
          for (const v1::DirectoryEntry* known : transaction.view().All("workspace")) {
            ASSIGN_OR_RETURN(v1::DirectoryEntry * entry,
                             transaction.Edit("workspace", known->workspace().name()));
            entry->clear_policies();
            v1::Workspace& workspace = *entry->mutable_workspace();
            workspace.clear_archived();
            workspace.clear_pools();
            for (v1::Project& project : *workspace.mutable_projects()) project.clear_archived();
          }
          if (const auto cluster = transaction.Edit("cluster", "settings"); cluster.ok())
            (*cluster)->clear_policies();
          return absl::OkStatus();
        }));
    return writer_.RollBack();
  }

  absl::Status ImportExperiments(int64_t attempt_base) {
    store::Database& database = writer_.database();
    const Reloadable settings(config_);
    // Admission asks the core only about other work, which these specs never name. So the engine
    // never runs.
    engine::Engine engine(config_.core, {}, {.probe = absl::OkStatus});
    engine.Stop();
    const authz::Authorizer authorizer(settings, /*signing_key=*/"", database, directory_, engine);
    const admission::Pipeline pipeline(settings, database, directory_, vault_, authorizer);
    StorageLocator locator(config_, vault_);
    RETURN_IF_ERROR(locator.ReadBackends(source_));
    const SpecTranslator translator(config_, pipeline, directory_, locator);
    const Json& logging = config_.At("/logging");
    const auto logs = logging["type"] == "elastic"
                          ? store::MakeElasticLogs(database, logging, writer_.cluster_id())
                          : store::MakePostgresLogs(database);
    TrialImporter trials(source_, locator, writer_, *logs, report_, attempt_base);
    ExperimentImporter experiments(source_, names_, translator, locator, trials, writer_, report_);
    while (true) {
      report_.ShowProgress();
      ASSIGN_OR_RETURN(const bool any, experiments.ImportNext(progress_.last_experiment));
      if (!any) return absl::OkStatus();
      progress_.finished = false;
      RETURN_IF_ERROR(Commit());
    }
  }

  absl::Status ReportQuotas() {
    ASSIGN_OR_RETURN(const store::StoredByUser totals, store::CountStoredBytes(writer_.database()));
    for (const auto& [user, stored] : totals) {
      if (directory_.Get("user/" + user).user().admin()) continue;
      for (const auto& [key, used] : {std::pair("database_bytes", stored.database_bytes()),
                                      {"storage_bytes", stored.storage_bytes()}}) {
        if (used > config_.At("/user_limits")[key].get<int64_t>())
          report_.Add("user " + user,
                      absl::StrCat("their history is over user_limits.", key,
                                   ", so they can submit nothing until that is raised"));
      }
    }
    return absl::OkStatus();
  }

  const config::MasterConfig& config_;
  Source& source_;
  store::ImportWriter& writer_;
  const auth::Vault& vault_;
  Report& report_;
  auth::Directory directory_;
  Names names_;
  store::ImportWriter::Progress progress_;
};

}  // namespace

absl::Status ImportDetermined(const config::MasterConfig& config, const std::string& url,
                              bool dry_run) {
  ASSIGN_OR_RETURN(Source source, Source::Open(url));
  ASSIGN_OR_RETURN(const auto writer, store::ImportWriter::Open(config.database, config.migrations,
                                                                source.cluster_id(), dry_run));
  ASSIGN_OR_RETURN(const auth::Vault vault,
                   auth::Vault::Open(config.secret_key_file, writer->cluster_id()));
  ASSIGN_OR_RETURN(const Report::Findings earlier, writer->ReadFindings());
  Report report(earlier);
  absl::Status status;
  try {
    status = Import(config, source, *writer, vault, report).Run();
  } catch (const Json::exception& error) {
    status = absl::DataLossError(
        absl::StrCat("Determined's database has a value of an unexpected type: ", error.what()));
  }
  if (absl::IsUnavailable(status))
    return absl::UnavailableError(MessageOf(status) + "; run the import again, and it goes on");
  RETURN_IF_ERROR(status);
  report.Print(dry_run, /*all_subjects=*/spdlog::should_log(spdlog::level::debug), std::cout);
  return absl::OkStatus();
}

}  // namespace drover::importer
