#include "master/store/database.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <endian.h>
#include <fcntl.h>
#include <libpq-fe.h>
#include <sys/socket.h>

#include <bit>
#include <chrono>
#include <cmath>

#include "common/base/digest.h"
#include "common/base/owned.h"
#include "common/base/status.h"
#include "common/os/file.h"

namespace drover::store {
namespace {

// A dead peer is noticed within about 10 seconds, from either side.
constexpr char kClientOptions[] =
    " connect_timeout=5 client_encoding=UTF8 keepalives_idle=4 keepalives_interval=2"
    " keepalives_count=3 tcp_user_timeout=10000";
// Every query is written for an index. Without the two planner settings, a plan made while a
// table was small would go on scanning it. An operator's timeouts would make a large batch fail for
// ever. The default compression would be over half of the cost of storing logs.
constexpr char kSessionSetUp[] = R"(
  SET search_path = drover; SET client_min_messages = error;
  SET enable_seqscan = off; SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'jit';
  SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;
  SET default_transaction_isolation = 'read committed';
  SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
  SELECT set_config(name, 'lz4', false) FROM pg_settings
  WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals);
  SELECT set_config('synchronous_commit', 'on', false)
  WHERE current_setting('synchronous_commit') = 'off')";

// Type identifiers from the catalogue pg_type. They never change.
constexpr uint32_t kBooleanOid = 16;
constexpr uint32_t kByteaOid = 17;
constexpr uint32_t kNameOid = 19;
constexpr uint32_t kBigintOid = 20;
constexpr uint32_t kSmallintOid = 21;
constexpr uint32_t kIntegerOid = 23;
constexpr uint32_t kTextOid = 25;
constexpr uint32_t kFloat4Oid = 700;
constexpr uint32_t kFloat8Oid = 701;
constexpr uint32_t kVoidOid = 2278;

std::string BigEndian32(uint32_t value) {
  const uint32_t swapped = htobe32(value);
  return {reinterpret_cast<const char*>(&swapped), sizeof swapped};
}

std::string BigEndian64(uint64_t value) {
  const uint64_t swapped = htobe64(value);
  return {reinterpret_cast<const char*>(&swapped), sizeof swapped};
}

absl::Status InterruptedError() { return absl::UnavailableError("database: it is silent"); }

std::string LastError(const PGconn* connection) {
  return absl::StrCat("database: ", absl::StripAsciiWhitespace(PQerrorMessage(connection)));
}

// Reads a big-endian value of as many bytes as `Bits` has.
template <typename Bits>
Bits FromBigEndian(absl::string_view bytes) {
  uint64_t bits = 0;
  for (const unsigned char byte : bytes) bits = bits << 8 | byte;
  return static_cast<Bits>(bits);
}

absl::StatusOr<Row::Cell> Decode(uint32_t type, absl::string_view bytes) {
  switch (type) {
    case kBooleanOid:
      return Row::Cell(bytes[0] != 0);
    case kSmallintOid:
      return Row::Cell(int64_t{FromBigEndian<int16_t>(bytes)});
    case kIntegerOid:
      return Row::Cell(int64_t{FromBigEndian<int32_t>(bytes)});
    case kBigintOid:
      return Row::Cell(FromBigEndian<int64_t>(bytes));
    case kFloat4Oid:
      return Row::Cell(double{std::bit_cast<float>(FromBigEndian<uint32_t>(bytes))});
    case kFloat8Oid:
      return Row::Cell(std::bit_cast<double>(FromBigEndian<uint64_t>(bytes)));
    case kByteaOid:
    case kNameOid:
    case kTextOid:
    case kVoidOid:
      return Row::Cell(std::string(bytes));
    default:
      return absl::InternalError(absl::StrCat("database: cannot read a column of type ", type,
                                              "; cast it to bigint, float8 or text"));
  }
}

// Converts a result to a status. `result` is null if libpq itself has failed.
absl::Status CheckResult(const PGconn* connection, const PGresult* result) {
  if (const ExecStatusType status = PQresultStatus(result);
      status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
    // The SQLSTATE classes for a lost connection, a read-only server, a rollback, a full disk, a
    // shutdown and an I/O error. An error without a state came from libpq.
    const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    bool transient = state == nullptr || PQstatus(connection) != CONNECTION_OK;
    for (const char* group : {"08", "25", "40", "53", "57", "58"})
      transient = transient || std::string_view(state).starts_with(group);
    return absl::Status(transient ? absl::StatusCode::kUnavailable : absl::StatusCode::kInternal,
                        LastError(connection));
  }
  return absl::OkStatus();
}

