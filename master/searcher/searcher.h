#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "drover/v1/experiment.pb.h"
#include "master/searcher/methods.h"

namespace drover::searcher {

enum class Verdict {
  kContinue,
  // Others did better at the same rung.
  kStopEarly,
  // The trial has trained for `max_time`.
  kFullTime,
};

// A metric as a number for which smaller is better. NaN is the worst there is.
double Loss(const v1::SearcherSpec& spec, double value);

// Chooses trials, and stops the weak ones by asynchronous successive halving.
//
// It has no stored state of its own. All that it learns it writes into the trials' records, and
// recalling those after a restart gives a searcher that decides exactly as before.
class Searcher {
 public:
  // `spec` must outlive the searcher.
  explicit Searcher(const v1::ExperimentSpec& spec);

  // Takes account of an existing trial. The order does not matter.
  void Recall(const v1::Trial& trial, bool finished);

  // A new trial, unless all have been made or too many are unfinished.
  std::optional<v1::Trial> Next();
  // Judges a validation. `value` is the searcher's metric.
  Verdict Observe(v1::Trial& trial, double time, double value);
  // The trial has finished. One that failed counts as the worst at the rung it did not reach.
  void Close(v1::Trial& trial, bool failed);

  // Whether another draw could give other hyperparameters.
  bool CanReplace(const v1::Trial& trial) const;

  int64_t planned() const { return planned_; }
  bool stops_early() const { return !brackets_.front().plan.rungs.empty(); }

 private:
  struct LiveBracket {
    Bracket plan;
    // Trial numbers are allotted by bracket, so timing cannot change which trial is in which.
    int64_t first_number = 1;
    int64_t created = 0;
    // For each rung, the sorted losses of the trials that reached it.
    std::vector<std::vector<double>> losses;
  };

  LiveBracket& BracketOf(const v1::Trial& trial);
  void NoteVacancy(int64_t number, int draw, int change);
  // Returns how many trials did better.
  int64_t Record(LiveBracket& bracket, int rung, double value);

  const v1::ExperimentSpec* spec_;
  std::vector<LiveBracket> brackets_;
  // Numbers and draws that are due. One is -1 while only its own trial has been recalled.
  std::map<std::pair<int64_t, int>, int> vacancies_;
  int64_t concurrency_ = 0;
  int64_t planned_ = 0;
  int64_t unfinished_ = 0;
};

}  // namespace drover::searcher
