#pragma once

#include "master/importer/records.h"
#include "master/importer/report.h"
#include "master/importer/storage.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Brings trials with their metrics, logs and checkpoints.
class TrialImporter {
 public:
  // A trial's attempt gets the identifier `attempt_base` plus the trial's number.
  TrialImporter(Source& source, const StorageLocator& locator, store::ImportWriter& writer,
                store::LogStore& logs, Report& report, int64_t attempt_base)
      : source_(source),
        locator_(locator),
        writer_(writer),
        logs_(logs),
        report_(report),
        attempt_base_(attempt_base) {}

  // Brings all trials of these experiments, and counts them in the experiments' records.
  absl::Status Import(Experiments& experiments);

 private:
  Trial TrialOf(const Json& row, Experiment& experiment);
  // `numbers` is an array, as from NumbersParam.
  absl::Status ImportPage(const std::string& numbers, Experiments& experiments);
  absl::Status WriteRecords(const Trials& trials);

  Source& source_;
  const StorageLocator& locator_;
  store::ImportWriter& writer_;
  store::LogStore& logs_;
  Report& report_;
  const int64_t attempt_base_;
};

}  // namespace drover::importer
