#include "master/scheduler/run_times.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace drover::scheduler {
namespace {

constexpr size_t kBuckets = std::tuple_size_v<Histogram>;
// What is left of a job's weight after each later job of the same user and size class.
constexpr float kKept = 0.98F;
// A run that is shorter than this, and than half the mean of its kind, counts only in proportion.
// So it takes real GPU time to wash out a history of long jobs.
constexpr absl::Duration kFullRun = absl::Minutes(10);
// A wider history counts for this many jobs in a narrower one.
constexpr float kPriorJobs = 0.5F;
// The bucket of a job that runs for an hour, which is assumed until one has finished.
constexpr size_t kFirstGuess = 11;

// Classes are for no slots, up to 1, 2, up to 4, up to 8, and so on.
int SizeClassOf(int64_t slot_millis) {
  if (slot_millis == 0) return 0;
  return 1 +
         static_cast<int>(std::bit_width(static_cast<uint64_t>((slot_millis - 1) / kWholeSlot)));
}

double LowestIn(size_t bucket) { return static_cast<double>(int64_t{1} << bucket); }

void Add(Histogram& sum, const Histogram& more, float times) {
  for (size_t bucket = 0; bucket < kBuckets; ++bucket)
    sum.at(bucket) = std::max(sum.at(bucket) + times * more.at(bucket), 0.F);
}

// Zero without any job.
double MeanSecondsOf(const Histogram& counts) {
  double seconds = 0;
  for (size_t bucket = 0; bucket < kBuckets; ++bucket)
    seconds += counts.at(bucket) * 1.5 * LowestIn(bucket);
  return seconds > 0 ? seconds / std::accumulate(counts.begin(), counts.end(), 0.0) : 0;
}

Histogram Blend(Histogram counts, const Histogram& prior) {
  Add(counts, prior, kPriorJobs);
  const float total = std::accumulate(counts.begin(), counts.end(), 0.F);
  for (float& count : counts) count /= total;
  return counts;
}

}  // namespace

void RunTimeEstimator::SetHistory(const std::string& user, const RunTimes& history) {
  for (const auto& [size, counts] : users_[user]) Add(pool_, counts, -1);
  for (const auto& [size, counts] : history) Add(pool_, counts, 1);
  users_[user] = history;
}

void RunTimeEstimator::Observe(RunTimes& history, int64_t slot_millis, absl::Duration time_run) {
  Histogram& counts = history[SizeClassOf(slot_millis)];
  const double full_run = std::min(MeanSecondsOf(counts) / 2, absl::ToDoubleSeconds(kFullRun));
  const auto weight = static_cast<float>(
      full_run > 0 ? std::min(absl::ToDoubleSeconds(time_run) / full_run, 1.0) : 1);
  const float kept = std::pow(kKept, weight);
  Add(pool_, counts, kept - 1);
  for (float& count : counts) count = count < 1e-9F ? 0 : count * kept;
  const auto seconds = static_cast<uint64_t>(std::max<int64_t>(absl::ToInt64Seconds(time_run), 1));
  const size_t bucket = std::min<size_t>(std::bit_width(seconds), kBuckets) - 1;
  counts.at(bucket) += weight;
  pool_.at(bucket) += weight;
}

Histogram RunTimeEstimator::Distribution(const RunTimes& history, int64_t slot_millis) const {
  Histogram first_guess = {};
  first_guess[kFirstGuess] = 1;
  Histogram of_user = {};
  for (const auto& [size, counts] : history) Add(of_user, counts, 1);
  const auto of_size = history.find(SizeClassOf(slot_millis));
  return Blend(of_size != history.end() ? of_size->second : Histogram(),
               Blend(of_user, Blend(pool_, first_guess)));
}

absl::Duration RunTimeEstimator::Mean(const RunTimes& history, int64_t slot_millis) const {
  return absl::Seconds(MeanSecondsOf(Distribution(history, slot_millis)));
}

absl::Duration RunTimeEstimator::MedianLeft(const RunTimes& history, int64_t slot_millis,
                                            absl::Duration elapsed) const {
  Histogram parts = Distribution(history, slot_millis);
  const double so_far = absl::ToDoubleSeconds(elapsed);
  double half = 0;
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    parts.at(bucket) *= static_cast<float>(std::clamp(2 - so_far / LowestIn(bucket), 0.0, 1.0));
    half += parts.at(bucket) / 2;
  }
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) {
    if (parts.at(bucket) > half) {
      const double from = std::max(LowestIn(bucket), so_far);
      return absl::Seconds(std::lerp(from, 2 * LowestIn(bucket), half / parts.at(bucket)) - so_far);
    }
    half -= parts.at(bucket);
  }
  // No job has run this long yet.
  return elapsed;
}

}  // namespace drover::scheduler
