#include "master/store/directory.h"

namespace drover::store {

absl::StatusOr<DirectoryEntries> ReadDirectory(Database& database, int64_t& revision) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(
          "SELECT key, record, revision FROM directory WHERE revision > $1 ORDER BY revision",
          {revision}));
  DirectoryEntries entries;
  for (const Row& row : rows) RETURN_IF_ERROR(row.ParseInto(1, entries[row.Text(0)]));
  if (!rows.empty()) revision = rows.back().Integer(2);
  return entries;
}

absl::Status WriteDirectory(Database& database, const DirectoryEntries& entries) {
  Columns<2> columns;
  for (const auto& [key, entry] : entries) columns.AddRow(key, entry);
  Params params;
  columns.MoveInto(params);
  // The lock keeps revisions in the order of their commits.
  return database
      .Query(R"(
      INSERT INTO directory (key, record)
      SELECT given.* FROM pg_advisory_xact_lock(1685221238, 3), unnest($1::text[], $2::bytea[]) given
      ON CONFLICT (key) DO UPDATE SET record = excluded.record, revision = excluded.revision)",
             params)
      .status();
}

}  // namespace drover::store
