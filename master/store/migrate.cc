#include "master/store/migrate.h"

#include <absl/strings/str_format.h>
#include <spdlog/spdlog.h>

#include <array>

#include "common/base/status.h"
#include "common/os/file.h"
#include "master/store/backfill.h"

namespace drover::store {
namespace {

constexpr std::array kMigrations = {
#include "migrations.inc"
};

// 1685221238 is "drov" in ASCII: the first key of Drover's advisory locks.
constexpr char kBeginMigration[] = R"(
  BEGIN;
  SELECT pg_advisory_xact_lock(1685221238, 2);
  DO $$ BEGIN
    -- IF NOT EXISTS would need the right to create schemas even where an operator made this one.
    IF to_regnamespace('drover') IS NULL THEN CREATE SCHEMA drover; END IF;
  END $$;
  CREATE TABLE IF NOT EXISTS migrations (
    version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now()))";

// Returns the migration from `folder` if it is there, and otherwise the built-in one. Determined's
// migration files are named differently, and so are never run.
absl::StatusOr<std::string> ReadMigration(const std::string& folder, int64_t number) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& file = entry.path();
    if (file.filename().native().starts_with(absl::StrFormat("%04d_", number)) &&
        file.extension() == ".sql")
      return ReadFile(file);
  }
  if (!folder.empty())
    spdlog::warn("db.migrations: {} has no {:04}_*.sql, so the built-in one is used", folder,
                 number);
  return kMigrations.at(number - 1);
}

}  // namespace

absl::Status Migrate(Connection& connection, const std::string& folder, bool may_upgrade) {
  RETURN_IF_ERROR(connection.Run(kBeginMigration));
  ASSIGN_OR_RETURN(const Rows found, connection.Query("SELECT max(version), current_setting("
                                                      "'server_encoding') FROM migrations"));
  // With another encoding, one user's text could make a whole batch fail.
  if (const std::string& encoding = found.at(0).Text(1);
      encoding != "UTF8" && encoding != "SQL_ASCII") {
    return absl::FailedPreconditionError("the database's encoding is " + encoding +
                                         "; it must be UTF8");
  }
  const int64_t version = found.at(0).Integer(0);
  const int64_t latest = std::ssize(kMigrations);
  if (version > latest) {
    return absl::FailedPreconditionError(
        absl::StrCat("the database is newer than this master: its schema is version ", version,
                     " and this master knows up to ", latest, "; run a newer drover-master"));
  }
  if (version != 0 && version != latest && !may_upgrade) {
    return absl::FailedPreconditionError("the database needs an upgrade; start this master first");
  }
  for (int64_t next = version + 1; next <= latest; ++next) {
    if (version != 0) spdlog::info("applying migration {}", next);
    ASSIGN_OR_RETURN(const std::string script, ReadMigration(folder, next));
    RETURN_IF_ERROR(connection.Run(script));
    RETURN_IF_ERROR(connection.Query("INSERT INTO migrations VALUES ($1)", {next}).status());
  }
  Database transaction(connection);
  RETURN_IF_ERROR(Backfill(transaction, version));
  return connection.Run("COMMIT");
}

}  // namespace drover::store
