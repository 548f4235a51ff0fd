#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "bench/measures.h"
#include "common/base/blocking_queue.h"
#include "common/net/completions.h"
#include "drover/v1/agent.grpc.pb.h"

namespace drover::bench {

class FakeAgent;

// What the agents of one fleet share.
struct Fleet {
  struct PendingExit {
    absl::Time time;
    FakeAgent* agent;
    int64_t attempt;
  };

  std::string token;
  absl::Duration job_length;
  std::atomic<int> welcomes = 0;
  // Streams that ended after their welcome.
  std::atomic<int> broken_streams = 0;
  // When each of them ended, in Unix seconds.
  BlockingQueue<double> break_times;
  std::atomic<int> starts = 0;
  std::atomic<int64_t> last_welcome_micros = 0;
  // In order of time, since every job is equally long.
  BlockingQueue<PendingExit> pending_exits;
  // The agents whose streams have broken. Each waits until its Reconnect is called.
  BlockingQueue<FakeAgent*> disconnected;
  CompletionQueues queues;
};

// An agent that speaks the real protocol but runs nothing. It must never be destroyed.
class FakeAgent {
 public:
  FakeAgent(std::vector<std::shared_ptr<grpc::Channel>> masters, int number, Fleet& fleet);

  void EndAttempt(int64_t attempt);
  // Goes to the next master, or stays with the last, and tries until it connects.
  void Reconnect();

 private:
  struct Session {
    std::optional<grpc::ClientContext> context{std::in_place};
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::AgentMessage, v1::MasterMessage>> stream;
    Completion on_started;
    Completion on_read;
    Completion on_written;
    v1::MasterMessage incoming;
    // The front message is being written.
    std::deque<v1::AgentMessage> outgoing;
    bool welcomed = false;
    bool ended = false;
  };

  // All of these require `mutex_`.
  void Connect();
  void SayHello(Session& session);
  void OnRead(Session& session, bool ok);
  void Report(int64_t attempt);
  // Frees an ended session's call once no write is under way. A call keeps its socket open, and
  // the whole fleet shares one process's limit of open files.
  static void FreeIfIdle(Session& session);
  static void Send(Session& session, v1::AgentMessage message);

  const std::vector<std::shared_ptr<grpc::Channel>> masters_;
  const int number_;
  Fleet& fleet_;
  const std::shared_ptr<grpc::CompletionQueue> queue_;
  std::mutex mutex_;
  // The last is the current one. The others stay, since a write of theirs may yet complete.
  std::deque<Session> sessions_;
  std::string cluster_id_;
  // Whether each attempt has ended, until its end is acknowledged.
  std::map<int64_t, bool> attempts_;
};

}  // namespace drover::bench
