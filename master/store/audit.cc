#include "master/store/audit.h"

#include "common/base/time.h"

namespace drover::store {

AuditHandle NewAudit(const std::string& method) {
  auto audit = std::make_shared<PendingAudit>();
  *audit->entry.mutable_time() = ToProto(absl::Now());
  audit->entry.set_method(method);
  audit->entry.set_outcome("OK");
  return audit;
}

absl::Status CommitAudited(Database& database, const AuditHandle& audit,
                           absl::FunctionRef<absl::Status(Database&)> change) {
  if (!audit || audit->state != PendingAudit::State::kUncommitted) return change(database);
  RETURN_IF_ERROR(database.Transact([&](Database& transaction) {
    RETURN_IF_ERROR(change(transaction));
    const AuditRecord record = {audit->entry};
    return WriteAudit(transaction, {&record});
  }));
  audit->state = PendingAudit::State::kCommittedByStore;
  return absl::OkStatus();
}

absl::Status WriteAudit(Database& database, const std::vector<const AuditRecord*>& records) {
  Columns<4> columns;
  for (const AuditRecord* record : records) {
    columns.AddRow(absl::ToUnixMicros(FromProto(record->entry.time())), record->entry.user(),
                   record->refused, record->entry);
  }
  Params params;
  columns.MoveInto(params);
  return database
      .Query(R"(
      INSERT INTO audit (unix_micros, name, refused, record)
      SELECT * FROM unnest($1::bigint[], $2::text[], $3::boolean[], $4::bytea[]))",
             params)
      .status();
}

absl::StatusOr<std::vector<v1::AuditEntry>> ListAudit(Database& database,
                                                      const v1::ListAuditRequest& request,
                                                      PageRange range) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(
          absl::StrCat(
              "SELECT record, id FROM audit WHERE ", range.Bound(),
              " AND $3 IN ('', name) AND unix_micros >= $4 AND (refused OR NOT $5) ORDER BY ",
              range.Order(), " LIMIT $2"),
          {range.after, range.limit, request.user(), absl::ToUnixMicros(FromProto(request.since())),
           request.refusals_only()}));
  ASSIGN_OR_RETURN(std::vector<v1::AuditEntry> entries, ParseRecords<v1::AuditEntry>(rows));
  for (size_t i = 0; i < rows.size(); ++i) entries[i].set_id(rows[i].Integer(1));
  return entries;
}

}  // namespace drover::store
