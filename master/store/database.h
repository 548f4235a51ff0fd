#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <google/protobuf/message_lite.h>

#include <array>
#include <concepts>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "common/base/status.h"

// All of Drover's use of libpq. Values always travel as parameters, never inside the SQL.
namespace drover::store {

// One row of a result. A cell must be read as the type that its column has: Integer for integers,
// Real for integers and floats, and Text for text and bytea. NULL reads as zero, false,
// NaN or the empty string.
class Row {
 public:
  using Cell = std::variant<std::monostate, bool, int64_t, double, std::string>;

  explicit Row(std::vector<Cell> cells = {}) : cells_(std::move(cells)) {}

  bool IsNull(size_t column) const {
    return std::holds_alternative<std::monostate>(cells_.at(column));
  }
  bool Boolean(size_t column) const;
  int64_t Integer(size_t column) const;
  double Real(size_t column) const;
  const std::string& Text(size_t column) const;
  absl::Status ParseInto(size_t column, google::protobuf::MessageLite& message) const;

  size_t size() const { return cells_.size(); }
  bool operator==(const Row&) const = default;

 private:
  std::vector<Cell> cells_;
};
using Rows = std::vector<Row>;

// A statement's parameter. Strings, integers and booleans convert to one, and the server reads them
// as the type that the statement needs.
struct Param {
  Param(std::string text) : data(std::move(text)) {}
  Param(const char* text) : data(text) {}
  template <std::integral Integer>
  Param(Integer value) : data(std::to_string(+value)) {}
  Param(std::nullopt_t /*null*/) : null(true) {}

  std::string data;
  bool binary = false;
  bool null = false;
};
using Params = std::vector<Param>;

// Parses the first column of each row as a message.
template <typename Record>
absl::StatusOr<std::vector<Record>> ParseRecords(const absl::StatusOr<Rows>& rows) {
  RETURN_IF_ERROR(rows.status());
  std::vector<Record> records(rows->size());
  for (size_t i = 0; i < records.size(); ++i) RETURN_IF_ERROR((*rows)[i].ParseInto(0, records[i]));
  return records;
}

// These two make an array parameter.
Param TextsParam(const std::vector<std::string>& texts);
std::string NumbersParam(const std::vector<int64_t>& numbers);

// A bytea parameter.
Param BytesParam(absl::string_view bytes);

// Marks a string as bytes, not text.
struct Blob {
  absl::string_view bytes;
};

// Builds an array parameter in the binary format, for statements that unnest many rows at once. The
// SQL must take it as the array of its elements' type: bigint, boolean, float8, text or bytea.
class ArrayParam {
 public:
  void Add(int64_t value);
  void Add(bool value);
  void Add(double value);
  void Add(const std::string& text);
  void Add(const google::protobuf::MessageLite& message) { Add(Blob{message.SerializeAsString()}); }
  void Add(Blob blob);
  // These two add NULL for an empty optional.
  void AddNullable(std::optional<int64_t> value);
  void AddNullable(const std::optional<std::string>& text);

  Param Finish() &&;
  size_t bytes() const { return elements_.size(); }

 private:
  void Append(uint32_t type, std::optional<absl::string_view> element);

  uint32_t type_ = 0;
  uint32_t count_ = 0;
  std::string elements_;
};

// Rows, kept as one array for each column.
template <size_t kColumns>
class Columns {
 public:
  template <typename... Cells>
    requires(sizeof...(Cells) == kColumns)
  void AddRow(const Cells&... cells) {
    size_t column = 0;
    (arrays_.at(column++).Add(cells), ...);
  }

  size_t bytes() const {
    size_t total = 0;
    for (const ArrayParam& array : arrays_) total += array.bytes();
    return total;
  }

  void MoveInto(Params& params) {
    for (ArrayParam& array : arrays_) params.push_back(std::move(array).Finish());
  }

 private:
  std::array<ArrayParam, kColumns> arrays_;
};

enum class Planning {
  kCached,
  // For a statement whose best plan depends on its parameters.
  kEachTime,
};

// One session. After any error it must be dropped. An error is UNAVAILABLE if trying again on
// a new connection may help. Not thread-safe.
class Connection {
 public:
  // `name` shows in pg_stat_activity.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::string& options,
                                                          const std::string& name);
  ~Connection();

  // Runs one statement, prepared on first use. Outside BEGIN it is its own transaction.
  absl::StatusOr<Rows> Query(const std::string& sql, const Params& params = {},
                             Planning planning = Planning::kCached);
  // Runs several statements without parameters.
  absl::Status Run(const std::string& script);
  // Makes the call fail in which another thread is waiting on this connection.
  void Interrupt() const;

 private:
  struct Session;
  explicit Connection(std::unique_ptr<Session> session);

  std::unique_ptr<Session> session_;
};

// The application name of the sessions of a Database that has an epoch. Each new leader terminates
// the sessions with this name.
inline constexpr char kFencedSessions[] = "drover-master";

// A pool of connections for everything but the core's batches. Thread-safe.
class Database {
 public:
  // A master passes its epoch. Once another master has taken over, this object's queries fail.
  explicit Database(std::string options, int64_t epoch = 0)
      : options_(std::move(options)), epoch_(epoch) {}

  // Runs every query on this connection, which is in a transaction. Not thread-safe.
  explicit Database(Connection& transaction) : transaction_(&transaction) {}

  // Runs one statement, which must be safe to run twice: it is repeated if a pooled connection
  // turns out to be dead.
  absl::StatusOr<Rows> Query(const std::string& sql, const Params& params = {},
                             Planning planning = Planning::kCached);
  // Runs `body` in one transaction, which is committed if `body` succeeds. Only queries on the
  // Database that is passed to `body` belong to the transaction, and only the calling thread may
  // use that object.
  absl::Status Transact(absl::FunctionRef<absl::Status(Database&)> body);

  // Makes the queries in progress fail with UNAVAILABLE. It is for when the server has stopped
  // responding.
  void Interrupt();

 private:
  static constexpr int kMaxConnections = 8;

  // Runs the statement on `connection`, or on a new one if that is null or dead.
  absl::StatusOr<Rows> QueryOrReconnect(std::unique_ptr<Connection>& connection,
                                        const std::string& sql, const Params& params,
                                        Planning planning);

  absl::StatusOr<std::unique_ptr<Connection>> Connect() const;
  // Waits until fewer than kMaxConnections are borrowed. Returns an idle connection, or null if the
  // caller must open one.
  absl::StatusOr<std::unique_ptr<Connection>> Borrow();
  void Return(std::unique_ptr<Connection> connection);
  // Runs the statement, and fails if Interrupt is called meanwhile.
  absl::StatusOr<Rows> QueryOn(Connection& connection, const std::string& sql, const Params& params,
                               Planning planning);

  // These three are used only in a transaction. `pool_` is the Database that lent the connection,
  // or null.
  Database* pool_ = nullptr;
  Connection* transaction_ = nullptr;
  absl::Status first_error_;

  std::string options_;
  int64_t epoch_ = 0;
  std::mutex mutex_;
  std::condition_variable returned_;
  int borrowed_ = 0;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::set<const Connection*> busy_;
};

}  // namespace drover::store
