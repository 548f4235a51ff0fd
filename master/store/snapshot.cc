#include "master/store/snapshot.h"

#include "common/base/status.h"

namespace drover::store {
namespace {

std::string KeyAt(const Row& row, const std::string* /*type*/) { return row.Text(0); }
core::NamePair KeyAt(const Row& row, const core::NamePair* /*type*/) {
  return {row.Text(0), row.Text(2)};
}
template <typename Id>
Id KeyAt(const Row& row, const Id* /*type*/) {
  return Id{row.Integer(0)};
}

absl::Status Fill(const Row& row, google::protobuf::MessageLite& record) {
  return row.ParseInto(1, record);
}
absl::Status Fill(const Row& row, core::Packed<v1::Job>& packed) {
  packed = v1::Job();
  RETURN_IF_ERROR(row.ParseInto(1, *packed));
  packed.Pack();
  return absl::OkStatus();
}
template <typename Spec>
absl::Status Fill(const Row& row, std::shared_ptr<const Spec>& shared) {
  auto spec = std::make_shared<Spec>();
  shared = spec;
  return row.ParseInto(1, *spec);
}

// `sql` must select a key and a message, and then the key's second part if it has one.
template <typename Map, typename Key = typename Map::key_type>
absl::Status Load(Connection& connection, const char* sql, Map& into, const Params& params = {}) {
  ASSIGN_OR_RETURN(const Rows rows, connection.Query(sql, params));
  for (const Row& row : rows) {
    RETURN_IF_ERROR(Fill(row, into[KeyAt(row, static_cast<const Key*>(nullptr))]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<core::Snapshot> ReadSnapshot(Connection& connection) {
  ASSIGN_OR_RETURN(
      const Rows cluster,
      connection.Query("SELECT id, last_job, last_experiment, last_attempt FROM cluster"));
  core::Snapshot snapshot = {.cluster_id = cluster.at(0).Text(0)};
  core::Records& records = snapshot.records;
  records.counters = {cluster.at(0).Integer(1), cluster.at(0).Integer(2), cluster.at(0).Integer(3)};
  RETURN_IF_ERROR(Load(connection, "SELECT name, record FROM agents", records.agents));
  RETURN_IF_ERROR(Load(connection, "SELECT key, record FROM objects", records.objects));
  RETURN_IF_ERROR(Load(connection, "SELECT pool, record, name FROM queues", records.queues));
  RETURN_IF_ERROR(
      Load(connection, "SELECT pool, record, owner FROM past_usage", records.past_usage));
  RETURN_IF_ERROR(
      Load(connection, "SELECT id, record FROM experiments WHERE live", records.experiments));
  RETURN_IF_ERROR(Load(
      connection, "SELECT id, spec FROM experiment_specs JOIN experiments USING (id) WHERE live",
      records.experiment_specs));
  // In pages, since a million rows at once would take more memory than the jobs themselves.
  for (int64_t after = -1, last = 0; last > after;) {
    after = last;
    RETURN_IF_ERROR(Load(
        connection, "SELECT id, record FROM jobs WHERE live AND id > $1 ORDER BY id LIMIT 20000",
        snapshot.jobs, {after}));
    if (!snapshot.jobs.empty()) last = Raw(snapshot.jobs.rbegin()->first);
  }
  RETURN_IF_ERROR(Load(connection, R"(
      SELECT id, record FROM jobs WHERE NOT live AND experiment_id > 0
        AND experiment_id IN (SELECT id FROM experiments WHERE live))",
                       snapshot.jobs));
  RETURN_IF_ERROR(Load(connection, R"(
      SELECT digest, spec FROM job_specs
      WHERE digest IN (SELECT spec_digest FROM jobs WHERE live))",
                       records.job_specs));
  RETURN_IF_ERROR(Load(connection, "SELECT id, record FROM attempts WHERE live", records.attempts));
  return snapshot;
}

}  // namespace drover::store
