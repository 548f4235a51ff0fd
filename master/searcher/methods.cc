#include "master/searcher/methods.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "common/base/limits.h"
#include "master/searcher/space.h"

namespace drover::searcher {
namespace {

// Larger counts would lose precision in the arithmetic of brackets.
constexpr double kMaxCount = 1e15;

Schema IntegerAtLeast(double min) { return Schema::Integer().Min(min); }

// Experiment files from before Determined 0.38 give the time as `max_length`.
void ResolveMaxTime(Json& searcher, const Cursor& cursor) {
  const Json length = searcher.value("max_length", Json());
  if (length.is_null() || searcher.contains("max_time")) {
    for (const char* key : {"max_time", "time_metric"}) {
      if (!searcher.contains(key)) cursor[key].Error("is required");
    }
    if (!length.is_null()) cursor["max_length"].Warn("deprecated; overridden by max_time");
    return;
  }
  searcher["max_time"] = length.is_object() ? length.front() : length;
  searcher.emplace("time_metric", length.is_object() ? length.begin().key() : "step");
  if (searcher["max_time"] < 1 || searcher["max_time"] > kMaxCount) {
    return cursor["max_length"].Error("must be from 1 to 1e15");
  }
  cursor["max_length"].Warn(
      absl::StrCat("deprecated; read as max_time: ", searcher["max_time"].dump(),
                   " with time_metric: ", searcher["time_metric"].get<std::string>()));
}

SearchPlan PlanSamples(const v1::ExperimentSpec& spec) {
  return {{{.trials = spec.searcher().max_trials()}}, limits::kConcurrentTrials};
}

SearchPlan PlanGrid(const v1::ExperimentSpec& spec) {
  return {{{.trials = GridSize(spec)}}, limits::kConcurrentTrials};
}

int64_t CappedConcurrency(double trials) {
  return static_cast<int64_t>(std::min<double>(trials, limits::kConcurrentTrials));
}

// PlanHalving and PlanAdaptive run enough trials at once for one to reach the top rung.
SearchPlan PlanHalving(const v1::ExperimentSpec& spec) {
  const std::vector<Bracket> brackets = HalvingBrackets(spec.searcher());
  return {brackets, CappedConcurrency(
                        std::pow(spec.searcher().divisor(), brackets.front().rungs.size() - 1))};
}

SearchPlan PlanAdaptive(const v1::ExperimentSpec& spec) {
  const std::vector<Bracket> brackets = HalvingBrackets(spec.searcher());
  return {brackets, CappedConcurrency(static_cast<double>(brackets.size()) *
                                      std::max(static_cast<double>(brackets.back().trials),
                                               std::floor(spec.searcher().divisor())))};
}

// One bracket, whose rungs begin at `min_time`. Without `max_time` they go on for ever, since the
// script alone knows how long it trains.
SearchPlan PlanFromMinTime(const v1::ExperimentSpec& spec) {
  const v1::SearcherSpec& searcher = spec.searcher();
  SearchPlan plan = PlanSamples(spec);
  if (searcher.min_time() == 0) return plan;
  const double last =
      searcher.max_time() > 0 ? static_cast<double>(searcher.max_time()) : kMaxCount;
  std::vector<int64_t>& rungs = plan.brackets.front().rungs;
  for (auto time = static_cast<double>(searcher.min_time());
       time < last && rungs.size() + 1 < limits::kRungs;) {
    rungs.push_back(static_cast<int64_t>(time));
    time = std::ceil(time * searcher.divisor());
  }
  rungs.push_back(static_cast<int64_t>(last));
  return plan;
}

void CheckEarlyStopping(Json& searcher, const Cursor& cursor) {
  if (!searcher.value("early_stopping", true)) {
    for (const char* key : {"time_metric", "min_time", "max_time", "divisor"}) {
      if (searcher.contains(key)) cursor[key].Error("needs early_stopping: true");
    }
    return;
  }
  searcher.emplace("min_time", 1);
  searcher.emplace("divisor", 3);
  if (searcher.contains("max_time") && searcher["max_time"] < searcher["min_time"])
    cursor["max_time"].Error("must not be below min_time");
}

std::vector<Method> MakeMethods() {
  const Schema length = Schema::Either(Node::Kind::kMap, LengthSchema(1), IntegerAtLeast(0));
  const Schema::Field unused_length = {
      "max_length",
      length.Warn("deprecated, and the master ignores it: the training code decides when to end")};
  const Schema::Field max_trials = {"max_trials", IntegerAtLeast(1).Max(kMaxCount).Required()};
  const Schema rungs = IntegerAtLeast(1).Max(limits::kRungs);
  const Schema single = Schema::Object({{"metric", Schema::String().Required()},
                                        {"smaller_is_better", Schema::Boolean().Default(true)},
                                        {"source_trial_id", Schema::Integer()},
                                        {"source_checkpoint_uuid", Schema::String()}});
  const Schema several =
      single.With({{"max_concurrent_trials",
                    IntegerAtLeast(0).Default(16).Check([](Json& value, const Cursor& cursor) {
                      if (value > limits::kConcurrentTrials) {
                        cursor.Warn(absl::StrCat("at most ", limits::kConcurrentTrials,
                                                 " trials are live at once"));
                      }
                    })}});
  const Schema halving =
      several
          .With({max_trials,
                 {"time_metric", Schema::String()},
                 {"max_time", IntegerAtLeast(1).Max(kMaxCount)},
                 {"divisor", Schema::Number().Above(1).Default(4)},
                 {"stop_once",
                  Schema::Boolean().Warn("has no effect, and Determined 0.38 ignores it too")}})
          .Check(ResolveMaxTime);
  const Schema open_ended = several
                                .With({max_trials,
                                       {"time_metric", Schema::String()},
                                       {"min_time", IntegerAtLeast(1).Max(kMaxCount)},
                                       {"max_time", IntegerAtLeast(1).Max(kMaxCount)},
                                       {"divisor", Schema::Number().Above(1)}})
                                .Check(CheckEarlyStopping);
  return {
      {"single", single.With({unused_length}), Method::kOneSample, PlanSamples},
      {"random", several.With({max_trials, unused_length}), Method::kSamples, PlanSamples},
      {"grid", several.With({unused_length}), Method::kGrid, PlanGrid},
      {"async_halving",
       halving.With({{"num_rungs", rungs.Required()}, {"max_length", LengthSchema(1)}}),
       Method::kSamples, PlanHalving},
      {"adaptive_asha",
       halving.With(
           {{"mode", Schema::Enum({"aggressive", "standard", "conservative"}).Default("standard")},
            {"max_rungs", IntegerAtLeast(1).Default(5)},
            {"bracket_rungs", Schema::ListOf(rungs)},
            {"max_length", length}}),
       Method::kSamples, PlanAdaptive},
      {"asha", open_ended, Method::kSamples, PlanFromMinTime},
      {"tpe", open_ended.With({{"early_stopping", Schema::Boolean().Default(false)}}),
       Method::kLearned, PlanFromMinTime, MakeTpeSampler},
      {"pbt",
       several.With({max_trials,
                     {"population_size", IntegerAtLeast(2).Max(limits::kPopulation).Default(8)},
                     {"replace_fraction", Schema::Number().Above(0).Max(0.5).Default(0.25)}}),
       Method::kLearned, PlanSamples, MakePbtSampler},
      {"external", single.With({max_trials}), Method::kExternal, PlanSamples}};
}

const std::vector<Method>& Methods() {
  static const std::vector<Method> kMethods = MakeMethods();
  return kMethods;
}

}  // namespace

const Method& MethodNamed(const std::string& name) {
  const auto found = std::ranges::find(Methods(), name, &Method::name);
  return found != Methods().end() ? *found : Methods().front();
}

Schema SearcherSchema() {
  std::vector<Schema::Field> cases;
  for (const Method& method : Methods()) cases.push_back({method.name, method.keys});
  return Schema::Custom([current = Schema::Tagged("name", cases)](const Cursor& cursor) {
    const std::string& name = cursor["name"].node().text;
    if (name == "adaptive" || name == "adaptive_simple" || name == "sync_halving" ||
        name == "custom") {
      cursor["name"].Error(name + " was removed from Determined; use " +
                           (name == "custom" ? "external" : "adaptive_asha"));
      return Json();
    }
    return current.Read(cursor);
  });
}

Schema LengthSchema(double min) {
  return Schema::Object({{"batches", IntegerAtLeast(min)},
                         {"records", IntegerAtLeast(min)},
                         {"epochs", IntegerAtLeast(min)}})
      .Check([](Json& length, const Cursor& cursor) {
        if (length.size() != 1)
          cursor.Error("must have exactly one of batches, records and epochs");
      });
}

v1::SearcherSpec SearcherOf(const Json& section) {
  v1::SearcherSpec searcher;
  searcher.set_name(section["name"].get<std::string>());
  searcher.set_metric(section["metric"].get<std::string>());
  searcher.set_smaller_is_better(section["smaller_is_better"]);
  searcher.set_max_trials(section.value(
      "max_trials", int64_t{MethodNamed(searcher.name()).space == Method::kOneSample ? 1 : 0}));
  searcher.set_max_concurrent_trials(section.value("max_concurrent_trials", int64_t{1}));
  searcher.set_time_metric(section.value("time_metric", ""));
  searcher.set_max_time(section.value("max_time", int64_t{0}));
  searcher.set_divisor(section.value("divisor", 0.0));
  searcher.set_min_time(section.value("min_time", int64_t{0}));
  searcher.set_population_size(section.value("population_size", 0));
  searcher.set_replace_fraction(section.value("replace_fraction", 0.0));
  searcher.set_mode(section.value("mode", ""));
  searcher.set_max_rungs(
      static_cast<int>(std::min<int64_t>(section.value("max_rungs", int64_t{0}), limits::kRungs)));
  for (const int rungs : section.value("bracket_rungs", Json::array()))
    searcher.add_bracket_rungs(rungs);
  if (section.contains("num_rungs")) searcher.add_bracket_rungs(section["num_rungs"]);
  return searcher;
}

SearchPlan PlanSearch(const v1::ExperimentSpec& spec) {
  SearchPlan plan = MethodNamed(spec.searcher().name()).plan(spec);
  if (const int64_t limit = spec.searcher().max_concurrent_trials(); limit > 0)
    plan.concurrency = std::min(limit, limits::kConcurrentTrials);
  return plan;
}

std::string HparamsOf(const v1::ExperimentSpec& spec, int64_t number, int draw) {
  return PointOf(spec, MethodNamed(spec.searcher().name()).space == Method::kGrid, number, draw);
}

}  // namespace drover::searcher
