#include "cli/simulator/summary.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/config/csv.h"

namespace drover::simulator {
namespace {

using nlohmann::ordered_json;

double Rounded(double value) { return std::round(value * 1000) / 1000; }
double Percent(double part, double whole) { return whole > 0 ? Rounded(100 * part / whole) : 0; }
double Gpus(int64_t slot_millis) {
  return static_cast<double>(slot_millis) / scheduler::kWholeSlot;
}

// Sums over a set of jobs that ran.
struct Totals {
  void Add(const TraceJob& job, const JobResult& job_result) {
    waits.push_back(absl::ToDoubleSeconds(job_result.first_wait));
    preemptions += job_result.preemptions;
    gpu_hours += Gpus(job.slot_millis()) * absl::ToDoubleHours(job_result.held);
    gpu_hours_waited += Gpus(job.slot_millis()) * absl::ToDoubleHours(job_result.waited);
  }

  ordered_json Figures() {
    std::ranges::sort(waits);
    const auto quantile = [&](double part) {
      return waits.empty()
                 ? 0
                 : Rounded(waits[std::llround(std::ceil(part * static_cast<double>(waits.size()))) -
                                 1]);
    };
    double mean = 0;
    for (const double wait : waits) mean += wait / static_cast<double>(waits.size());
    return {{"jobs_run", waits.size()},
            {"gpu_hours", Rounded(gpu_hours)},
            {"preemptions", preemptions},
            {"mean_wait_seconds", Rounded(mean)},
            {"median_wait_seconds", quantile(0.5)},
            {"p99_wait_seconds", quantile(0.99)},
            {"longest_wait_seconds", quantile(1)}};
  }

  std::vector<double> waits;
  int64_t preemptions = 0;
  double gpu_hours = 0;
  double gpu_hours_waited = 0;
};

// Jain's fairness index over the share of its demand that each job, user or queue was served.
class Fairness {
 public:
  void Add(const Totals& totals) {
    if (totals.gpu_hours == 0) return;
    const double served = totals.gpu_hours / (totals.gpu_hours + totals.gpu_hours_waited);
    sum_ += served;
    squares_ += served * served;
    ++count_;
  }
  double index() const { return count_ == 0 ? 1 : Rounded(sum_ * sum_ / (count_ * squares_)); }

 private:
  double sum_ = 0;
  double squares_ = 0;
  double count_ = 0;
};

}  // namespace

ordered_json Summarize(const Trace& trace, const FillResult& result) {
  return {{"nodes", trace.nodes.size()},
          {"gpus", trace.slot_millis() / scheduler::kWholeSlot},
          {"jobs", trace.jobs.size()},
          {"jobs_placed", result.placements.size()},
          {"gpus_allocated", Gpus(result.slot_millis)},
          {"gpus_allocated_percent", Percent(Gpus(result.slot_millis), Gpus(trace.slot_millis()))}};
}

ordered_json Summarize(const Trace& trace, const ReplayResult& result) {
  Totals all;
  std::map<std::string, Totals> users;
  std::map<std::string, Totals> queues;
  Fairness among_jobs;
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();
  for (size_t i = 0; i < trace.jobs.size(); ++i) {
    const TraceJob& job = trace.jobs[i];
    const JobResult& job_result = result.job_results[i];
    if (job_result.refusal) continue;
    Totals job_totals;
    for (Totals* totals : {&job_totals, &all, &users[job.user], &queues[job.queue]})
      totals->Add(job, job_result);
    among_jobs.Add(job_totals);
    first = std::min(first, job.arrival);
    last = std::max(last, job_result.end);
  }
  const double hours = first < last ? absl::ToDoubleHours(last - first) : 0;
  ordered_json summary = {{"nodes", trace.nodes.size()},
                          {"gpus", trace.slot_millis() / scheduler::kWholeSlot},
                          {"jobs", trace.jobs.size()}};
  summary.update(all.Figures());
  summary["span_hours"] = Rounded(hours);
  summary["utilisation_percent"] = Percent(all.gpu_hours, hours * Gpus(trace.slot_millis()));
  summary["fairness_among_jobs"] = among_jobs.index();
  for (const auto& [kind, groups] : {std::pair("users", &users), {"queues", &queues}}) {
    Fairness fairness;
    ordered_json figures = ordered_json::array();
    for (auto& [name, totals] : *groups) {
      fairness.Add(totals);
      figures.emplace_back(ordered_json{{"name", name}}).update(totals.Figures());
    }
    summary[std::string("fairness_among_") + kind] = fairness.index();
    summary[kind] = figures;
  }
  return summary;
}

std::string PlacementsCsv(const Trace& trace, const std::vector<scheduler::Placement>& placements) {
  std::string text = CsvLine({"name", "node", "gpus"});
  for (const scheduler::Placement& placement : placements) {
    for (const scheduler::Grant& grant : placement.grants) {
      text += CsvLine({trace.jobs[Raw(placement.job)].name, trace.nodes[Raw(grant.node)].name(),
                       absl::StrJoin(grant.slots, "|")});
    }
  }
  return text;
}

}  // namespace drover::simulator
