#pragma once

#include "master/importer/names.h"
#include "master/importer/specs.h"
#include "master/importer/trials.h"

namespace drover::importer {

// Brings experiments with their code and their trials.
class ExperimentImporter {
 public:
  ExperimentImporter(Source& source, const Names& names, const SpecTranslator& translator,
                     const StorageLocator& locator, TrialImporter& trials,
                     store::ImportWriter& writer, Report& report)
      : source_(source),
        names_(names),
        translator_(translator),
        locator_(locator),
        trials_(trials),
        writer_(writer),
        report_(report) {}

  // Brings the next few experiments whose numbers are above `last`, each of them whole, and
  // advances `last` past them. Returns false if there were none.
  absl::StatusOr<bool> ImportNext(int64_t& last);

 private:
  // Stores the experiment's code, and returns its digest, or "" if it has none.
  absl::StatusOr<std::string> ImportContext(const Json& row, const std::string& owner);
  absl::StatusOr<Experiment> ExperimentOf(const Json& row);
  void SetPhase(const Json& row, const Translation& translation, v1::Experiment& record);
  absl::Status Write(const std::vector<Json>& rows, const Experiments& experiments);

  Source& source_;
  const Names& names_;
  const SpecTranslator& translator_;
  const StorageLocator& locator_;
  TrialImporter& trials_;
  store::ImportWriter& writer_;
  Report& report_;
};

}  // namespace drover::importer
