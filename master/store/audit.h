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

// The entry of a call that is under way. Whatever makes the call's change commits the entry with
// it.
struct PendingAudit {
  enum class State { kUncommitted, kCommittedByStore, kCommittedByCore };

  v1::AuditEntry entry;
  State state = State::kUncommitted;
};
// Null for a change that is not audited.
using AuditHandle = std::shared_ptr<PendingAudit>;

// An entry for this method, with the present time and the outcome OK.
AuditHandle NewAudit(const std::string& method);

// Runs `change` in one transaction with the entry. Of a call's several changes, the first has it.
absl::Status CommitAudited(Database& database, const AuditHandle& audit,
                           absl::FunctionRef<absl::Status(Database&)> change);

absl::Status WriteAudit(Database& database, const std::vector<const AuditRecord*>& records);
absl::StatusOr<std::vector<v1::AuditEntry>> ListAudit(Database& database,
                                                      const v1::ListAuditRequest& request,
                                                      PageRange slice);

}  // namespace drover::store
