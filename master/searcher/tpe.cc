// The tree-structured Parzen estimator. Trials are divided into good ones and the rest, and each
// group gives a density over all hyperparameters together. Of some candidates from the good
// density, the one that is likeliest under it, relative to the other, is suggested.

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <set>
#include <tuple>
#include <vector>

#include "master/searcher/sampler.h"
#include "master/searcher/searcher.h"
#include "master/searcher/space.h"

namespace drover::searcher {
namespace {

constexpr double kGoodFraction = 0.12;
constexpr size_t kMaxGoodTrials = 25;
constexpr int kCandidates = 24;
// These two bound the time that a suggestion takes. Beyond them, only the latest count.
constexpr size_t kMaxOtherTrials = 250;
constexpr int kMaxRandomTries = 50;

// A hyperparameter that has more than one value.
struct Axis {
  int index;
  bool categorical;
  // As CountValues gives it.
  double values;
};

// A mixture of the uniform distribution and one kernel for each point.
class Density {
 public:
  Density(const std::vector<Axis>& axes, std::vector<const UnitPoint*> points,
          std::vector<double> weights, std::vector<double> widths)
      : axes_(axes),
        points_(std::move(points)),
        weights_(std::move(weights)),
        widths_(std::move(widths)),
        total_weight_(std::accumulate(weights_.begin(), weights_.end(), kUniformWeight)) {
    for (size_t kernel = 0; kernel < points_.size(); ++kernel) {
      double& scale = log_scales_.emplace_back(std::log(weights_[kernel]));
      for (size_t i = 0; i < axes_.size(); ++i) {
        if (axes_[i].categorical) continue;
        const double center = (*points_[kernel])[axes_[i].index];
        const double reach = widths_[i] * std::numbers::sqrt2;
        const double mass_inside = (std::erf((1 - center) / reach) + std::erf(center / reach)) / 2;
        scale -= std::log(mass_inside * reach / std::numbers::inv_sqrtpi);
      }
    }
  }

  void Sample(Random& random, UnitPoint& point) const {
    size_t kernel = 0;
    for (double rest = random.Uniform() * total_weight_;
         kernel < points_.size() && rest >= weights_[kernel];)
      rest -= weights_[kernel++];
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      double& value = point[axis.index];
      if (kernel == points_.size() || (axis.categorical && random.Uniform() < widths_[i])) {
        value = random.Uniform();
      } else {
        const double center = (*points_[kernel])[axis.index];
        do {
          value = axis.categorical ? center : center + widths_[i] * random.Normal();
        } while (value < 0 || value > 1);
      }
      if (axis.values > 0)
        value = (std::min(std::floor(value * axis.values), axis.values - 1) + 0.5) / axis.values;
    }
  }

  double LogAt(const UnitPoint& point) const {
    std::vector<double> logs = log_scales_;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      const double if_same = std::log((1 - widths_[i]) * axis.values + widths_[i]);
      const double if_other = std::log(widths_[i]);
      for (size_t kernel = 0; kernel < points_.size(); ++kernel) {
        const double distance = (point[axis.index] - (*points_[kernel])[axis.index]) / widths_[i];
        logs[kernel] += !axis.categorical ? -distance * distance / 2
                        : distance == 0   ? if_same
                                          : if_other;
      }
    }
    logs.push_back(std::log(kUniformWeight));
    const double largest = std::ranges::max(logs);
    double sum = 0;
    for (const double value : logs) sum += std::exp(value - largest);
    return largest + std::log(sum / total_weight_);
  }

 private:
  static constexpr double kUniformWeight = 1;

  const std::vector<Axis>& axes_;
  std::vector<const UnitPoint*> points_;
  std::vector<double> weights_;
  // By axis: a standard deviation or, for a category, the chance of drawing it anew.
  std::vector<double> widths_;
  double total_weight_;
  std::vector<double> log_scales_;
};

class TpeSampler : public Sampler {
 public:
  explicit TpeSampler(const v1::ExperimentSpec& spec)
      : spec_(spec), random_trials_(std::clamp<int64_t>(spec.searcher().max_trials() / 5, 4, 10)) {
    for (int index = 0; index < spec.hyperparameters_size(); ++index) {
      const v1::Hyperparameter& axis = spec.hyperparameters(index);
      if (CountValues(axis) != 1) axes_.push_back({index, axis.has_choices(), CountValues(axis)});
    }
  }