// Takes ownership of a result in the binary format.
absl::StatusOr<Rows> RowsOf(const PGconn* connection, PGresult* result) {
  const auto owned = Own(result, PQclear);
  RETURN_IF_ERROR(CheckResult(connection, result));
  Rows rows;
  rows.reserve(PQntuples(result));
  for (int row = 0; row < PQntuples(result); ++row) {
    std::vector<Row::Cell> cells(PQnfields(result));
    for (int column = 0; column < PQnfields(result); ++column) {
      if (PQgetisnull(result, row, column) != 0) continue;
      ASSIGN_OR_RETURN(
          cells[column],
          Decode(PQftype(result, column), {PQgetvalue(result, row, column),
                                           static_cast<size_t>(PQgetlength(result, row, column))}));
    }
    rows.emplace_back(std::move(cells));
  }
  return rows;
}

}  // namespace

bool Row::Boolean(size_t column) const { return !IsNull(column) && std::get<bool>(cells_[column]); }

int64_t Row::Integer(size_t column) const {
  return IsNull(column) ? 0 : std::get<int64_t>(cells_[column]);
}

double Row::Real(size_t column) const {
  if (IsNull(column)) return NAN;
  const auto* integer = std::get_if<int64_t>(&cells_[column]);
  return integer != nullptr ? static_cast<double>(*integer) : std::get<double>(cells_[column]);
}

const std::string& Row::Text(size_t column) const {
  static const std::string kEmpty;
  return IsNull(column) ? kEmpty : std::get<std::string>(cells_[column]);
}

absl::Status Row::ParseInto(size_t column, google::protobuf::MessageLite& message) const {
  if (message.ParseFromString(Text(column))) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("database: a stored ", message.GetTypeName(), " is damaged"));
}

Param BytesParam(absl::string_view bytes) {
  Param param = std::string(bytes);
  param.binary = true;
  return param;
}

Param TextsParam(const std::vector<std::string>& texts) {
  ArrayParam array;
  for (const std::string& text : texts) array.Add(text);
  return std::move(array).Finish();
}

std::string NumbersParam(const std::vector<int64_t>& numbers) {
  return "{" + absl::StrJoin(numbers, ",") + "}";
}

void ArrayParam::Add(int64_t value) { Append(kBigintOid, BigEndian64(value)); }

void ArrayParam::Add(bool value) { Append(kBooleanOid, std::string(1, value ? '\1' : '\0')); }

void ArrayParam::Add(double value) {
  Append(kFloat8Oid, BigEndian64(std::bit_cast<uint64_t>(value)));
}

void ArrayParam::Add(const std::string& text) {
  // PostgreSQL refuses a NUL in text, which would make the batch fail for ever.
  std::string storable = text;
  std::erase(storable, '\0');
  Append(kTextOid, storable);
}

void ArrayParam::Add(Blob blob) { Append(kByteaOid, blob.bytes); }

void ArrayParam::AddNullable(std::optional<int64_t> value) {
  value ? Add(*value) : Append(kBigintOid, std::nullopt);
}

void ArrayParam::AddNullable(const std::optional<std::string>& text) {
  text ? Add(*text) : Append(kTextOid, std::nullopt);
}

void ArrayParam::Append(uint32_t type, std::optional<absl::string_view> element) {
  type_ = type;
  ++count_;
  // A length of -1 stands for NULL.
  absl::StrAppend(&elements_, BigEndian32(element ? element->size() : UINT32_MAX),
                  element.value_or(""));
}

Param ArrayParam::Finish() && {
  // An empty array has no element to take its type from, and the text format needs none.
  if (count_ == 0) return "{}";
  // The header: one dimension, flags, the type, the length and the first index.
  Param param = absl::StrCat(BigEndian32(1), BigEndian32(0), BigEndian32(type_),
                             BigEndian32(count_), BigEndian32(1), elements_);
  param.binary = true;
  return param;
}

struct Connection::Session {
  explicit Session(const std::string& options)
      : connection(PQconnectdb(options.c_str()), PQfinish) {}

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection;
  // A duplicate of the socket for Interrupt, since libpq may close its own descriptor at any time.
  Fd socket{fcntl(PQsocket(connection.get()), F_DUPFD_CLOEXEC, 0)};
  absl::flat_hash_map<std::string, std::string> prepared;
};

Connection::Connection(std::unique_ptr<Session> session) : session_(std::move(session)) {}
Connection::~Connection() = default;

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const std::string& options,
                                                             const std::string& name) {
  auto session =
      std::make_unique<Session>(absl::StrCat(options, kClientOptions, " application_name=", name));
  PGconn* connection = session->connection.get();
  if (PQstatus(connection) != CONNECTION_OK) return absl::UnavailableError(LastError(connection));
  PQsetNoticeProcessor(
      connection, [](void* /*context*/, const char* /*notice*/) {}, nullptr);
  std::unique_ptr<Connection> opened(new Connection(std::move(session)));
  RETURN_IF_ERROR(opened->Run(kSessionSetUp));
  return opened;
}

