#include "master/searcher/searcher.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "master/searcher/retention.h"
#include "master/searcher/space.h"
#include "tests/support/catch.h"
#include "tests/support/dice.h"
#include "tests/support/specs.h"

namespace drover::searcher {
namespace {

v1::ExperimentSpec Halving(const std::string& settings) {
  return test::Experiment(
      "hyperparameters: {x: {type: double, minval: 0, maxval: 1}}\n"
      "searcher: {metric: loss, time_metric: t, " +
      settings + "}");
}

std::vector<std::pair<int64_t, std::vector<int64_t>>> BracketsOf(const v1::ExperimentSpec& spec) {
  std::vector<std::pair<int64_t, std::vector<int64_t>>> brackets;
  for (const Bracket& bracket : PlanSearch(spec).brackets)
    brackets.emplace_back(bracket.trials, bracket.rungs);
  return brackets;
}

TEST_CASE("random points stay in range, cover it, and follow from the seed", "[master/searcher]") {
  v1::ExperimentSpec spec = test::Experiment(R"(
hyperparameters:
  bare: [1, {a: 2}]
  nested: {depth: {type: int, minval: -1, maxval: 1}, nothing: {type: const, val: null}, empty: {}}
  rate: {type: log, base: 10, minval: -4, maxval: -2}
  drop: {type: double, minval: 0.25, maxval: 0.5}
  kind: {type: categorical, vals: [a, 2]}
  wide: {type: int, minval: -9223372036854775807, maxval: 9223372036854775807}
searcher: {name: random, metric: m, max_trials: 400})");
  std::set<nlohmann::json> seen;
  int small_rates = 0;
  for (int number = 1; number <= 400; ++number) {
    const auto point = nlohmann::json::parse(HparamsOf(spec, number));
    REQUIRE((point["rate"] >= 1e-4 && point["rate"] <= 1e-2 && point["drop"] >= 0.25 &&
             point["drop"] <= 0.5));
    REQUIRE(point["bare"].dump() == R"([1,{"a":2}])");
    small_rates += point["rate"] < 1e-3 ? 1 : 0;
    seen.insert(nlohmann::json::array({point["nested"], point["kind"]}));
  }
  CHECK(seen.size() == 6);
  CHECK(seen.begin()->dump() == R"([{"depth":-1,"empty":{},"nothing":null},2])");
  CHECK(small_rates == Approx(200).margin(40));
  const std::string first = HparamsOf(spec, 1);
  spec.set_seed(1);
  CHECK(HparamsOf(spec, 1) != first);
}

TEST_CASE("a grid has every combination once, with both ends", "[master/searcher]") {
  const v1::ExperimentSpec spec = test::Experiment(R"(
hyperparameters:
  a: {type: int, minval: 0, maxval: 1, count: 9}
  b: {type: log, base: 10, minval: 0, maxval: 2, count: 3}
  c: {type: double, minval: 1, maxval: 2, count: 1}
searcher: {name: grid, metric: m})");
  REQUIRE(GridSize(spec) == 6);
  CHECK(HparamsOf(spec, 1) == R"({"a":0,"b":1.0,"c":1.5})");
  CHECK(HparamsOf(spec, 2) == R"({"a":0,"b":10.0,"c":1.5})");
  CHECK(HparamsOf(spec, 6) == R"({"a":1,"b":100.0,"c":1.5})");
}

TEST_CASE("a grid too large to count still starts at once", "[master/searcher]") {
  std::string file =
      "searcher: {name: grid, metric: m, max_concurrent_trials: 2}\nhyperparameters:\n";
  for (const char name : std::string("abcd")) {
    file += std::string("  ") + name +
            ": {type: int, minval: 1, maxval: 1000000000, count: 1000000000}\n";
  }
  const v1::ExperimentSpec spec = test::Experiment(file);
  Searcher searcher(spec);
  CHECK(searcher.Next().value_or(v1::Trial()).hparams_json() == R"({"a":1,"b":1,"c":1,"d":1})");
  CHECK(searcher.Next().value_or(v1::Trial()).hparams_json() == R"({"a":1,"b":1,"c":1,"d":2})");
  CHECK_FALSE(searcher.Next());
}

TEST_CASE("the three modes make Determined's brackets", "[master/searcher]") {
  const std::string adaptive =
      "name: adaptive_asha, max_time: 64, max_trials: 100, max_rungs: 3, mode: ";
  using Brackets = decltype(BracketsOf({}));
  CHECK(BracketsOf(Halving(adaptive + "aggressive")) == Brackets{{100, {4, 16, 64}}});
  CHECK(BracketsOf(Halving(adaptive + "standard")) == Brackets{{73, {4, 16, 64}}, {27, {16, 64}}});
  CHECK(BracketsOf(Halving(adaptive + "conservative")) ==
        Brackets{{64, {4, 16, 64}}, {24, {16, 64}}, {12, {64}}});
  CHECK(BracketsOf(Halving("name: adaptive_asha, max_time: 64, max_trials: 3")) ==
        Brackets{{3, {64}}});
  CHECK(BracketsOf(Halving("name: adaptive_asha, max_time: 9, max_trials: 2, divisor: 3, "
                           "bracket_rungs: [1, 3, 2]")) == Brackets{{1, {1, 3, 9}}, {1, {3, 9}}});
}

TEST_CASE("a trial goes on only if it is among the best at its rung", "[master/searcher]") {
  const bool smaller = GENERATE(true, false);
  const v1::ExperimentSpec spec = Halving(
      "name: async_halving, num_rungs: 2, divisor: 2, max_time: 8, max_trials: 9,"
      " smaller_is_better: " +
      std::string(smaller ? "true" : "false"));
  Searcher searcher(spec);
  v1::Trial trial;
  const auto next_gets = [&](double loss) {
    trial = searcher.Next().value_or(v1::Trial());
    REQUIRE(searcher.Observe(trial, 3, NAN) == Verdict::kContinue);
    return searcher.Observe(trial, 4, smaller ? loss : -loss);
  };
  CHECK(next_gets(5) == Verdict::kContinue);
  CHECK(next_gets(6) == Verdict::kStopEarly);
  CHECK(next_gets(NAN) == Verdict::kStopEarly);
  CHECK(next_gets(5.5) == Verdict::kContinue);  // Second of four.
  CHECK(searcher.Observe(trial, 4, NAN) ==
        Verdict::kContinue);  // It resumed, and passed the rung again.
  CHECK(searcher.Observe(trial, 8, 1) == Verdict::kFullTime);
}

TEST_CASE("a searcher rebuilt from its trials decides as one that never stopped",
          "[master/searcher]") {
  const v1::ExperimentSpec spec = Halving(
      "name: adaptive_asha, max_time: 27, divisor: 3, max_trials: 60,"
      " mode: conservative, max_concurrent_trials: 5");
  const auto history = [&](bool restarts) {
    test::Dice dice(1);
    Searcher searcher(spec);
    std::vector<v1::Trial> live;
    std::vector<v1::Trial> finished;
    std::string decisions;
    while (finished.size() < 60) {
      if (restarts) {
        searcher = Searcher(spec);
        for (const v1::Trial& trial : live) searcher.Restore(trial, false);
        for (const v1::Trial& trial : finished) searcher.Restore(trial, true);
      }
      while (std::optional<v1::Trial> trial = searcher.Next()) live.push_back(*trial);
      REQUIRE((!live.empty() && live.size() <= 5));
      std::swap(dice.Pick(live), live.back());
      v1::Trial& trial = live.back();
      trial.set_time(trial.time() + 1);
      const bool fails = dice.OneIn(40);
      if (!fails && searcher.Observe(trial, trial.time(), dice.Below(50)) == Verdict::kContinue)
        continue;
      searcher.Close(trial, fails);
      decisions += trial.ShortDebugString() + "\n";
      finished.push_back(trial);
      live.pop_back();
    }
    CHECK_FALSE(searcher.Next());
    return decisions;
  };
  CHECK(history(true) == history(false));
}

TEST_CASE("clean-up keeps the best and the latest", "[master/searcher]") {
  std::vector<v1::Checkpoint> checkpoints;
  const auto add = [&](const char* id, int64_t job, std::optional<double> loss) {
    v1::Checkpoint& checkpoint = checkpoints.emplace_back();
    checkpoint.mutable_location()->set_id(id);
    checkpoint.set_job_id(job);
    checkpoint.set_report_offset(std::ssize(checkpoints));
    if (loss) checkpoint.set_value(*loss);
  };
  add("a1", 1, 0.2), add("a2", 1, 0.1), add("a3", 1, 0.3), add("a4", 1, std::nullopt);
  add("b1", 2, NAN), add("b2", 2, 0.5), add("b3", 2, 0.6);
  const auto unwanted = [&](int experiment_best, int trial_best, int trial_latest) {
    v1::ExperimentSpec spec;
    spec.mutable_searcher()->set_smaller_is_better(true);
    spec.mutable_retention()->set_experiment_best(experiment_best);
    spec.mutable_retention()->set_trial_best(trial_best);
    spec.mutable_retention()->set_trial_latest(trial_latest);
    const std::vector<std::string> ids = UnwantedCheckpoints(spec, checkpoints);
    return std::set(ids.begin(), ids.end());
  };
  CHECK(unwanted(0, 1, 1) == std::set<std::string>{"a1", "a3", "b1"});
  CHECK(unwanted(2, 0, 0) == std::set<std::string>{"a3", "b1", "b2", "b3"});
  CHECK(unwanted(0, 0, 3) == std::set<std::string>{"a1"});
}

}  // namespace
}  // namespace drover::searcher
