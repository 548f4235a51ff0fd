#pragma once

#include <absl/container/flat_hash_set.h>

#include <future>
#include <thread>

#include "common/base/blocking_queue.h"
#include "common/base/reloadable.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/audit.h"

namespace drover::authz {

// Writes the audit entries that are not committed with a change, in batches, on a thread of its
// own. Thread-safe.
class AuditLog {
 public:
  AuditLog(const Reloadable<config::MasterConfig>& config, store::Database& database,
           engine::Engine& engine);
  ~AuditLog();

  // Queues an entry. If the queue is full, the entry goes to the master's own log instead. A
  // refusal that repeats another in the same minute is dropped. Returns true only with `wait`, and
  // only if the entry was stored within a few seconds.
  bool Add(v1::AuditEntry entry, const absl::Status& outcome, bool refused, bool wait = false);

  // Writes an entry to the master's own log, if the settings ask for that.
  void Echo(const v1::AuditEntry& entry) const;

 private:
  struct Item {
    store::AuditRecord record;
    std::optional<std::promise<bool>> stored;
  };

  bool IsRepeat(const v1::AuditEntry& entry);

  void Run();
  bool Write(const std::vector<const store::AuditRecord*>& records);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  std::mutex mutex_;
  int64_t minute_ = 0;
  absl::flat_hash_set<size_t> refusals_;
  BlockingQueue<Item> items_;
  std::jthread thread_;
};

}  // namespace drover::authz
