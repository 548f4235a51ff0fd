#pragma once

#include <thread>

#include "common/base/blocking_queue.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/engine/engine.h"
#include "master/store/database.h"

namespace drover::background {

// Has agents delete the checkpoints that retention does not keep, and the files in the trash. Its
// progress is in the database, so it resumes after a restart, and when an agent reconnects.
// Thread-safe.
class StorageCollector {
 public:
  StorageCollector(store::Database& database, engine::Engine& engine,
                   const backends::CommandDispatcher& dispatcher);
  ~StorageCollector();

  // Starts a pass, because there may be something to delete.
  void Wake() { wakes_.Put(true, 1); }

 private:
  void Run();
  absl::Status ApplyRetention();
  // Returns ABORTED if some checkpoints must wait for a task to end.
  absl::Status DeleteCheckpoints();
  absl::Status EmptyTrash();
  absl::Status Remove(const std::string& agent, const v1::StorageRequest& request);

  store::Database& database_;
  const backends::CommandDispatcher& dispatcher_;
  BlockingQueue<bool> wakes_;
  std::jthread thread_;
};

}  // namespace drover::background