  void Record(const v1::Trial& trial, bool finished) override {
    tried_.insert(points_[trial.number()] = ToUnitPoint(spec_, trial.hparams_json()));
    if (!finished || !trial.has_best_value()) return;
    // A trial that was stopped early ranks behind all that got further.
    ranking_.emplace(trial.stopped_early() ? -trial.rung_values_size() : INT_MIN,
                     Loss(spec_.searcher(), trial.best_value()), trial.number());
  }

  bool Suggest(v1::Trial& trial) const override {
    Random random(spec_.seed(), trial.number());
    std::optional<UnitPoint> point;
    if (trial.number() > random_trials_ && ranking_.size() >= 2) point = BestCandidate(random);
    for (int draw = 0; !point; ++draw) {
      point = ToUnitPoint(spec_, PointOf(spec_, /*on_grid=*/false, trial.number(), draw));
      if (tried_.contains(*point) && draw < kMaxRandomTries) point.reset();
    }
    trial.set_hparams_json(FromUnitPoint(spec_, *point));
    return true;
  }

  bool gains_by_waiting() const override { return std::ssize(points_) >= random_trials_; }

 private:
  // Returns nothing if every candidate has been tried before.
  std::optional<UnitPoint> BestCandidate(Random& random) const {
    const size_t good_count = std::min(
        static_cast<size_t>(std::ceil(kGoodFraction * static_cast<double>(ranking_.size()))),
        kMaxGoodTrials);
    std::set<int64_t> good_numbers;
    std::vector<const UnitPoint*> good;
    std::vector<double> weights;
    for (auto entry = ranking_.begin(); good.size() < good_count; ++entry) {
      // Weights fall with the rank, and are 2 on average.
      weights.push_back(4 * static_cast<double>(good_count - good.size()) /
                        static_cast<double>(good_count + 1));
      good_numbers.insert(std::get<2>(*entry));
      good.push_back(&points_.at(std::get<2>(*entry)));
    }
    // Trials that still run are among the rest, which keeps the next one away from them.
    std::vector<const UnitPoint*> rest;
    for (auto entry = points_.rbegin(); entry != points_.rend() && rest.size() < kMaxOtherTrials;
         ++entry) {
      if (!good_numbers.contains(entry->first)) rest.push_back(&entry->second);
    }
    const std::vector<double> widths = WidthsFor(good);
    const Density good_density(axes_, good, weights, widths);
    const Density rest_density(axes_, rest, std::vector<double>(rest.size(), 1), widths);

    std::optional<UnitPoint> best;
    double best_score = -HUGE_VAL;
    UnitPoint candidate = *good.front();
    for (int count = 0; count < kCandidates; ++count) {
      good_density.Sample(random, candidate);
      if (tried_.contains(candidate)) continue;
      const double score = good_density.LogAt(candidate) - rest_density.LogAt(candidate);
      if (score > best_score) std::tie(best, best_score) = std::pair(candidate, score);
    }
    return best;
  }

  // Kernels are as wide as the good points are spread, with a floor that falls as results come in.
  std::vector<double> WidthsFor(const std::vector<const UnitPoint*>& good) const {
    const auto count = static_cast<double>(good.size());
    const double floor = std::clamp(2.5 / static_cast<double>(ranking_.size()), 0.01, 0.25);
    std::vector<double> widths;
    for (const Axis& axis : axes_) {
      double mean = 0;
      double variance = 0;
      for (const UnitPoint* point : good) mean += (*point)[axis.index] / count;
      for (const UnitPoint* point : good)
        variance += std::pow((*point)[axis.index] - mean, 2) / count;
      widths.push_back(axis.categorical ? 1 / (1 + count / 2)
                                        : std::max({0.8 * std::sqrt(variance), floor,
                                                    axis.values > 0 ? 0.4 / axis.values : 0}));
    }
    return widths;
  }

  const v1::ExperimentSpec& spec_;
  const int64_t random_trials_;
  std::vector<Axis> axes_;
  // By trial number.
  std::map<int64_t, UnitPoint> points_;
  std::set<UnitPoint> tried_;
  // The finished trials that have a value, best first. The last element is the trial's number.
  std::set<std::tuple<int, double, int64_t>> ranking_;
};

}  // namespace

std::unique_ptr<Sampler> MakeTpeSampler(const v1::ExperimentSpec& spec) {
  return std::make_unique<TpeSampler>(spec);
}

}  // namespace drover::searcher
