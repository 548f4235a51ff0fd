#include "master/core/jobs/array_table.h"

namespace drover::core {

ArrayOutcome ArrayTable::FinishJob(JobId array, v1::Phase phase) {
  Array& entry = arrays_.at(array);
  entry.outcome.Add({.failed = phase == v1::PHASE_FAILED, .canceled = phase == v1::PHASE_CANCELED});
  entry.outcome.unfinished = --entry.unfinished_jobs > 0;
  const ArrayOutcome outcome = entry.outcome;
  if (!outcome.unfinished) arrays_.erase(array);
  return outcome;
}

std::optional<ArrayOutcome> ArrayTable::OutcomeOf(JobId array) const {
  const auto found = arrays_.find(array);
  return found == arrays_.end() ? std::nullopt : std::optional(found->second.outcome);
}

bool ArrayTable::TakeTurn(JobId array, JobId job, size_t limit) {
  Array& entry = arrays_.at(array);
  if (entry.running.size() < limit) entry.running.insert(job);
  const bool runs = entry.running.contains(job);
  runs ? void(entry.waiting.erase(job)) : void(entry.waiting.insert(job));
  return runs;
}

std::optional<JobId> ArrayTable::EndTurn(JobId array, JobId job, size_t limit) {
  const auto found = arrays_.find(array);
  if (found == arrays_.end()) return std::nullopt;
  Array& entry = found->second;
  entry.running.erase(job);
  entry.waiting.erase(job);
  if (entry.waiting.empty() || entry.running.size() >= limit) return std::nullopt;
  const JobId next = entry.waiting.extract(entry.waiting.begin()).value();
  entry.running.insert(next);
  return next;
}

bool ArrayTable::WaitsForTurn(JobId array, JobId job) const {
  const auto found = arrays_.find(array);
  return found != arrays_.end() && found->second.waiting.contains(job);
}

}  // namespace drover::core
