#pragma once

#include "master/api/determined/exchange.h"

namespace drover::determined {

// The filter of a search for runs or experiments: a JSON tree of conditions on columns.
class RunFilter {
 public:
  // An empty text matches everything. Throws for a text that is no JSON.
  explicit RunFilter(const std::string& text);

  // `columns` has the item's values by their columns' names, with "hp." before a hyperparameter's.
  // Throws for a column or an operator that is not known.
  bool Matches(const Json& columns, bool archived) const;
  // Returns the number that the filter demands of this column in any case, or zero.
  int64_t Required(const char* column) const;

 private:
  Json root_;
  bool show_archived_ = true;
};

// Sorts items that have "columns" by a text such as "startTime=desc,hp.lr=asc".
void SortByColumns(const std::string& sort, Json& items);

// Returns the runs that the filter matches, each with its "columns". A `project` above zero and any
// `ids` narrow them further. Defined in runs.cc.
Json FindRuns(Exchange& x, int64_t project, const std::vector<int64_t>& ids,
              const RunFilter& filter);

}  // namespace drover::determined
