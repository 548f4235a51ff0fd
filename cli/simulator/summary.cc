#include "cli/simulator/summary.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "common/base/text.h"
#include "common/config/csv.h"

namespace drover::simulator {
namespace {

using nlohmann::ordered_json;

double Rounded(double value) { return std::round(value * 1000) / 1000; }
double Percent(double part, double whole) { return whole > 0 ? Rounded(100 * part / whole) : 0; }
double Gpus(int64_t slot_millis) {
  return static_cast<double>(slot_millis) / scheduler::kWholeSlot;
}

// `values` must be sorted.
double Quantile(const std::vector<double>& values, double part) {
  if (values.empty()) return 0;
  return Rounded(values[std::llround(std::ceil(part * static_cast<double>(values.size()))) - 1]);
}

void AddDistribution(const std::string& name, std::vector<double>& seconds, ordered_json& figures) {
  std::ranges::sort(seconds);
  double mean = 0;
  for (const double each : seconds) mean += each / static_cast<double>(seconds.size());
  figures["mean_" + name + "_seconds"] = Rounded(mean);
  for (const auto& [prefix, part] :
       {std::pair("median_", 0.5), {"p90_", 0.9}, {"p99_", 0.99}, {"longest_", 1}})
    figures[prefix + name + "_seconds"] = Quantile(seconds, part);
}

// Returns the most GPUs of the job's size class, which is 0 or a power of two.
uint64_t SizeClassOf(const TraceJob& job) {
  const auto gpus = static_cast<uint64_t>(std::ceil(Gpus(job.slot_millis())));
  return gpus == 0 ? 0 : std::bit_ceil(gpus);
}

void AddGuessErrors(const ReplayResult& result, ordered_json& summary) {
  std::vector<double> errors;
  double close = 0;
  for (const JobResult& job : result.job_results) {
    if (!job.guessed_wait || job.refusal) continue;
    const auto [shorter, longer] = std::minmax(*job.guessed_wait, job.first_wait);
    errors.push_back(absl::ToDoubleSeconds(longer - shorter));
    close += longer <= 2 * shorter + absl::Minutes(1) ? 1 : 0;
  }
  std::ranges::sort(errors);
  summary["start_guesses"] = errors.size();
  summary["median_guess_error_seconds"] = Quantile(errors, 0.5);
  summary["guesses_within_factor_2_percent"] = Percent(close, static_cast<double>(errors.size()));
}

// Sums over a set of jobs that ran.
struct Totals {
  void Add(const TraceJob& job, const JobResult& job_result) {
    waits.push_back(absl::ToDoubleSeconds(job_result.first_wait));
    delays.push_back(
        absl::ToDoubleSeconds(job_result.end - job.arrival - std::min(job.length, job.time_limit)));
    preemptions += job_result.preemptions;
    gpu_hours += Gpus(job.slot_millis()) * absl::ToDoubleHours(job_result.held);
    gpu_hours_waited += Gpus(job.slot_millis()) * absl::ToDoubleHours(job_result.waited);
  }

  ordered_json Figures() {
    ordered_json figures = {{"jobs_run", waits.size()},
                            {"gpu_hours", Rounded(gpu_hours)},
                            {"preemptions", preemptions}};
    AddDistribution("wait", waits, figures);
    AddDistribution("delay", delays, figures);
    return figures;
  }

  std::vector<double> waits;
  std::vector<double> delays;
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
  std::map<uint64_t, Totals> sizes;
  Fairness among_jobs;
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();
  for (size_t i = 0; i < trace.jobs.size(); ++i) {
    const TraceJob& job = trace.jobs[i];
    const JobResult& job_result = result.job_results[i];
    if (job_result.refusal) continue;
    Totals job_totals;
    for (Totals* totals :
         {&job_totals, &all, &users[job.user], &queues[job.queue], &sizes[SizeClassOf(job)]})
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
  summary["sizes"] = ordered_json::array();
  for (auto& [most, totals] : sizes) {
    const std::string name = most > 2 ? absl::StrCat(most / 2 + 1, " to ", most, " GPUs")
                                      : Count(static_cast<int64_t>(most), "GPU");
    summary["sizes"].emplace_back(ordered_json{{"name", name}}).update(totals.Figures());
  }
  AddGuessErrors(result, summary);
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
