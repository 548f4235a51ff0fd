#include "cli/simulator/fill.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "master/searcher/space.h"

namespace drover::simulator {

absl::Status Resample(Trace& trace, double load, uint64_t seed) {
  std::vector<TraceJob>& jobs = trace.jobs;
  uint64_t draws = 0;
  const auto random_below = [&](size_t bound) { return searcher::Mix(seed, ++draws) % bound; };
  const int64_t goal = std::llround(load * static_cast<double>(trace.slot_millis()));
  int64_t requested = 0;
  for (const TraceJob& job : jobs) requested += job.slot_millis();
  if (requested == 0)
    return Invalid("no task asks for a GPU, so no number of them fills the cluster");

  for (const size_t original_count = jobs.size(); requested < goal;) {
    if (jobs.size() == limits::kTraceJobs)
      return Invalid("that load needs more than ", limits::kTraceJobs, " tasks");
    TraceJob copy = jobs[random_below(original_count)];
    absl::StrAppend(&copy.name, "-copy-", jobs.size() - original_count + 1);
    requested += copy.slot_millis();
    jobs.push_back(std::move(copy));
  }
  for (size_t left = jobs.size(); left > 1; --left)
    std::swap(jobs[left - 1], jobs[random_below(left)]);
  for (; requested > goal; jobs.pop_back()) requested -= jobs.back().slot_millis();
  return absl::OkStatus();
}

FillResult Fill(const Trace& trace, const core::PoolSettings& pool) {
  const std::unique_ptr<scheduler::Scheduler> scheduler = MakeScheduler(trace, pool);
  FillResult result;
  for (int64_t index = 0; index < std::ssize(trace.jobs); ++index) {
    const TraceJob& job = trace.jobs[index];
    scheduler->AddJob(JobId{index}, {scheduler::ClaimantId{index}, job.queue, job.user}, {});
    scheduler->SetDemand(JobId{index}, job.demand);
    scheduler::Plan plan = scheduler->Schedule();
    if (plan.placements.empty()) {
      scheduler->RemoveJob(JobId{index});
    } else {
      result.placements.push_back(std::move(plan.placements.front()));
      result.slot_millis += job.slot_millis();
    }
  }
  return result;
}

}  // namespace drover::simulator
