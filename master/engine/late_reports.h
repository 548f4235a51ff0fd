#pragma once

#include <mutex>
#include <thread>

#include "common/base/blocking_queue.h"
#include "master/engine/engine.h"
#include "master/store/database.h"

namespace drover::engine {

// For each report about an attempt that is no longer live, reads the attempt from the database and
// passes both back to the core. Thread-safe.
class LateReports {
 public:
  LateReports(store::Database& database, Engine& engine);
  ~LateReports();

 private:
  void Run();
  // Returns whether the core has handled the report. If not, it must be delivered again.
  absl::StatusOr<bool> Deliver(const core::LateReport& late);

  store::Database& database_;
  Engine& engine_;

  BlockingQueue<core::LateReport> reports_;
  std::jthread thread_;
};

}  // namespace drover::engine
