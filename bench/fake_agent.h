#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "bench/measures.h"
#include "common/base/blocking_queue.h"
#include "common/net/completions.h"
#include "common/net/rpc.h"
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
  FakeAgent(std::deque<RedialingChannel>& masters, int number, Fleet& fleet);

  void EndAttempt(int64_t attempt);
  // Goes to the next master, or stays with the last, and tries until it connects.
  void Reconnect();
  // Starts over if the channel that it waits for has been replaced.
  void FollowRedial();

 private:
  struct Session {
    RedialingChannel* master = nullptr;
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::AgentMessage, v1::MasterMessage>> stream;
    Completion on_started;
    Completion on_read;
    Completion on_written;
    v1::MasterMessage incoming;
    // The front message is being written.
    std::deque<v1::AgentMessage> outgoing;
    bool welcomed = false;
  };

  // All of these require `mutex_`.
  void Connect();
  void SayHello(Session& session);
  void OnRead(Session& session, bool ok);
  void Report(int64_t attempt);
  static void Send(Session& session, v1::AgentMessage message);

  std::deque<RedialingChannel>& masters_;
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
