#pragma once

#include <absl/container/flat_hash_map.h>

#include "master/core/live_table.h"
#include "master/core/types.h"

namespace drover::core {

// Tracks whether an attempt still runs after a time limit has expired.
struct LimitCheck {
  // The session that has been asked, while its answer is outstanding.
  std::optional<SessionId> asked_session;
  // When the agent last confirmed that the attempt runs.
  absl::Time confirmed_time = absl::InfinitePast();
};

// The attempts that have not ended, and what their agents have confirmed about them.
class AttemptTable : public LiveTable<AttemptId, v1::Attempt> {
 public:
  explicit AttemptTable(Records& changes) : changes_(changes) {}

  v1::Attempt& Add(v1::Attempt record) {
    const AttemptId id{record.id()};
    return entries_[id] = std::move(record);
  }

  // Moves the attempt into the changes, and returns that record. The caller may edit it until the
  // effects are taken.
  v1::Attempt& Remove(AttemptId id) {
    v1::Attempt& last = changes_.attempts[id] = std::move(at(id));
    limit_checks_.erase(id);
    Erase(id);
    return last;
  }

  void Touch(const v1::Attempt& attempt) { changed_.insert(AttemptId{attempt.id()}); }
  // Adds the attempts that were touched to the changes.
  void FlushChanges() {
    for (const AttemptId id : std::exchange(changed_, {})) changes_.attempts[id] = at(id);
  }

  // Records that the attempt's agent has confirmed that it still runs.
  void Confirm(AttemptId id, absl::Time now) {
    confirmed_.insert(id);
    if (const auto check = limit_checks_.find(id); check != limit_checks_.end())
      check->second = {.confirmed_time = now};
  }
  // Returns whether Confirm was called since the last ClearConfirmation. A job clears its attempts'
  // confirmations when a failure starts to wait for its peers.
  bool IsConfirmed(AttemptId id) const { return confirmed_.contains(id); }
  void ClearConfirmation(AttemptId id) { confirmed_.erase(id); }

  LimitCheck& LimitCheckOf(AttemptId id) { return limit_checks_[id]; }

 private:
  Records& changes_;
  absl::btree_set<AttemptId> confirmed_;
  absl::flat_hash_map<AttemptId, LimitCheck> limit_checks_;
};

}  // namespace drover::core
