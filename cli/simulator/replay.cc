#include "cli/simulator/replay.h"

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace drover::simulator {
namespace {

// A guess looks at every running job.
constexpr int64_t kMaxGuesses = 5000;

class Replayer {
 public:
  Replayer(const Trace& trace, const core::PoolSettings& pool)
      : jobs_(trace.jobs),
        default_priority_(pool.default_priority),
        scheduler_(MakeScheduler(trace, pool)),
        runs_(jobs_.size()) {
    result_.job_results.resize(jobs_.size());
  }

  ReplayResult Run() && {
    std::vector<int64_t> arrivals(jobs_.size());
    std::iota(arrivals.begin(), arrivals.end(), 0);
    std::ranges::stable_sort(arrivals, {}, [&](int64_t index) { return jobs_[index].arrival; });
    for (auto next = arrivals.begin(); next != arrivals.end() || !stops_.empty();) {
      now_ = std::min({next != arrivals.end() ? jobs_[*next].arrival : absl::InfiniteFuture(),
                       stops_.empty() ? absl::InfiniteFuture() : stops_.begin()->first,
                       scheduler_->wake_time()});
      scheduler_->SetTime(now_);
      while (!stops_.empty() && stops_.begin()->first <= now_)
        Stop(stops_.extract(stops_.begin()).value().second);
      const auto first_arrival = next;
      for (; next != arrivals.end() && jobs_[*next].arrival <= now_; ++next)
        Arrive(*next, next - arrivals.begin());
      scheduler::Plan plan = scheduler_->Schedule();
      for (scheduler::Placement& placement : plan.placements) Start(std::move(placement));
      for (const scheduler::Eviction& eviction : plan.evictions) Evict(Raw(eviction.victim));
      for (auto arrival = first_arrival; arrival != next; ++arrival) {
        if ((arrival - arrivals.begin()) % guess_interval_ == 0) Guess(*arrival);
      }
    }
    for (int64_t index = 0; index < std::ssize(runs_); ++index) {
      if (runs_[index].waiting)
        result_.job_results[index].refusal = scheduler_->Explain(JobId{index}).cause;
    }
    return std::move(result_);
  }

 private:
  struct Progress {
    bool waiting = false;
    // When the job began to wait, or to run.
    absl::Time since;
    absl::Time stop;
    // The running time that remains after `stop`.
    absl::Duration remaining;
    size_t placement = 0;
  };

  void Arrive(int64_t index, int64_t position) {
    const TraceJob& job = jobs_[index];
    result_.job_results[index].refusal = scheduler_->NeverFits(job.demand, job.queue, job.user);
    if (result_.job_results[index].refusal) return;
    const int64_t claimant =
        job.experiment.empty()
            ? index
            : experiments_.try_emplace({job.experiment, job.queue, job.user}, index).first->second;
    scheduler_->AddJob(JobId{index},
                       {scheduler::ClaimantId{claimant}, job.queue, job.user, job.preemptible,
                        false, job.time_limit + job.grace},
                       {.priority = job.priority.value_or(default_priority_),
                        .weight = job.weight,
                        .position = static_cast<double>(position)});
    runs_[index].remaining = std::min(job.length, job.time_limit);
    Wait(index);
  }

  void Guess(int64_t index) {
    if (!runs_[index].waiting) return;
    if (const std::optional<absl::Time> start = scheduler_->GuessStart(JobId{index}))
      result_.job_results[index].guessed_wait = *start - now_;
  }

  void Wait(int64_t index) {
    runs_[index].waiting = true;
    runs_[index].since = now_;
    scheduler_->SetDemand(JobId{index}, jobs_[index].demand);
  }

  void Start(scheduler::Placement placement) {
    const int64_t index = Raw(placement.job);
    Progress& run = runs_[index];
    JobResult& job_result = result_.job_results[index];
    job_result.waited += now_ - run.since;
    if (job_result.preemptions == 0) job_result.first_wait = job_result.waited;
    run = {.since = now_, .stop = now_ + run.remaining, .placement = result_.placements.size()};
    stops_.emplace(run.stop, index);
    result_.placements.push_back(std::move(placement));
  }

  void Evict(int64_t index) {
    Progress& run = runs_[index];
    const absl::Time stop = now_ + jobs_[index].grace;
    if (run.stop <= stop) return;
    ++result_.job_results[index].preemptions;
    stops_.erase({run.stop, index});
    run.remaining = std::exchange(run.stop, stop) - now_;
    stops_.emplace(stop, index);
  }

  void Stop(int64_t index) {
    const Progress& run = runs_[index];
    for (const scheduler::Grant& grant : result_.placements[run.placement].grants)
      scheduler_->Release(JobId{index}, grant);
    result_.job_results[index].held += now_ - run.since;
    result_.job_results[index].end = now_;
    if (run.remaining > absl::ZeroDuration()) return Wait(index);
    scheduler_->NoteFinished(JobId{index});
    scheduler_->RemoveJob(JobId{index});
  }

  const std::vector<TraceJob>& jobs_;
  const int64_t guess_interval_ = std::ssize(jobs_) / kMaxGuesses + 1;
  int default_priority_;
  std::unique_ptr<scheduler::Scheduler> scheduler_;
  std::vector<Progress> runs_;
  absl::btree_set<std::pair<absl::Time, int64_t>> stops_;
  // A claimant has one queue and one user. It is named after its first job.
  absl::flat_hash_map<std::tuple<std::string, std::string, std::string>, int64_t> experiments_;
  absl::Time now_;
  ReplayResult result_;
};

}  // namespace

ReplayResult Replay(const Trace& trace, const core::PoolSettings& pool) {
  return Replayer(trace, pool).Run();
}

}  // namespace drover::simulator
