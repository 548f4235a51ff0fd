#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/model/reference.h"
#include "master/importer/search.h"

// Experiments and trials on their way into Drover's database.
namespace drover::importer {

// The agent of imported attempts and checkpoints. Storage is reached through any that is connected.
inline constexpr char kImportedAgent[] = "(determined)";

// The keys of the notes that Determined's routes read.
inline constexpr char kCheckpointNotePrefix[] = "determined/checkpoint/";
inline constexpr char kExternalIdNote[] = "determined/external_id";
inline constexpr char kMetadataNote[] = "determined/metadata";
inline constexpr char kNotesNote[] = "determined/notes";
inline constexpr char kProgressNote[] = "determined/progress";

// Metrics, logs and checkpoints are written once about this much has been gathered.
inline constexpr size_t kBytesPerWrite = 4 * limits::kMiB;

struct Experiment {
  std::string reference() const { return Reference(ExperimentId{record.id()}).ToString(); }

  v1::Experiment record;
  std::shared_ptr<const v1::ExperimentSpec> spec;
  std::string trial_spec_digest;
  SearchReplay search;
  // As Determined has stored it.
  Json config;
  // The bracket of each trial of an adaptive search, by its request identifier.
  Json brackets;
  // Of its only trial, or null.
  Json progress;
};
using Experiments = std::map<int64_t, Experiment>;

// A trial has one attempt, which stands for all of its runs in Determined.
struct Trial {
  Experiment* experiment = nullptr;
  v1::Job job;
  v1::Attempt attempt;
  std::vector<int64_t> rungs;
};
using Trials = std::map<int64_t, Trial>;

template <typename Record>
std::vector<int64_t> NumbersOf(const std::map<int64_t, Record>& records) {
  std::vector<int64_t> numbers;
  numbers.reserve(records.size());
  for (const auto& entry : records) numbers.push_back(entry.first);
  return numbers;
}

// Returns the phase for a state of Determined's. What is unfinished is paused, and what is stopping
// has stopped.
inline v1::Phase PhaseOf(const std::string& state) {
  if (state.ends_with("COMPLETED")) return v1::PHASE_COMPLETED;
  if (state.ends_with("ERROR")) return v1::PHASE_FAILED;
  return state == "ACTIVE" || state == "RUNNING" || state == "PAUSED" ? v1::PHASE_PAUSED
                                                                      : v1::PHASE_CANCELED;
}

// Metrics and checkpoints are placed as if a report file had two lines for each step. A checkpoint
// shares the line of its step's validation, and so is ranked by that.
inline int64_t TrainingOffset(int64_t step) { return 2 * step + 1; }
inline int64_t ValidationOffset(int64_t step) { return 2 * step + 2; }

}  // namespace drover::importer
