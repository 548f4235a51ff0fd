#include "master/searcher/brackets.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace drover::searcher {
namespace {

// The number of rungs in each bracket, most first.
std::vector<int> RungCounts(const v1::SearcherSpec& spec) {
  std::vector<int> counts(spec.bracket_rungs().begin(), spec.bracket_rungs().end());
  if (counts.empty()) {
    // A rung is only useful if there is time and there are trials left to divide.
    const auto budget = static_cast<double>(std::min(spec.max_time(), spec.max_trials()));
    const int max_rungs = static_cast<int>(std::min<double>(
        spec.max_rungs(), std::floor(std::log(budget) / std::log(spec.divisor())) + 1));
    int min_rungs = (max_rungs - 1) / 2 + 1;
    if (spec.mode() == "aggressive") min_rungs = max_rungs;
    if (spec.mode() == "conservative") min_rungs = 1;
    for (int count = min_rungs; count <= max_rungs; ++count) counts.push_back(count);
  }
  std::ranges::sort(counts, std::greater());
  if (std::ssize(counts) > spec.max_trials()) counts.resize(spec.max_trials());
  return counts;
}

std::vector<int64_t> RungTimes(const v1::SearcherSpec& spec, int count) {
  std::vector<int64_t> times;
  for (int above = count - 1; above >= 0; --above) {
    const double time = static_cast<double>(spec.max_time()) / std::pow(spec.divisor(), above);
    times.push_back(std::max<int64_t>(static_cast<int64_t>(time), 1));
  }
  return times;
}

}  // namespace

std::vector<Bracket> HalvingBrackets(const v1::SearcherSpec& spec) {
  // A trial in a bracket with r rungs trains for r / divisor^(r - 1) of the full time on average.
  const std::vector<int> counts = RungCounts(spec);
  const auto weight = [&](int count) {
    return std::pow(spec.divisor(), count - counts.front()) / count;
  };
  double total = 0;
  for (const int count : counts) total += weight(count);

  std::vector<Bracket> brackets(counts.size());
  int64_t left = spec.max_trials();
  for (size_t i = counts.size(); i-- > 0;) {
    const double share = weight(counts[i]) / total * static_cast<double>(spec.max_trials());
    const int64_t max_trials = left - static_cast<int64_t>(i);
    const int64_t trials =
        i == 0 ? left : std::clamp<int64_t>(static_cast<int64_t>(share), 1, max_trials);
    brackets[i] = {trials, RungTimes(spec, counts[i])};
    left -= trials;
  }
  return brackets;
}

}  // namespace drover::searcher
