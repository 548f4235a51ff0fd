#include "master/importer/search.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "master/searcher/space.h"

namespace drover::importer {
namespace {

// Determined works through a grid from its last point to its first.
void ReverseGrid(v1::ExperimentSpec& spec) {
  for (v1::Hyperparameter& axis : *spec.mutable_hyperparameters()) {
    if (axis.has_real_range()) {
      v1::Hyperparameter::RealRange& range = *axis.mutable_real_range();
      const double min = range.min();
      range.set_min(range.max());
      range.set_max(min);
      continue;
    }
    v1::ExperimentSpec alone;
    *alone.add_hyperparameters() = axis;
    alone.mutable_hyperparameters(0)->clear_path();
    v1::Hyperparameter::Choices reversed;
    for (int64_t number = searcher::GridSize(alone); number > 0; --number)
      reversed.add_values_json(searcher::PointOf(alone, /*on_grid=*/true, number, 0));
    *axis.mutable_choices() = std::move(reversed);
  }
}

// The same for points that differ only by rounding.
std::string KeyOf(const Json& hparams) {
  Json flat = hparams.flatten();
  for (Json& value : flat) {
    if (value.is_number()) value = absl::StrFormat("%.7g", value.get<double>());
  }
  return flat.dump();
}

void AddConstants(const Json& values, const v1::Hyperparameter& parent, v1::ExperimentSpec& spec) {
  for (const auto& [name, value] : values.get_ref<const Json::object_t&>()) {
    v1::Hyperparameter axis = parent;
    axis.add_path(name);
    if (value.is_object() && !value.empty()) {
      AddConstants(value, axis, spec);
    } else {
      axis.mutable_choices()->add_values_json(value.dump());
      *spec.add_hyperparameters() = std::move(axis);
    }
  }
}

}  // namespace

void FixHyperparameters(const Json& hparams, v1::ExperimentSpec& spec) {
  spec.clear_hyperparameters();
  AddConstants(hparams, {}, spec);
}

SearchReplay::SearchReplay(v1::ExperimentSpec& spec, int64_t trials)
    : brackets_(searcher::PlanSearch(spec).brackets), placed_(brackets_.size()) {
  for (const searcher::Bracket& bracket : brackets_) last_added_ += bracket.trials;
  // Determined replaces a trial whose hyperparameters were invalid, and keeps both.
  planned_ = spec.trial().unmanaged() ? trials : std::max(last_added_, trials);
  spec.mutable_searcher()->set_more_trials(std::max<int64_t>(trials - last_added_, 0));
  if (spec.searcher().name() != "grid" || trials >= planned_) return;
  ReverseGrid(spec);
  for (int64_t number = 1; number <= trials; ++number)
    done_points_.insert(KeyOf(Json::parse(searcher::HparamsOf(spec, number))));
}

const std::vector<int64_t>& SearchReplay::Place(std::optional<size_t> bracket, v1::Trial& trial) {
  const auto fullness = [&](size_t index) {
    return static_cast<double>(placed_[index]) / static_cast<double>(brackets_[index].trials);
  };
  size_t chosen = 0;
  for (size_t index = 1; index < brackets_.size(); ++index) {
    if (fullness(index) < fullness(chosen)) chosen = index;
  }
  if (bracket && *bracket < brackets_.size() && fullness(*bracket) < 1) chosen = *bracket;
  if (fullness(chosen) >= 1) {
    trial.set_number(++last_added_);
    return brackets_.front().rungs;
  }
  int64_t number = ++placed_[chosen];
  for (size_t index = 0; index < chosen; ++index) number += brackets_[index].trials;
  trial.set_number(number);
  return brackets_[chosen].rungs;
}

bool SearchReplay::IsExpected(const Json& hparams) const {
  return done_points_.empty() || done_points_.contains(KeyOf(hparams));
}

}  // namespace drover::importer
