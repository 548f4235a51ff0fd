#include "master/store/instances.h"

#include "common/base/time.h"

namespace drover::store {

absl::Status WriteInstance(Database& database, const v1::Instance& instance) {
  return database
      .Query(
          R"(
      INSERT INTO instances VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name) DO UPDATE
      SET end_micros = $4, price_per_hour = $5, record = $6)",
          {instance.name(), instance.pool(), absl::ToUnixMicros(FromProto(instance.create_time())),
           absl::ToUnixMicros(FromProto(instance.end_time())),
           absl::StrCat(instance.price_per_hour()), BytesParam(instance.SerializeAsString())})
      .status();
}

absl::StatusOr<std::vector<v1::Instance>> ReadLiveInstances(Database& database) {
  return ParseRecords<v1::Instance>(
      database.Query("SELECT record FROM instances WHERE end_micros = 0"));
}

absl::StatusOr<v1::ListInstancesResponse> ListInstances(Database& database, const std::string& pool,
                                                        absl::Time now) {
  ASSIGN_OR_RETURN(std::vector<v1::Instance> instances,
                   ParseRecords<v1::Instance>(database.Query(R"(
      SELECT record FROM (SELECT * FROM instances WHERE end_micros = 0 AND $1 IN ('', pool) UNION ALL
        (SELECT * FROM instances WHERE end_micros > 0 AND $1 IN ('', pool) ORDER BY end_micros DESC LIMIT 20)) shown
      ORDER BY end_micros > 0, start_micros DESC)",
                                                             {pool})));
  v1::ListInstancesResponse response;
  for (v1::Instance& instance : instances) {
    const absl::Duration lifetime =
        (instance.has_end_time() ? FromProto(instance.end_time()) : now) -
        FromProto(instance.create_time());
    if (instance.has_price_per_hour())
      instance.set_cost(instance.price_per_hour() * absl::ToDoubleHours(lifetime));
    instance.clear_key_digest();
    *response.add_instances() = std::move(instance);
  }
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(R"(
      SELECT pool, sum(price_per_hour * (coalesce(nullif(end_micros, 0), $3) - greatest(start_micros, $2)) / 3.6e9)
      FROM instances WHERE (end_micros = 0 OR end_micros > $2) AND $1 IN ('', pool) AND price_per_hour > 0
      GROUP BY pool)",
                                  {pool, absl::ToUnixMicros(now - absl::Hours(24 * 30)),
                                   absl::ToUnixMicros(now)}));
  for (const Row& row : rows) (*response.mutable_recent_costs())[row.Text(0)] = row.Real(1);
  return response;
}

}  // namespace drover::store
