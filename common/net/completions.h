#pragma once

#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace drover {

// The callback for an operation of gRPC's asynchronous API. Its address is the operation's tag.
using Completion = std::function<void(bool ok)>;

// Runs a queue's completions, in order, on a thread that lasts as long as the process.
void RunCompletions(std::shared_ptr<grpc::CompletionQueue> queue);

// A pool of running completion queues for long-lived streams. Debian's gRPC has its assertions on,
// and searches all of a queue's open operations whenever one ends. With a single queue, as in
// gRPC's callback API, the cost of a message would grow with the number of streams. Thread-safe.
class CompletionQueues {
 public:
  // Returns a queue with room for one more stream. The stream counts against the queue for as long
  // as the pointer is held.
  std::shared_ptr<grpc::CompletionQueue> Take();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<grpc::CompletionQueue>> queues_;
};

}  // namespace drover
