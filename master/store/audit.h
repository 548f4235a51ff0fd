#pragma once

#include <vector>

#include "drover/v1/api.pb.h"
#include "master/store/history.h"

namespace drover::store {

struct AuditRecord {
  v1::AuditEntry entry;
  bool refused = false;
};

absl::Status WriteAudit(Database& database, const std::vector<const AuditRecord*>& records);
absl::StatusOr<std::vector<v1::AuditEntry>> ListAudit(Database& database,
                                                      const v1::ListAuditRequest& request,
                                                      Slice slice);

}  // namespace drover::store
