#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::store {

// The leader's connection: the only one that writes the core's records. Not thread-safe.
//
// UNAVAILABLE means that the same call should be made again. ABORTED means that another master
// has taken over, and that this one must end without acting on anything it has not committed.
// INTERNAL means that the database refuses the statement itself.
class Writer {
 public:
  // A standby takes over from a leader that has not used its connection for this long.
  static constexpr std::chrono::seconds kLease{5};

  Writer(std::string options, std::string migrations);

  // Becomes the leader, migrates the database and reads it.
  absl::StatusOr<core::Snapshot> Lead();

  // Commits a batch atomically. After a failure the outcome may be unknown, and the next call
  // must carry the same batch: it is then applied exactly once. `progress` is called after
  // each of its statements.
  absl::Status Commit(const core::Records& changes, const std::function<void()>& progress);

  // Checks that the database is reachable and that this master still leads.
  absl::Status Probe();

  // These three are valid after Lead.
  int64_t epoch() const { return epoch_; }
  // The number of the last commit. It keeps growing across changes of leader.
  int64_t last_commit() const { return batch_; }
  const std::string& signing_key() const { return signing_key_; }

 private:
  // Runs `use` on a connection that holds the leader's lock, dropping it after an error.
  template <typename Use>
  absl::Status WithLock(Use use);
  absl::Status Connect();
  absl::Status TryLock();
  absl::Status CheckEpoch(Connection& connection) const;

  std::string options_;
  std::string migrations_;
  // The application name of this master's writing sessions.
  std::string name_;
  std::unique_ptr<Connection> connection_;
  bool locked_ = false;
  // For a standby: the last state that it saw of the leader's session, and when that state changed.
  Rows last_activity_;
  std::chrono::steady_clock::time_point last_activity_time_;
  std::string signing_key_;
  int64_t epoch_ = 0;
  int64_t batch_ = 0;
};

}  // namespace drover::store
