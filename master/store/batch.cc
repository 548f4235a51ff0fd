#include "master/store/batch.h"

#include <absl/strings/str_cat.h>

#include <span>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "master/store/table.h"

namespace drover::store {
namespace {

// Every table's clauses select from `fence`, which is empty if this master was deposed or the batch
// is already committed.
constexpr char kFence[] = R"(
  WITH fence AS (
    UPDATE cluster SET batch = $2, last_job = $3, last_experiment = $4, last_attempt = $5
    WHERE only_row AND epoch = $1 AND batch = $2::bigint - 1 RETURNING 1))";
constexpr size_t kFenceParams = 5;

// PostgreSQL accepts no message above 1 GB, and needs several times a message's size in memory to
// process it.
constexpr size_t kMaxStatementBytes = 16 * limits::kMiB;

struct CommitStatement {
  CommitStatement() {
    for (const AnyTable& table : CoreTables()) {
      sql += table.schema.Clauses(kFenceParams + columns + 1);
      columns += table.schema.columns.size();
    }
    sql += "\nSELECT count(*) FROM fence";
  }

  std::string sql = kFence;
  size_t columns = 0;
};

const CommitStatement& GetCommitStatement() {
  static const CommitStatement kStatement;
  return kStatement;
}

// A usual batch is one statement, so it costs one round trip and one flush. A large batch is a
// transaction, with a statement for every kMaxStatementBytes or so.
class BatchWriter {
 public:
  BatchWriter(Connection& connection, int64_t epoch, int64_t last_number, core::Counters counters,
              const std::function<void()>& progress)
      : connection_(connection),
        epoch_(epoch),
        counters_(counters),
        progress_(progress),
        outcome_{.last_number = last_number},
        arrays_(GetCommitStatement().columns) {}

  // The tables must come in the order of CoreTables.
  void Add(const AnyTable& table, const core::Records& changes) {
    const std::span table_arrays(&arrays_.at(next_column_), table.schema.columns.size());
    table.encode(changes, [&] {
      if (earlier_bytes_ + BytesOf(table_arrays) > kMaxStatementBytes) {
        if (!std::exchange(in_transaction_, true)) status_ = connection_.Run("BEGIN");
        Send();
      }
      return table_arrays.data();
    });
    earlier_bytes_ += BytesOf(table_arrays);
    next_column_ += table_arrays.size();
  }

  absl::StatusOr<BatchOutcome> Finish() {
    Send();
    RETURN_IF_ERROR(status_);
    if (in_transaction_) RETURN_IF_ERROR(connection_.Run("COMMIT"));
    return outcome_;
  }

 private:
  static size_t BytesOf(std::span<ArrayParam> arrays) {
    size_t bytes = 0;
    for (const ArrayParam& array : arrays) bytes += array.bytes();
    return bytes;
  }

  void Send() {
    Params params;
    params.reserve(kFenceParams + arrays_.size());
    for (const int64_t value :
         {epoch_, ++outcome_.last_number, counters_.job, counters_.experiment, counters_.attempt})
      params.emplace_back(value);
    for (ArrayParam& array : arrays_) params.push_back(std::exchange(array, {}).Finish());
    earlier_bytes_ = 0;
    if (!status_.ok() || outcome_.fenced) return;
    const absl::StatusOr<Rows> fence_rows = connection_.Query(GetCommitStatement().sql, params);
    status_ = fence_rows.status();
    progress_();
    outcome_.fenced = fence_rows.ok() && fence_rows->at(0).Integer(0) == 0;
  }

  Connection& connection_;
  const int64_t epoch_;
  const core::Counters counters_;
  const std::function<void()>& progress_;
  BatchOutcome outcome_;
  // One for each column of each table.
  std::vector<ArrayParam> arrays_;
  size_t next_column_ = 0;
  // The bytes not yet sent in the arrays of the tables that have been added completely.
  size_t earlier_bytes_ = 0;
  bool in_transaction_ = false;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<BatchOutcome> WriteBatch(Connection& connection, int64_t epoch, int64_t last_number,
                                        const core::Records& changes,
                                        const std::function<void()>& progress) {
  BatchWriter batch(connection, epoch, last_number, changes.counters, progress);
  for (const AnyTable& table : CoreTables()) batch.Add(table, changes);
  return batch.Finish();
}

}  // namespace drover::store
