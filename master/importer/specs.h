#pragma once

#include <string>
#include <vector>

#include "master/admission/pipeline.h"
#include "master/importer/storage.h"

namespace drover::importer {

// An experiment as Determined has stored it, with Drover's names for where it belongs.
struct StoredExperiment {
  Json config;
  std::string owner;
  std::string workspace;
  std::string project;
  std::string context_digest;
  bool unmanaged = false;
  int64_t trials = 0;
};

struct Translation {
  v1::ExperimentSpec spec;
  // If set, why Drover would not run it. The spec then describes the experiment, but its trials
  // would only fail.
  std::string refusal;
  std::vector<std::string> warnings;
};

// Turns stored configs into specs. Each is admitted as if its owner had submitted it, so that
// resuming or continuing it gives them nothing that the master's settings forbid.
class SpecTranslator {
 public:
  SpecTranslator(const config::MasterConfig& config, const admission::Pipeline& pipeline,
                 const auth::Directory& directory, const StorageLocator& storage)
      : config_(config), pipeline_(pipeline), directory_(directory), storage_(storage) {}

  absl::StatusOr<Translation> Translate(const StoredExperiment& stored) const;

 private:
  // Returns the file that a user would write for it.
  Json FileOf(const StoredExperiment& stored, std::vector<std::string>& warnings) const;
  absl::Status Admit(const StoredExperiment& stored, formats::ExperimentDraft& draft,
                     std::vector<std::string>& warnings) const;
  // Gives a refused experiment a trial spec that runs nothing of its own.
  absl::Status MakeHistory(const StoredExperiment& stored, const Json& file,
                           v1::ExperimentSpec& spec) const;
  // Sets what the core would on submission.
  void AddScheduling(v1::JobSpec& trial) const;

  const config::MasterConfig& config_;
  const admission::Pipeline& pipeline_;
  const auth::Directory& directory_;
  const StorageLocator& storage_;
};

// Returns the value at `pointer`, or `fallback` if there is none of its type.
template <typename Value>
Value ValueAt(const Json& json, const char* pointer, Value fallback) {
  const Json::json_pointer at(pointer);
  if (!json.contains(at)) return fallback;
  const Json model = fallback;
  return json[at].type() == model.type() || (json[at].is_number() && model.is_number())
             ? json[at].template get<Value>()
             : fallback;
}

}  // namespace drover::importer
