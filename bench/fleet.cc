#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "bench/measures.h"
#include "cli/commands/shared.h"
#include "common/base/blocking_queue.h"
#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/net/completions.h"
#include "drover/v1/agent.grpc.pb.h"

namespace drover::bench {
namespace {

// Without this limit, the agents' handshakes would starve the master, which shares the same cores.
constexpr int kMaxConcurrentJoins = 200;

class FakeAgent;

struct FleetState {
  struct PendingExit {
    absl::Time time;
    FakeAgent* agent;
    int64_t attempt;
  };

  absl::Duration job_length;
  std::atomic<int> welcomed = 0;
  std::atomic<int> broken_streams = 0;
  // In order of time, since every job is equally long.
  BlockingQueue<PendingExit> pending_exits;
  CompletionQueues queues;
};

// An agent that speaks the real protocol but runs nothing. It never reconnects.
class FakeAgent {
 public:
  FakeAgent(const MasterEndpoint& master, const std::shared_ptr<grpc::Channel>& channel, int number,
            FleetState& state)
      : state_(state), queue_(state.queues.Take()) {
    AddToken(context_, master.agent_token);
    context_.set_wait_for_ready(true);
    stream_ = v1::AgentLink::NewStub(channel)->PrepareAsyncConnect(&context_, queue_.get());
    on_started_ = [this, number](bool /*ok*/) {
      v1::AgentMessage hello;
      *hello.mutable_hello()->mutable_info() = GpuAgent(number);
      Send(std::move(hello));
      stream_->Read(&incoming_, &on_read_);
    };
    stream_->StartCall(&on_started_);
  }

  void Report(int64_t attempt, bool ended) {
    v1::AgentMessage message;
    v1::Report& report = *message.mutable_report();
    report.set_attempt_id(attempt);
    report.set_started(true);
    if (ended) report.mutable_exit()->set_reason(v1::EXIT_REASON_EXITED);
    Send(std::move(message));
  }

 private:
  void Send(v1::AgentMessage message) {
    const std::lock_guard lock(mutex_);
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() == 1) stream_->Write(outgoing_.front(), &on_written_);
  }

  void OnWritten(bool ok) {
    const std::lock_guard lock(mutex_);
    if (!ok) return;
    outgoing_.pop_front();
    if (!outgoing_.empty()) stream_->Write(outgoing_.front(), &on_written_);
  }

  void OnRead(bool ok) {
    if (!ok) return void(++state_.broken_streams);
    if (incoming_.has_welcome()) ++state_.welcomed;
    if (incoming_.has_start()) {
      Report(incoming_.start().attempt_id(), /*ended=*/false);
      state_.pending_exits.Put(
          {absl::Now() + state_.job_length, this, incoming_.start().attempt_id()});
    }
    stream_->Read(&incoming_, &on_read_);
  }

  FleetState& state_;
  const std::shared_ptr<grpc::CompletionQueue> queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::AgentMessage, v1::MasterMessage>> stream_;
  Completion on_started_;
  Completion on_read_ = [this](bool ok) { OnRead(ok); };
  Completion on_written_ = [this](bool ok) { OnWritten(ok); };
  v1::MasterMessage incoming_;
  std::mutex mutex_;
  std::deque<v1::AgentMessage> outgoing_;
};

absl::Status RunJobs(const MasterEndpoint& master, int jobs) {
  cli::Client client(master.route, master.user_token);
  v1::SubmitJobRequest request;
  *request.mutable_spec() = ShellJob(":");
  request.set_array_size(jobs);
  request.set_idempotency_key(RandomHex(16));
  ASSIGN_OR_RETURN(const v1::SubmitResponse response,
                   client.Call(&cli::Client::Stub::SubmitJob, request));
  ASSIGN_OR_RETURN(
      const int code,
      Await(client, {.references = {response.references().begin(), response.references().end()},
                     .timeout = 600}));
  return code == 0 ? absl::OkStatus() : absl::InternalError("not every job completed");
}

}  // namespace

Results MeasureFleet(const MasterEndpoint& master, int agents, int connections, int jobs,
                     absl::Duration job_length) {
  // The streams stay open until the process ends.
  static FleetState state;
  static std::deque<FakeAgent> fleet;
  state.job_length = job_length;
  absl::Time start_time = absl::Now();
  const auto await_joins = [&](int count) {
    while (state.welcomed + state.broken_streams < count && SecondsSince(start_time) < 300)
      absl::SleepFor(absl::Milliseconds(1));
  };
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  for (int number = 0; number < agents; ++number) {
    if (number < connections) channels.push_back(Dial(master.route.addresses[0], master.route));
    fleet.emplace_back(master, channels[number % connections], number, state);
    await_joins(number - kMaxConcurrentJoins);
  }
  await_joins(agents);
  const double join_seconds = SecondsSince(start_time);
  if (state.welcomed < agents)
    return absl::InternalError(absl::StrCat("only ", state.welcomed.load(), " agents joined"));

  const std::jthread exit_thread([] {
    while (const auto pending_exits = state.pending_exits.Take()) {
      for (const auto& [time, agent, attempt] : *pending_exits) {
        absl::SleepFor(time - absl::Now());
        agent->Report(attempt, /*ended=*/true);
      }
    }
  });
  start_time = absl::Now();
  absl::Status status;
  for (int left = jobs; left > 0 && status.ok(); left -= limits::kArraySize)
    status = RunJobs(master, std::min(left, limits::kArraySize));
  state.pending_exits.Close();
  RETURN_IF_ERROR(status);
  return nlohmann::json{{"join_seconds", join_seconds},
                        {"jobs", jobs},
                        {"job_seconds", SecondsSince(start_time)},
                        {"broken_streams", state.broken_streams.load()}};
}

}  // namespace drover::bench
