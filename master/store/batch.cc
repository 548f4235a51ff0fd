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

size_t CountColumns() {
  size_t columns = 0;
  for (const AnyTable& table : CoreTables()) columns += table.schema.columns.size();
  return columns;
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
        arrays_(CountColumns()) {}

  // The tables must come in the order of CoreTables.
  void Add(const AnyTable& table, const core::Records& changes) {
    const std::span table_arrays(&arrays_.at(next_column_), table.schema.columns.size());
    table.encode(changes, [&] {
      if (earlier_bytes_ + BytesOf(table_arrays) > kMaxStatementBytes) {
        if (!std::exchange(in_transaction_, true)) status_ = connection_.Run("BEGIN");
        Send();
      }
      has_rare_rows_ = has_rare_rows_ || !table.schema.is_frequent;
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
    // Tables without rows are left out, since setting up each one's part takes longer than writing
    // a row. The connection keeps a plan for each combination, so the rare tables come all or none.
    const bool has_rare_rows = std::exchange(has_rare_rows_, false);
    std::string sql = kFence;
    for (size_t first = 0; const AnyTable& table : CoreTables()) {
      const std::span table_arrays(&arrays_.at(first), table.schema.columns.size());
      first += table_arrays.size();
      if (table.schema.is_frequent ? BytesOf(table_arrays) == 0 : !has_rare_rows) continue;
      sql += table.schema.Clauses(params.size() + 1);
      for (ArrayParam& array : table_arrays) params.push_back(std::exchange(array, {}).Finish());
    }
    sql += "\nSELECT count(*) FROM fence";
    earlier_bytes_ = 0;
    if (!status_.ok() || outcome_.fenced) return;
    const absl::StatusOr<Rows> fence_rows = connection_.Query(sql, params);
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
  bool has_rare_rows_ = false;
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
