#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <deque>

#include "master/searcher/searcher.h"
#include "tests/support/catch.h"
#include "tests/support/specs.h"

namespace drover::searcher {
namespace {

v1::ExperimentSpec BowlSearch(const std::string& settings, uint32_t seed = 0) {
  v1::ExperimentSpec spec = test::Experiment(absl::StrCat(R"(
hyperparameters:
  x: {type: double, minval: 0, maxval: 1}
  rate: {type: log, base: 10, minval: -4, maxval: 0}
  kind: {type: categorical, vals: [a, b, c]}
searcher: {metric: loss, max_trials: 48, )",
                                                          settings, "}"));
  spec.set_seed(seed);
  return spec;
}

double Bowl(const v1::Trial& trial) {
  const auto point = nlohmann::json::parse(trial.hparams_json());
  return std::pow(point["x"].get<double>() - 0.3, 2) +
         std::pow(std::log10(point["rate"].get<double>()) / 4 + 0.5, 2) +
         (point["kind"] == "b" ? 0 : 0.1);
}

// Runs three trials at a time. With `restarts`, each decision is a new searcher's.
std::deque<v1::Trial> RunSearch(const v1::ExperimentSpec& spec, bool restarts = false) {
  std::deque<v1::Trial> trials;
  std::optional<Searcher> searcher(spec);
  for (size_t finished = 0;; ++finished) {
    if (restarts) {
      searcher.emplace(spec);
      for (size_t i = trials.size(); i-- > 0;) searcher->Restore(trials[i], i < finished);
    }
    for (std::optional<v1::Trial> next; trials.size() < finished + 3 && (next = searcher->Next());)
      trials.push_back(*next);
    if (finished == trials.size()) return trials;
    v1::Trial& trial = trials[finished];
    trial.set_best_value(Bowl(trial));
    trial.set_last_value(Bowl(trial));
    for (int time = 1; time <= 9 && !trial.stopped_early(); ++time)
      trial.set_stopped_early(searcher->Observe(trial, time, Bowl(trial)) == Verdict::kStopEarly);
    searcher->Close(trial, /*failed=*/false);
  }
}

TEST_CASE("a searcher that learns decides the same after any restart", "[master/searcher]") {
  const std::string settings =
      GENERATE("name: tpe", "name: tpe, early_stopping: true", "name: asha", "name: pbt");
  const auto describe = [](const std::deque<v1::Trial>& trials) {
    std::string text;
    for (const v1::Trial& trial : trials)
      absl::StrAppend(&text, trial.hparams_json(), trial.stopped_early(), " ",
                      trial.parent_number(), "\n");
    return text;
  };
  const std::deque<v1::Trial> trials = RunSearch(BowlSearch(settings));
  CHECK(trials.size() == 48);
  CHECK(describe(RunSearch(BowlSearch(settings), /*restarts=*/true)) == describe(trials));
  CHECK(describe(RunSearch(BowlSearch(settings, 1))) != describe(trials));
}

TEST_CASE("tpe finds better points than random search", "[master/searcher]") {
  const auto best = [](const char* settings, uint32_t seed) {
    return std::ranges::min(RunSearch(BowlSearch(settings, seed)), {}, &v1::Trial::best_value)
        .best_value();
  };
  int wins = 0;
  for (uint32_t seed = 0; seed < 20; ++seed)
    wins += best("name: tpe", seed) < best("name: random", seed) ? 1 : 0;
  CHECK(wins >= 15);
}

TEST_CASE("pbt keeps the best, and replaces the worst with changed copies of them",
          "[master/searcher]") {
  const std::deque<v1::Trial> trials = RunSearch(BowlSearch("name: pbt"));
  std::vector<v1::Trial> first(trials.begin(), trials.begin() + 8);
  std::ranges::sort(first, {}, &v1::Trial::last_value);
  for (int place = 0; place < 8; ++place) {
    const v1::Trial& child = trials[8 + place];
    CHECK(child.generation() == 2);
    const auto parent = std::ranges::find(first, child.parent_number(), &v1::Trial::number);
    CHECK(parent - first.begin() < (place < 6 ? 6 : 2));
    CHECK((child.hparams_json() == parent->hparams_json()) == (place < 6));
  }
}

}  // namespace

}  // namespace drover::searcher