absl::StatusOr<Rows> Connection::Query(const std::string& sql, const Params& params,
                                       Planning planning) {
  PGconn* connection = session_->connection.get();
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;
  for (const Param& param : params) {
    values.push_back(param.null ? nullptr : param.data.c_str());
    lengths.push_back(static_cast<int>(param.data.size()));
    formats.push_back(param.binary ? 1 : 0);
  }
  if (planning == Planning::kEachTime) {
    return RowsOf(connection,
                  PQexecParams(connection, sql.c_str(), static_cast<int>(values.size()), nullptr,
                               values.data(), lengths.data(), formats.data(), /*resultFormat=*/1));
  }
  auto found = session_->prepared.find(sql);
  if (found == session_->prepared.end()) {
    const std::string name = absl::StrCat("s", session_->prepared.size());
    RETURN_IF_ERROR(
        RowsOf(connection, PQprepare(connection, name.c_str(), sql.c_str(), 0, nullptr)).status());
    found = session_->prepared.emplace(sql, name).first;
  }
  return RowsOf(connection,
                PQexecPrepared(connection, found->second.c_str(), static_cast<int>(values.size()),
                               values.data(), lengths.data(), formats.data(), /*resultFormat=*/1));
}

absl::Status Connection::Run(const std::string& script) {
  PGconn* connection = session_->connection.get();
  return CheckResult(connection, Own(PQexec(connection, script.c_str()), PQclear).get());
}

void Connection::Interrupt() const { shutdown(session_->socket.get(), SHUT_RDWR); }

void Database::Interrupt() {
  const std::lock_guard lock(mutex_);
  for (const Connection* connection : std::exchange(busy_, {})) connection->Interrupt();
}

absl::StatusOr<Rows> Database::QueryOn(Connection& connection, const std::string& sql,
                                       const Params& params, Planning planning) {
  std::unique_lock lock(mutex_);
  busy_.insert(&connection);
  lock.unlock();
  absl::StatusOr<Rows> rows = connection.Query(sql, params, planning);
  lock.lock();
  return busy_.erase(&connection) > 0 ? std::move(rows) : InterruptedError();
}

absl::StatusOr<Rows> Database::QueryOrReconnect(std::unique_ptr<Connection>& connection,
                                                const std::string& sql, const Params& params,
                                                Planning planning) {
  absl::StatusOr<Rows> rows = absl::UnavailableError("");
  if (connection) rows = QueryOn(*connection, sql, params, planning);
  if (absl::IsUnavailable(rows.status()) && rows.status() != InterruptedError()) {
    absl::StatusOr<std::unique_ptr<Connection>> fresh = Connect();
    rows = fresh.ok() ? QueryOn(**fresh, sql, params, planning) : fresh.status();
    connection = std::move(fresh).value_or(nullptr);
  }
  if (!rows.ok()) connection.reset();
  return rows;
}

absl::StatusOr<Rows> Database::Query(const std::string& sql, const Params& params,
                                     Planning planning) {
  if (transaction_ != nullptr) {
    RETURN_IF_ERROR(first_error_);
    absl::StatusOr<Rows> rows = pool_ != nullptr
                                    ? pool_->QueryOn(*transaction_, sql, params, planning)
                                    : transaction_->Query(sql, params, planning);
    first_error_ = rows.status();
    return rows;
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Borrow());
  absl::StatusOr<Rows> rows = QueryOrReconnect(connection, sql, params, planning);
  Return(std::move(connection));
  return rows;
}

absl::Status Database::Transact(absl::FunctionRef<absl::Status(Database&)> body) {
  if (transaction_ != nullptr) return body(*this);
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Borrow());
  absl::Status status = QueryOrReconnect(connection, "BEGIN", {}, Planning::kCached).status();
  if (status.ok()) {
    Database transaction(*connection);
    transaction.pool_ = this;
    status = body(transaction);
    const absl::Status ended = transaction.Query(status.ok() ? "COMMIT" : "ROLLBACK").status();
    if (!ended.ok()) connection.reset();
    status.Update(ended);
  }
  Return(std::move(connection));
  return status;
}

// A new leader raises the epoch and then terminates the fenced sessions. So an old leader's session
// either fails the epoch check here or is terminated.
absl::StatusOr<std::unique_ptr<Connection>> Database::Connect() const {
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                   Connection::Open(options_, epoch_ == 0 ? "drover" : kFencedSessions));
  if (epoch_ == 0) return connection;
  ASSIGN_OR_RETURN(const Rows rows, connection->Query("SELECT epoch FROM cluster"));
  if (rows.at(0).Integer(0) != epoch_)
    return absl::UnavailableError("another master has taken over");
  return connection;
}

absl::StatusOr<std::unique_ptr<Connection>> Database::Borrow() {
  std::unique_lock lock(mutex_);
  if (!returned_.wait_for(lock, std::chrono::seconds(5),
                          [&] { return borrowed_ < kMaxConnections; })) {
    return absl::UnavailableError("database: it is not keeping up");
  }
  ++borrowed_;
  if (idle_.empty()) return nullptr;
  std::unique_ptr<Connection> connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

void Database::Return(std::unique_ptr<Connection> connection) {
  const std::lock_guard lock(mutex_);
  --borrowed_;
  if (connection) idle_.push_back(std::move(connection));
  returned_.notify_one();
}

}  // namespace drover::store
