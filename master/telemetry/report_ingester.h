#pragma once

#include <atomic>
#include <thread>

#include "common/base/blocking_queue.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/engine/engine.h"
#include "master/store/metric_writer.h"
#include "master/telemetry/change_notifier.h"
#include "master/telemetry/watch_broadcaster.h"

namespace drover::telemetry {

// Whether the report is within the limits for storing. One that PostgreSQL refused would delay the
// others in its batch.
bool IsStorable(const v1::Report& report);

// Ingests agents' reports. Logs and metrics are committed first, bypassing the core, and only then
// does the core get the rest of the report. So a job that shows as finished has all of its output
// stored. Thread-safe.
class ReportIngester {
 public:
  // Gets each report that has output once that is stored. It must not block.
  using LogObserver = std::function<void(const store::AgentReport&)>;

  ReportIngester(store::Database& database, store::LogStore& logs, engine::Engine& engine,
                 WatchBroadcaster& broadcaster, ChangeNotifier& notifier,
                 backends::AgentSessions& agents, LogObserver observer);
  ~ReportIngester();

  // Queues a report, and never blocks. If too much is queued it closes the session, and the agent
  // resends the report later.
  void Take(SessionId session, const std::string& agent, v1::Report report);

 private:
  struct Item {
    SessionId session;
    store::AgentReport content;
    int64_t bytes;
  };

  void Run();
  // Stores the reports' logs and metrics, retrying while the database is unavailable. Any error
  // that it returns is permanent.
  absl::Status Store(const std::vector<const store::AgentReport*>& reports);
  void Forward(SessionId session, v1::Report report);

  store::Database& database_;
  store::LogStore& logs_;
  engine::Engine& engine_;
  WatchBroadcaster& broadcaster_;
  ChangeNotifier& notifier_;
  backends::AgentSessions& agents_;
  const LogObserver observer_;
  BlockingQueue<Item> items_;
  std::atomic<int64_t> queued_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace drover::telemetry
