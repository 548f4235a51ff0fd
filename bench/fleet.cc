#include <deque>
#include <mutex>
#include <thread>

#include "bench/measures.h"
#include "cli/shared.h"
#include "common/digest.h"
#include "common/mailbox.h"
#include "drover/v1/agent.grpc.pb.h"

namespace drover::bench {
namespace {

class PretendAgent;

struct Tally {
  struct End {
    absl::Time time;
    PretendAgent* agent;
    int64_t attempt;
  };

  absl::Duration job_length;
  std::atomic<int> welcomed = 0;
  std::atomic<int> broken = 0;
  // In order of time, since every job is equally long.
  Mailbox<End> ends;
};

// It speaks the real protocol on a connection of its own, and runs nothing. It never reconnects.
class PretendAgent : public grpc::ClientBidiReactor<v1::AgentMessage, v1::MasterMessage> {
 public:
  PretendAgent(const Access& master, int number, Tally& tally)
      : stub_(v1::AgentLink::NewStub(Dial(master.route.addresses[0], master.route))),
        tally_(tally) {
    AddToken(context_, master.agent_token);
    context_.set_wait_for_ready(true);
    stub_->async()->Connect(&context_, this);
    AddHold();
    v1::AgentMessage hello;
    *hello.mutable_hello()->mutable_info() = GpuAgent(number);
    Send(std::move(hello));
    StartRead(&incoming_);
    StartCall();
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
    std::unique_lock lock(mutex_);
    const v1::AgentMessage& queued = outgoing_.emplace_back(std::move(message));
    if (outgoing_.size() > 1) return;
    lock.unlock();
    StartWrite(&queued);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    outgoing_.pop_front();
    if (!ok || outgoing_.empty()) return;
    const v1::AgentMessage& next = outgoing_.front();
    lock.unlock();
    StartWrite(&next);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return void(++tally_.broken);
    if (incoming_.has_welcome()) ++tally_.welcomed;
    if (incoming_.has_start()) {
      Report(incoming_.start().attempt_id(), /*ended=*/false);
      tally_.ends.Put({absl::Now() + tally_.job_length, this, incoming_.start().attempt_id()});
    }
    StartRead(&incoming_);
  }

  std::unique_ptr<v1::AgentLink::Stub> stub_;
  Tally& tally_;
  grpc::ClientContext context_;
  v1::MasterMessage incoming_;
  std::mutex mutex_;
  std::deque<v1::AgentMessage> outgoing_;
};

absl::Status RunJobs(const Access& master, int jobs) {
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

Figures Fleet(const Access& master, int agents, int jobs, absl::Duration job_length) {
  // The streams stay open until the process ends.
  static Tally tally;
  static std::deque<PretendAgent> fleet;
  tally.job_length = job_length;
  absl::Time began = absl::Now();
  for (int number = 0; number < agents; ++number) fleet.emplace_back(master, number, tally);
  while (tally.welcomed + tally.broken < agents && SecondsSince(began) < 120)
    absl::SleepFor(absl::Milliseconds(10));
  const double join_seconds = SecondsSince(began);
  if (tally.welcomed < agents)
    return absl::InternalError(absl::StrCat("only ", tally.welcomed.load(), " agents joined"));

  const std::jthread clock([] {
    while (const auto ends = tally.ends.Take()) {
      for (const auto& [time, agent, attempt] : *ends) {
        absl::SleepFor(time - absl::Now());
        agent->Report(attempt, /*ended=*/true);
      }
    }
  });
  began = absl::Now();
  absl::Status ran;
  for (int left = jobs; left > 0 && ran.ok(); left -= limits::kArraySize)
    ran = RunJobs(master, std::min(left, limits::kArraySize));
  tally.ends.Close();
  RETURN_IF_ERROR(ran);
  return nlohmann::json{{"join_seconds", join_seconds},
                        {"jobs", jobs},
                        {"job_seconds", SecondsSince(began)},
                        {"broken_streams", tally.broken.load()}};
}

}  // namespace drover::bench
