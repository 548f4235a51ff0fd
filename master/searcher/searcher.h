#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "drover/v1/experiment.pb.h"
#include "master/searcher/methods.h"
#include "master/searcher/sampler.h"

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
// The searcher stores no state of its own. It writes all that it learns into the trials' records,
// and passing those to Restore after a restart gives a searcher that decides exactly as before.
class Searcher {
 public:
  // `spec` must outlive the searcher.
  explicit Searcher(const v1::ExperimentSpec& spec);

  // Takes account of an existing trial. The order does not matter.
  void Restore(const v1::Trial& trial, bool finished);

  // Returns a new trial, unless all have been created or too many are unfinished.
  std::optional<v1::Trial> Next();
  // Records a validation at training time `time`, and returns whether the trial goes on. `value` is
  // the searcher's metric.
  Verdict Observe(v1::Trial& trial, double time, double value);
  // Notes that the trial has finished. A failed trial counts as the worst at the first rung that it
  // did not reach.
  void Close(v1::Trial& trial, bool failed);

  // Whether a trial with invalid hyperparameters can be replaced by one with a new random draw.
  bool CanReplace(const v1::Trial& trial) const;

  // Whether a new trial should be created only when it can start, to profit from more results.
  bool gains_by_waiting() const { return sampler_ && sampler_->gains_by_waiting(); }
  // Whether its trials come only from AddTrial.
  bool is_external() const;
  int64_t planned() const { return planned_; }
  bool stops_early() const { return !brackets_.front().plan.rungs.empty(); }

 private:
  struct LiveBracket {
    Bracket plan;
    // Trial numbers are allotted by bracket, so timing cannot change which trial is in which.
    int64_t first_number = 1;
    int64_t created = 0;
    // Only the first bracket has more trials than its plan: those added after the search had
    // finished.
    int64_t trials = 0;
    // For each rung, the sorted losses of the trials that reached it.
    std::vector<std::vector<double>> losses;
  };

  LiveBracket& BracketOf(const v1::Trial& trial);
  void CountReplacement(int64_t number, int draw, int change);
  // Adds a result to a rung, and returns how many trials did better there.
  int64_t Record(LiveBracket& bracket, int rung, double value);

  const v1::ExperimentSpec* spec_;
  std::vector<LiveBracket> brackets_;
  // Replacement trials that are still to be created, by number and draw. The count is 1, or -1
  // while Restore has seen the replacement but not yet the trial that it replaced.
  std::map<std::pair<int64_t, int>, int> pending_replacements_;
  int64_t concurrency_ = 0;
  int64_t planned_ = 0;
  // The number of the first trial that was added.
  int64_t first_added_ = 0;
  std::unique_ptr<Sampler> sampler_;
  int64_t unfinished_ = 0;
};

}  // namespace drover::searcher
