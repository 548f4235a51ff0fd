#pragma once

#include <thread>

#include "common/mailbox.h"
#include "master/service/dispatcher.h"
#include "master/service/engine.h"
#include "master/store/database.h"

namespace drover::service {

// Asks the agent `writer` or, if that is away, one that is likely to reach the same storage.
absl::Status AskStorageNear(Engine& engine, const Dispatcher& agents, const std::string& writer,
                            const v1::StorageRequest& request, const ByteSink& sink);
// Has an agent that can reach the checkpoint's storage send it to `sink`, or delete it.
absl::Status AskAboutCheckpoint(Engine& engine, const Dispatcher& agents,
                                const v1::Checkpoint& checkpoint, bool remove,
                                const ByteSink& sink);

// Deletes the checkpoints of finished trials that their experiment does not keep. Its progress is
// in the database, so it carries on after a restart, and when an agent is back. Thread-safe.
class CheckpointCollector {
 public:
  CheckpointCollector(store::Database& database, Engine& engine, const Dispatcher& agents);
  ~CheckpointCollector();

  // There may be work.
  void Wake() { wakes_.Put(true, 1); }

 private:
  void Run();
  absl::Status Review();
  absl::Status Delete();

  store::Database& database_;
  Engine& engine_;
  const Dispatcher& agents_;
  Mailbox<bool> wakes_;
  std::jthread thread_;
};

}  // namespace drover::service
