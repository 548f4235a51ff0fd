#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "master/searcher/methods.h"

namespace drover::importer {

// Makes these values the only point of the search. A single trial that is continued draws its
// hyperparameters again, and must get those that Determined drew.
void FixHyperparameters(const Json& hparams, v1::ExperimentSpec& spec);

// Gives an experiment's trials the places in its search that Drover's searcher would have given
// them, so that the search goes on where it was.
class SearchReplay {
 public:
  // Adjusts `spec` to the number of trials that Determined has created.
  SearchReplay(v1::ExperimentSpec& spec, int64_t trials);

  int64_t planned() const { return planned_; }

  // Numbers the next trial, and returns the times of its rungs. `bracket` is where Determined had
  // put it, if that is known.
  const std::vector<int64_t>& Place(std::optional<size_t> bracket, v1::Trial& trial);

  // False for a trial of an incomplete grid that is not among the points that count as done.
  bool IsExpected(const Json& hparams) const;

 private:
  std::vector<searcher::Bracket> brackets_;
  // How many trials each bracket has.
  std::vector<int64_t> placed_;
  int64_t planned_ = 0;
  // The number of the last trial beyond the plan.
  int64_t last_added_ = 0;
  std::set<std::string> done_points_;
};

}  // namespace drover::importer
