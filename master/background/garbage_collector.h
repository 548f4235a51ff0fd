#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "common/base/blocking_queue.h"
#include "master/engine/engine.h"
#include "master/store/contexts.h"
#include "master/store/database.h"

namespace drover::background {

// Deletes unreferenced specs, contexts and other rows from the database, every hour and after Wake.
// Thread-safe.
class GarbageCollector {
 public:
  GarbageCollector(store::Database& database, store::ContextPins& pins, engine::Engine& engine);
  ~GarbageCollector();

  void Wake() { wakes_.Put(true, 1); }

 private:
  void Run();
  absl::Status DropSpecs();
  absl::Status DropContexts();

  store::Database& database_;
  store::ContextPins& pins_;
  engine::Engine& engine_;
  BlockingQueue<bool> wakes_;
  std::jthread thread_;
};

}  // namespace drover::background
