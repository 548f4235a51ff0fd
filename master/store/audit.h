#pragma once

#include <memory>
#include <vector>

#include "drover/v1/api.pb.h"
#include "master/store/history.h"

namespace drover::store {

struct AuditRecord {
  v1::AuditEntry entry;
  bool refused = false;
};

// The audit entry of a call in progress. The code that makes the call's change commits the entry
// together with it, and updates `state`.
struct PendingAudit {
  enum class State { kUncommitted, kCommittedByStore, kCommittedByCore };

  v1::AuditEntry entry;
  State state = State::kUncommitted;
};
// Null for a change that is not audited.
using AuditHandle = std::shared_ptr<PendingAudit>;

// Returns an entry for this method, with the current time and the outcome OK.
AuditHandle NewAudit(const std::string& method);

// Runs `change` and writes the entry, in one transaction. If `audit` is null or already committed,
// only runs `change`. So of a call's several changes, the first carries the entry.
absl::Status CommitAudited(Database& database, const AuditHandle& audit,
                           absl::FunctionRef<absl::Status(Database&)> change);

absl::Status WriteAudit(Database& database, const std::vector<const AuditRecord*>& records);
absl::StatusOr<std::vector<v1::AuditEntry>> ListAudit(Database& database,
                                                      const v1::ListAuditRequest& request,
                                                      PageRange range);

}  // namespace drover::store
