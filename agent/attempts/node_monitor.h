#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "agent/attempts/node.h"
#include "agent/health/node_checks.h"
#include "agent/link/link.h"
#include "common/base/thread_pool.h"

namespace drover::agent {

// Watches the node's disk, runtimes, GPUs and health checks, and tells the master of changes. Its
// state belongs to the agent's main thread, to which its own threads post what they find. Like the
// agent, it is never destroyed once started.
class NodeMonitor {
 public:
  struct Listener {
    // Runs work on the main thread. The other three are called there.
    std::function<void(std::function<void()>)> post;
    // Sends a message to the master, or drops it between sessions.
    std::function<void(v1::AgentMessage)> send;
    std::function<void(v1::Readings)> readings;
    // Called every few seconds.
    std::function<void()> tick;
  };

  NodeMonitor(Node& node, Link& link, Listener listener);

  void Start();
  // The node as it is now, for the first message of a session.
  v1::AgentInfo Info() const;
  // Sets the cluster's shared folder, which one of the health checks reads.
  void SetSharedStorage(const std::string& path);
  // Checks the disk at once, and sends the health if that has changed.
  void CheckNodeProblem();
  void SendHealth();
  // Answers `drover doctor`.
  void OnCheckUp(const v1::CheckUp& request);

  // These two may be called on any thread. See Health::Check.
  void CheckHealth(const Devices& suspects = {});
  NodeChecks& checks() { return checks_; }

 private:
  // Periodically checks the node's disk and runtimes, and removes leftover containers.
  void WatchNode(const std::stop_token& stop, std::vector<std::string> offered);
  void SetGpuProblem(const std::string& problem);
  void AwaitSpotNotice(const std::stop_token& stop);

  Node& node_;
  Link& link_;
  const Listener listener_;
  std::vector<std::string> runtimes_;
  // The cloud has announced that it will reclaim this spot instance.
  bool spot_notice_received_ = false;
  std::string node_problem_;
  std::string gpu_problem_;
  std::mutex storage_mutex_;
  std::string shared_storage_;
  NodeChecks checks_;
  ThreadPool reply_pool_{4};
  std::vector<std::jthread> threads_;
};

}  // namespace drover::agent
