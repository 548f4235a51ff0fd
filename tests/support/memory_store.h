#pragma once

#include "master/core/types.h"

namespace drover::test {

// An in-memory replacement for PostgreSQL, for tests of the core alone.
struct MemoryStore {
  void Commit(const core::Records& changes);
  core::Snapshot Read() const;
  std::optional<core::StoredAttempt> ReadStoredAttempt(AttemptId id) const;

  core::Records all;
};

inline constexpr char kClusterId[] = "cluster-under-test";

}  // namespace drover::test
