#include "master/importer/source.h"

#include "common/base/digest.h"
#include "common/base/time.h"
#include "master/store/connection_url.h"

namespace drover::importer {
namespace {

// The last migration of Determined 0.38.0 and 0.38.1.
constexpr int64_t kSchemaVersion = 20241024164947;
constexpr size_t kRowsPerFetch = 2000;

absl::Status InSource(const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), "Determined's " + MessageOf(status));
}

std::string AsObjects(const std::string& sql) {
  return absl::StrCat("SELECT row_to_json(found)::text FROM (", sql, ") found");
}

Json ObjectOf(const store::Row& row) {
  Json object = Json::parse(row.Text(0));
  std::erase_if(object.get_ref<Json::object_t&>(),
                [](const auto& column) { return column.second.is_null(); });
  return object;
}

}  // namespace

absl::StatusOr<Source> Source::Open(const std::string& url) {
  ASSIGN_OR_RETURN(const std::string options, store::OptionsOfUrl(url));
  auto connection = store::Connection::Open(options, "drover-import-source");
  RETURN_IF_ERROR(InSource(connection.status()));
  RETURN_IF_ERROR(InSource((*connection)->Run(R"(
      SET search_path = public; SET TimeZone = UTC; SET cursor_tuple_fraction = 1;
      SET default_transaction_read_only = on)")));
  RETURN_IF_ERROR(InSource((*connection)->Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")));
  Source source(*std::move(connection));
  RETURN_IF_ERROR(source.CheckVersion());
  ASSIGN_OR_RETURN(const store::Rows id, source.Query("SELECT min(cluster_id) FROM cluster_id"));
  source.cluster_id_ = id.at(0).Text(0);
  return source;
}

absl::Status Source::CheckVersion() {
  ASSIGN_OR_RETURN(store::Rows rows,
                   Query("SELECT to_regclass('gopg_migrations') IS NULL, current_database()"));
  const std::string name = rows.at(0).Text(1);
  if (rows.at(0).Boolean(0))
    return absl::FailedPreconditionError(absl::StrCat(
        "the database ", name,
        " is not Determined's, or is from long before 0.38: it has no table gopg_migrations; check "
        "the name in the URL"));
  ASSIGN_OR_RETURN(rows, Query("SELECT version FROM gopg_migrations ORDER BY id DESC LIMIT 1"));
  const int64_t version = rows.empty() ? 0 : rows[0].Integer(0);
  if (version == kSchemaVersion) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the database ", name, " has Determined's schema ", version, ", and only ", kSchemaVersion,
      " of release 0.38 can be imported; ",
      version < kSchemaVersion ? "start Determined 0.38.1's master on it once, which upgrades it"
                               : "use a backup from before Determined was upgraded"));
}

absl::StatusOr<store::Rows> Source::Query(const std::string& sql, const store::Params& params) {
  absl::StatusOr<store::Rows> rows = connection_->Query(sql, params);
  RETURN_IF_ERROR(InSource(rows.status()));
  return rows;
}

absl::StatusOr<std::vector<Json>> Source::Objects(const std::string& sql,
                                                  const store::Params& params) {
  ASSIGN_OR_RETURN(const store::Rows rows, Query(AsObjects(sql), params));
  std::vector<Json> objects;
  for (const store::Row& row : rows) objects.push_back(ObjectOf(row));
  return objects;
}

absl::Status Source::ForEachRow(const std::string& sql, const store::Params& params,
                                absl::FunctionRef<absl::Status(const store::Row&)> visit) {
  // A prepared FETCH keeps the columns that it first had, so each query has a cursor of its own.
  const std::string cursor = "rows_" + Sha256(sql).substr(0, 16);
  RETURN_IF_ERROR(
      Query(absl::StrCat("DECLARE ", cursor, " NO SCROLL CURSOR FOR ", sql), params).status());
  for (size_t fetched = kRowsPerFetch; fetched == kRowsPerFetch;) {
    ASSIGN_OR_RETURN(const store::Rows rows,
                     Query(absl::StrCat("FETCH ", kRowsPerFetch, " FROM ", cursor)));
    for (const store::Row& row : rows) RETURN_IF_ERROR(visit(row));
    fetched = rows.size();
  }
  return Query("CLOSE " + cursor).status();
}

absl::Status Source::ForEachObject(const std::string& sql, const store::Params& params,
                                   absl::FunctionRef<absl::Status(const Json&)> visit) {
  return ForEachRow(AsObjects(sql), params,
                    [&](const store::Row& row) { return visit(ObjectOf(row)); });
}

google::protobuf::Timestamp TimeIn(const Json& object, const char* column) {
  absl::Time time;
  const bool parsed = absl::ParseTime(absl::RFC3339_full, object.value(column, ""), &time, nullptr);
  return ToProto(parsed && time > absl::UnixEpoch() && time < absl::InfiniteFuture()
                     ? time
                     : absl::UnixEpoch());
}

Json WithoutNulls(Json value) {
  if (!value.is_object()) return value;
  Json kept = Json::object();
  for (auto& [key, entry] : value.get_ref<Json::object_t&>()) {
    if (!entry.is_null()) kept[key] = WithoutNulls(std::move(entry));
  }
  return kept;
}

}  // namespace drover::importer
