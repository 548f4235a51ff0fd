#pragma once

#include <absl/status/statusor.h>
#include <absl/time/clock.h>
#include <nlohmann/json.hpp>

#include <string>

#include "common/net/route.h"
#include "drover/v1/api.pb.h"

// The benchmarks that Python is too slow to drive. Each returns its results by name.
namespace drover::bench {

using Results = absl::StatusOr<nlohmann::json>;

// How to reach a running master.
struct MasterEndpoint {
  Route route;
  std::string user_token;
  std::string agent_token;
};

// Measures placements per second in the scheduler alone, with this fitting policy.
Results MeasurePlacements(const std::string& fitting, int nodes);
// Measures the time per event in the core alone, with this many jobs queued.
Results MeasureEvents(int queued);
// Simulates this many days of 400 nodes that fail, through the core, and measures the goodput.
Results MeasureGoodput(int days, bool self_healing);
// Measures submissions per second, as concurrent clients submit this many distinct jobs. A
// dependent job waits for job/1, and has the same context.
Results MeasureSubmissions(const MasterEndpoint& master, int jobs, bool dependent);
// Measures how long `agents` fake agents take to join over `connections` connections, and to run
// `jobs` jobs.
Results MeasureFleet(const MasterEndpoint& master, int agents, int connections, int jobs,
                     absl::Duration job_length);

// Lets searchers.py drive a searcher. Each line of input is JSON: an experiment file to begin a
// search, {} to ask for a trial, or a trial's "number" and "value" to finish it.
Results ServeSearches();

// A job that runs `script` on one slot.
v1::JobSpec ShellJob(const std::string& script);
// An agent with 8 GPUs.
v1::AgentInfo GpuAgent(int number);

inline double SecondsSince(absl::Time time) { return absl::ToDoubleSeconds(absl::Now() - time); }

}  // namespace drover::bench
