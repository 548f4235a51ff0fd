#include "master/store/clock.h"

#include <absl/time/clock.h>

namespace drover::store {
namespace {

constexpr char kClockLead[] = "$1::bigint - (extract(epoch FROM now()) * 1e6)::bigint";

Params LocalTimeParams() { return {absl::ToUnixMicros(absl::Now())}; }

}  // namespace

absl::Status WriteClockOffset(Database& database) {
  return database
      .Query(
          absl::StrCat("UPDATE cluster SET clock_lead_micros = ", kClockLead,
                       " WHERE coalesce(abs(", kClockLead, " - clock_lead_micros) > 500000, true)"),
          LocalTimeParams())
      .status();
}

absl::StatusOr<absl::Duration> MeasureClockJump(Connection& connection) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      connection.Query(absl::StrCat("SELECT ", kClockLead, " - clock_lead_micros FROM cluster"),
                       LocalTimeParams()));
  const absl::Duration jump = absl::Microseconds(rows.at(0).Integer(0));
  return jump > absl::Seconds(2) ? jump : absl::ZeroDuration();
}

}  // namespace drover::store
