#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <vector>

#include "common/base/ids.h"
#include "drover/v1/agent.pb.h"
#include "master/store/database.h"

namespace drover::store {

struct AgentReport {
  std::string agent;
  v1::Report report;
};
using AgentReports = std::vector<const AgentReport*>;

// Holds tasks' output, in pieces that are addressed by attempt and offset, so that storing a piece
// twice changes nothing. Thread-safe.
class LogStore {
 public:
  virtual ~LogStore() = default;

  // Stores the output of attempts that are or were on the reporting agent, and drops the rest.
  // Returns the jobs that have new output.
  virtual absl::StatusOr<std::vector<JobId>> Write(const AgentReports& reports) = 0;
  // Deletes the attempts' output. A store in PostgreSQL does so through `database`, which may be a
  // transaction.
  virtual absl::Status Drop(Database& database, const std::vector<int64_t>& attempts) = 0;
  // Returns the offset at which the attempt's stored output ends.
  virtual absl::StatusOr<int64_t> End(AttemptId attempt) = 0;

  // The next part of an attempt's output from `offset`, about a MiB at most, without gaps or
  // overlaps.
  absl::StatusOr<std::vector<v1::LogChunk>> Read(AttemptId attempt, int64_t offset);

  // Returns the whole output of each of these attempts that has any. It must be short.
  virtual absl::StatusOr<std::vector<v1::LogChunk>> ReadWhole(const std::vector<int64_t>& attempts);

 protected:
  struct Piece {
    int64_t end_offset;
    int64_t unix_micros;
    std::string data;
  };
  // Pieces are smaller than this, so an empty window means that there is no more.
  static constexpr int64_t kWindowBytes = int64_t{1} << 20;
  static constexpr int kMaxPieces = 2000;

  // Appends what the piece has beyond `offset`, and returns the offset after that.
  static int64_t AppendChunk(AttemptId attempt, int64_t offset, Piece piece,
                             std::vector<v1::LogChunk>& chunks);

  // Returns, in order, up to kMaxPieces of the pieces that end within kWindowBytes after `offset`.
  virtual absl::StatusOr<std::vector<Piece>> ReadPieces(AttemptId attempt, int64_t offset) = 0;
};

std::unique_ptr<LogStore> MakePostgresLogs(Database& database);
// `settings` is the `logging` section.
std::unique_ptr<LogStore> MakeElasticLogs(Database& database, const nlohmann::json& settings,
                                          const std::string& cluster_id);

}  // namespace drover::store
