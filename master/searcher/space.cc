#include "master/searcher/space.h"

#include <absl/numeric/int128.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace drover::searcher {
namespace {

using nlohmann::json;

// The count can be 2^64, so it needs 128 bits.
absl::int128 IntegersIn(const v1::Hyperparameter::IntRange& range) {
  return absl::int128(range.max()) - range.min() + 1;
}

int64_t PointsOn(const v1::Hyperparameter& axis) {
  if (axis.has_choices()) return axis.choices().values_json_size();
  if (axis.has_real_range()) return axis.real_range().count();
  const auto& range = axis.int_range();
  return static_cast<int64_t>(std::min<absl::int128>(range.count(), IntegersIn(range)));
}

json RealAt(const v1::Hyperparameter::RealRange& range, double fraction) {
  const double value = std::lerp(range.min(), range.max(), fraction);
  return range.base() > 0 ? std::pow(range.base(), value) : value;
}

// Points are evenly spaced and include both ends. A single one is in the middle.
json GridValue(const v1::Hyperparameter& axis, int64_t point) {
  if (axis.has_choices()) return json::parse(axis.choices().values_json(static_cast<int>(point)));
  const int64_t gaps = PointsOn(axis) - 1;
  const long double fraction = gaps == 0 ? 0.5L : static_cast<long double>(point) / gaps;
  if (axis.has_real_range()) return RealAt(axis.real_range(), static_cast<double>(fraction));
  const auto& range = axis.int_range();
  return std::llround(range.min() + fraction * static_cast<long double>(IntegersIn(range) - 1));
}

json RandomValue(const v1::Hyperparameter& axis, uint64_t random) {
  const auto below = [random](absl::int128 bound) {
    return absl::Uint128High64(absl::uint128(random) * absl::uint128(bound));
  };
  if (axis.has_choices()) return GridValue(axis, static_cast<int64_t>(below(PointsOn(axis))));
  if (axis.has_real_range()) {
    return RealAt(axis.real_range(), static_cast<double>(random >> 11) * 0x1p-53);
  }
  return static_cast<int64_t>(axis.int_range().min() + below(IntegersIn(axis.int_range())));
}

}  // namespace

int64_t GridSize(const v1::ExperimentSpec& spec) {
  // Leaves room to count on, as for the trials that replace invalid ones.
  constexpr int64_t kLargest = int64_t{1} << 62;
  int64_t size = 1;
  for (const v1::Hyperparameter& axis : spec.hyperparameters()) {
    if (__builtin_mul_overflow(size, PointsOn(axis), &size) || size > kLargest) return kLargest;
  }
  return size;
}

std::string PointOf(const v1::ExperimentSpec& spec, bool on_grid, int64_t number, int draw) {
  json hparams = json::object();
  int64_t rest = number - 1;
  // Backwards, so that in a grid the last hyperparameter changes fastest.
  for (int i = spec.hyperparameters_size() - 1; i >= 0; --i) {
    const v1::Hyperparameter& axis = spec.hyperparameters(i);
    json* value = &hparams;
    for (const std::string& key : axis.path()) value = &(*value)[key];
    if (on_grid) {
      *value = GridValue(axis, rest % PointsOn(axis));
      rest /= PointsOn(axis);
    } else {
      *value = RandomValue(axis, Mix(Mix(spec.seed(), number), i + (int64_t{draw} << 32)));
    }
  }
  return hparams.dump();
}

UnitPoint ToUnitPoint(const v1::ExperimentSpec& spec, const std::string& hparams_json) {
  const json hparams = json::parse(hparams_json);
  UnitPoint point;
  for (const v1::Hyperparameter& axis : spec.hyperparameters()) {
    const json* value = &hparams;
    for (const std::string& key : axis.path()) value = &value->at(key);
    if (axis.has_real_range()) {
      const auto& range = axis.real_range();
      const double linear = range.base() > 0
                                ? std::log(value->get<double>()) / std::log(range.base())
                                : value->get<double>();
      const double fraction = (linear / 2 - range.min() / 2) / (range.max() / 2 - range.min() / 2);
      point.push_back(std::isnan(fraction) ? 0.5 : std::clamp(fraction, 0.0, 1.0));
      continue;
    }
    const auto& choices = axis.choices().values_json();
    const double index =
        axis.has_choices()
            ? static_cast<double>(std::find(choices.begin(), choices.end(), value->dump()) -
                                  choices.begin())
            : static_cast<double>(absl::int128(value->get<int64_t>()) - axis.int_range().min());
    point.push_back((index + 0.5) / CountValues(axis));
  }
  return point;
}

std::string FromUnitPoint(const v1::ExperimentSpec& spec, const UnitPoint& point) {
  json hparams = json::object();
  for (int i = 0; i < spec.hyperparameters_size(); ++i) {
    json* value = &hparams;
    for (const std::string& key : spec.hyperparameters(i).path()) value = &(*value)[key];
    *value = RandomValue(spec.hyperparameters(i),
                         static_cast<uint64_t>(std::clamp(point[i], 0.0, 1 - 0x1p-53) * 0x1p64));
  }
  return hparams.dump();
}

double CountValues(const v1::Hyperparameter& axis) {
  if (axis.has_real_range()) return 0;
  return axis.has_choices() ? axis.choices().values_json_size()
                            : static_cast<double>(IntegersIn(axis.int_range()));
}

double Random::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

uint64_t Mix(uint64_t seed, uint64_t value) {
  // SplitMix64: output number `value` of the generator that starts at a scrambled `seed`.
  const auto scramble = [](uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  };
  return scramble(scramble(seed) + (value + 1) * 0x9e3779b97f4a7c15);
}

}  // namespace drover::searcher
