#pragma once

#include <absl/strings/string_view.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/config/diagnostics.h"
#include "drover/v1/cluster.pb.h"
#include "master/core/types.h"
#include "master/scheduler/scheduler.h"

// A cluster and its work, as CSV files. docs/operating/simulator.md lists the columns.
namespace drover::simulator {

struct TraceJob {
  int64_t slot_millis() const;

  std::string name;
  scheduler::Demand demand;
  std::string user;
  std::string queue;
  // Jobs with the same experiment are one claimant.
  std::string experiment;
  std::optional<int> priority;
  double weight = 1;
  bool preemptible = false;
  absl::Duration time_limit = absl::InfiniteDuration();
  absl::Duration grace;
  // `arrival` and `length` are set only in a timed trace.
  absl::Time arrival;
  absl::Duration length;
};

struct Trace {
  int64_t slot_millis() const;

  std::vector<v1::AgentInfo> nodes;
  std::vector<TraceJob> jobs;
};

// Each parses one CSV file. The result is complete only if `diagnostics` has no error.
std::vector<v1::AgentInfo> ReadNodes(absl::string_view text, const std::string& file_name,
                                     Diagnostics& diagnostics);
std::vector<TraceJob> ReadJobs(absl::string_view text, const std::string& file_name, bool timed,
                               Diagnostics& diagnostics);

// The master's own scheduler, for a pool with the trace's nodes. Nodes are numbered as in the
// trace. Queues that only the trace names are added, without quotas.
std::unique_ptr<scheduler::Scheduler> MakeScheduler(const Trace& trace,
                                                    const core::PoolSettings& pool);

}  // namespace drover::simulator
