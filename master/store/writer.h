#pragma once

#include <memory>
#include <string>

#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::store {

// The leader's connection: the only one that writes the core's records. Not thread-safe.
//
// UNAVAILABLE means that the same call should be made again. ABORTED means that another master
// has taken over, and that this one must end without acting on anything it has not committed.
class Writer {
 public:
  explicit Writer(std::string options);

  // Becomes the leader, migrates the database and reads it.
  absl::StatusOr<core::Snapshot> Lead();

  // Commits a batch atomically. After a failure the outcome may be unknown, and the next call
  // must carry the same batch: it is then applied exactly once.
  absl::Status Commit(const core::Records& changes);

  // Checks that the database is there and that this master still leads.
  absl::Status Probe();

 private:
  // Runs `use` on a connection that holds the leader's lock, dropping it after an error.
  template <typename Use>
  absl::Status WithLock(Use use);
  absl::Status Connect();
  absl::Status CheckEpoch(Connection& connection) const;

  std::string options_;
  // Marks this master's sessions.
  std::string name_;
  std::unique_ptr<Connection> connection_;
  int64_t epoch_ = 0;
  int64_t batch_ = 0;
};

}  // namespace drover::store
