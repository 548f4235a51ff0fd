#include "common/net/completions.h"

#include <thread>

namespace drover {

void RunCompletions(std::shared_ptr<grpc::CompletionQueue> queue) {
  std::thread([queue = std::move(queue)] {
    void* tag = nullptr;
    for (bool ok = false; queue->Next(&tag, &ok);) {
      // Runs a copy, because the callback may destroy the object that owns it.
      const Completion copy = *static_cast<Completion*>(tag);
      copy(ok);
    }
  }).detach();
}

std::shared_ptr<grpc::CompletionQueue> CompletionQueues::Take() {
  constexpr int kStreamsPerQueue = 512;
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<grpc::CompletionQueue>& queue : queues_) {
    if (queue.use_count() < kStreamsPerQueue) return queue;
  }
  RunCompletions(queues_.emplace_back(std::make_shared<grpc::CompletionQueue>()));
  return queues_.back();
}

}  // namespace drover
