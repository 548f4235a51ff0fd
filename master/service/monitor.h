#pragma once

#include <map>
#include <mutex>

#include "master/service/engine.h"

namespace drover::service {

// The master's metrics. Thread-safe.
class Monitor {
 public:
  Histogram& turns() { return turns_; }
  Histogram& commits() { return commits_; }
  void NoteCommitted(const core::Records& changes);
  void NoteReadings(SessionId session, const std::string& agent, v1::Readings readings);
  void ForgetReadings(SessionId session);
  // The latest, by agent.
  std::map<std::string, v1::Readings> Readings();
  void AddReadings(v1::ListAgentsResponse& response);

  // In Prometheus's text format. `certificate` is the server's, or empty.
  absl::StatusOr<std::string> Render(Engine& engine, const std::string& certificate);

 private:
  Histogram turns_;
  Histogram commits_;
  std::mutex mutex_;
  // By pool and queue.
  std::map<core::TwoNames, Histogram> waits_;
  std::map<SessionId, std::pair<std::string, v1::Readings>> readings_;
};

}  // namespace drover::service
