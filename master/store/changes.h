#pragma once

#include <vector>

#include "drover/v1/api.pb.h"
#include "master/store/database.h"

namespace drover::store {

// Reads, a page at a time, the jobs and experiments whose last change is in a commit with a number
// above `after` and up to `until`. Not thread-safe.
class ChangeReader {
 public:
  ChangeReader(Database& database, int64_t after, int64_t until)
      : database_(database), after_(after), until_(until), last_commit_(after + 1) {}

  bool done() const { return source_ == kDone; }
  // Returns the next page, of up to `limit` records. A page may be empty even though more follow.
  absl::StatusOr<v1::WatchResponse> Next(int limit);

 private:
  enum Source { kLiveJobs, kFinishedJobs, kExperiments, kDone };

  Database& database_;
  const int64_t after_;
  const int64_t until_;
  Source source_ = kLiveJobs;
  // The position of the last row that was read.
  int64_t last_commit_;
  int64_t last_id_ = 0;
};

}  // namespace drover::store
