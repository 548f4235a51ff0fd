#pragma once

#include <memory>
#include <string>
#include <vector>

#include "drover/v1/note.pb.h"
#include "master/core/types.h"
#include "master/store/database.h"
#include "master/store/logs.h"
#include "master/store/metric_writer.h"
#include "master/store/models.h"

namespace drover::store {

// Writes imported history in the core's place. It holds the leader's lock, and writes through the
// same connection, so a master that takes over ends the import. It is always in a transaction, and
// what has not been committed is undone when it goes. Not thread-safe.
//
// For a dry run it takes no lock, its Write calls do nothing, and Commit rolls back.
class ImportWriter {
 public:
  // `source` identifies the cluster that the history comes from. Fails if a master is running.
  static absl::StatusOr<std::unique_ptr<ImportWriter>> Open(const std::string& options,
                                                            const std::string& migrations,
                                                            std::string source, bool dry_run);

  // The current transaction.
  Database& database() { return transaction_; }
  const std::string& cluster_id() const { return cluster_id_; }

  struct Progress {
    bool begun = false;
    // All experiments up to this one have arrived.
    int64_t last_experiment = 0;
    bool finished = false;
  };
  absl::StatusOr<Progress> ReadProgress();
  // Each is a problem and its subject.
  using Findings = std::vector<core::NamePair>;
  absl::StatusOr<Findings> ReadFindings();
  // Commits all that has been written, together with the progress and the new findings.
  absl::Status Commit(const Progress& progress, const Findings& findings);
  absl::Status RollBack() { return connection_->Run("ROLLBACK; BEGIN"); }

  // Returns references to the first few of these jobs and experiments that exist. The arguments are
  // arrays, as from NumbersParam.
  absl::StatusOr<std::vector<std::string>> FindTaken(const std::string& jobs,
                                                     const std::string& experiments);
  // Makes new jobs and experiments get numbers above these, and sets `last.attempt` identifiers of
  // attempts aside. Returns the identifier before the first of those.
  absl::StatusOr<int64_t> Reserve(core::Counters last);

  // Inserts or replaces the records. Webhooks do not hear of them.
  absl::Status WriteRecords(const core::Records& records);
  // Protects written checkpoints from clean-up, and marks some of them as deleted.
  absl::Status WriteCheckpointStates(const std::vector<std::string>& all,
                                     const std::vector<std::string>& deleted);
  absl::Status WriteArchived(ExperimentId id);
  absl::Status WriteLogRetention(JobId id, int64_t days);
  absl::Status WriteContext(const std::string& digest, absl::string_view archive,
                            const std::string& owner);
  absl::Status WriteLogs(LogStore& logs, const std::vector<AgentReport>& pieces);

  absl::Status WriteMetrics(MetricBatch metrics);

  // What it is about, key, JSON and owner. A note that exists stays as it is.
  using Notes = Columns<4>;
  absl::Status WriteNotes(Notes notes);

  // Whether any workspace has a note with this key, such as "model/resnet".
  absl::StatusOr<bool> HasNamedNote(const std::string& key);
  // In a dry run, every checkpoint counts as written.
  absl::StatusOr<bool> HasCheckpoint(const std::string& id);
  // Writes a model or a template, with the note's owner and times.
  absl::Status WriteNamedNote(const v1::Note& note, const HeldCheckpoints& held);

 private:
  ImportWriter(std::unique_ptr<Connection> connection, std::string source, bool dry_run);

  absl::Status TakeLead(const std::string& migrations);
  absl::Status Write(const std::string& sql, const Params& params);

  std::unique_ptr<Connection> connection_;
  Database transaction_;
  const std::string source_;
  const bool dry_run_;
  std::string cluster_id_;
  int64_t commit_number_ = 0;
};

}  // namespace drover::store
