#pragma once

#include <absl/time/time.h>

#include <atomic>
#include <functional>
#include <map>
#include <stop_token>

#include "agent/metrics/event_file.h"
#include "agent/metrics/output_parser.h"
#include "agent/runtime/attempt_folder.h"

namespace drover::agent {

// Collects the metrics that a task writes to TensorBoard's event files, or prints.
//
// Entries are appended to a file, and then the state is replaced, with that file's new size. So a
// later agent goes on with each value collected exactly once. A search's metric comes from one
// source only: the task's own reports, else event files, else its output.
//
// The two accessors may be called on any thread, and the rest on one at a time.
class MetricCollector {
 public:
  // `collected` is called whenever there are new entries.
  MetricCollector(const AttemptFolder& folder, std::function<void()> collected);

  // Before the task starts: the event files that exist now are from other attempts, or the context.
  void SkipExistingFiles(const Fd& work);
  // Collects from time to time, until it is stopped.
  void Follow(const std::stop_token& stop);
  // Collects the rest, once the task has ended.
  void Finish();

  // How much of kCollectedFile is valid.
  int64_t collected_bytes() const { return collected_bytes_; }
  // The log before this offset is no longer needed.
  int64_t log_offset() const { return log_offset_; }

 private:
  // The folders in which event files are looked for, by the first part of a path.
  using Roots = std::map<std::string, Fd>;

  void Collect(bool last);
  Roots OpenRoots() const;
  // Adds the event files that are new to the state.
  void FindEventFiles(const Roots& roots);
  void ReadEventFiles(const Roots& roots);
  void AddScalars(const std::string& path, const std::vector<Scalar>& scalars);
  bool IsMetric(const std::string& key, const MetricName& name);
  void ReadOutput(const Roots& roots, bool last);
  // Whether a printed value may be the first of the metric, or has to wait for event files.
  bool MayUseOutput(const Roots& roots, bool last);
  // Notes the names of the metrics that the task reports itself.
  void ReadReports();
  bool IsReported(const std::string& name) const;
  bool reads_output() const;
  void Add(v1::ReportEntry entry);
  void Commit();

  const AttemptFolder& folder_;
  const v1::MetricCollection& settings_;
  const std::function<void()> collected_;
  const MetricName metric_name_;
  std::optional<OutputParser> parser_;
  v1::CollectorState state_;
  bool changed_ = false;
  // Entries that are yet to be committed, as in kCollectedFile.
  std::string pending_;
  // Event files that this attempt has written to.
  bool has_new_events_ = false;
  bool warned_of_limit_ = false;
  absl::Time start_time_;
  absl::Time next_search_time_ = absl::InfinitePast();
  absl::Time first_printed_time_ = absl::InfiniteFuture();
  std::atomic<int64_t> collected_bytes_ = 0;
  std::atomic<int64_t> log_offset_ = 0;
};

}  // namespace drover::agent
