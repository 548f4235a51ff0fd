#include "master/store/doctor.h"

#include "common/base/time.h"

namespace drover::store {

void CheckDatabase(Database& database, Checklist& list) {
  constexpr char kSubject[] = "database";
  const absl::StatusOr<Rows> rows = database.Query(R"(
      SELECT current_setting('server_version'), current_setting('server_version_num')::bigint,
        current_setting('fsync'), current_setting('autovacuum'), extract(epoch FROM clock_timestamp())::float8,
        coalesce(inet_client_addr() = inet_server_addr(), true)
          OR (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()),
        pg_size_pretty(pg_database_size(current_database())), pg_is_in_recovery())");
  if (!rows.ok())
    return list.Fail(kSubject, rows.status().message(),
                     "start PostgreSQL, and check the db section and its pg_hba.conf");
  const Row& row = rows->at(0);
  list.Pass(kSubject, absl::StrCat("PostgreSQL ", row.Text(0), " holds ", row.Text(6)));
  if (row.Integer(1) < 130000) list.Fail(kSubject, "it is older than version 13", "upgrade it");
  if (row.Text(2) != "on")
    list.Fail(kSubject, "fsync is off, so a power failure can lose jobs", "set fsync = on");
  if (row.Text(3) != "on")
    list.Warn(kSubject, "autovacuum is off, so it will grow and slow down", "set autovacuum = on");
  if (!row.Boolean(5))
    list.Warn(kSubject, "its connection is not encrypted", "set db.ssl_mode: verify-full");
  if (row.Boolean(7))
    list.Fail(kSubject, "it is a read-only replica", "point db.host at the primary");
  list.CheckClock("the database's clock",
                  absl::UnixEpoch() + absl::Seconds(row.Real(4)) - absl::Now());
}

}  // namespace drover::store
