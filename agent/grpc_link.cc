#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <mutex>
#include <random>
#include <thread>

#include "agent/link.h"
#include "common/mailbox.h"
#include "common/rpc.h"
#include "common/status.h"
#include "common/text.h"
#include "drover/v1/agent.grpc.pb.h"

namespace drover::agent {
namespace {

class GrpcLink : public Link {
 public:
  GrpcLink(const std::string& address, std::string token)
      : address_(address),
        token_(std::move(token)),
        channel_(Dial(address)),
        stub_(v1::AgentLink::NewStub(channel_)) {}

  ~GrpcLink() override {
    thread_.request_stop();
    GrpcLink::Reconnect();
  }

  void Start(Listener listener) override {
    thread_ = std::jthread([this, listener = std::move(listener)](const std::stop_token& stop) {
      std::mt19937 random(std::random_device{}());
      absl::Status said;
      while (!stop.stop_requested()) {
        const absl::Status ended = HoldSession(listener, said);
        if (ended != said)
          spdlog::warn("no session with the master at {}: {}", address_, MessageOf(ended));
        said = ended;
        // A refusal will not change soon. The jitter keeps agents from returning all at once.
        const double most = absl::IsUnavailable(ended) || absl::IsCancelled(ended) ? 0.1 : 2;
        absl::SleepFor(absl::Seconds(std::uniform_real_distribution(most / 4, most)(random)));
      }
    });
  }

  void Send(v1::AgentMessage message) override {
    const std::lock_guard lock(mutex_);
    if (session_ != nullptr) session_->outgoing.Put(std::move(message));
  }

  void Reconnect() override {
    const std::lock_guard lock(mutex_);
    if (session_ != nullptr) session_->context.TryCancel();
  }

  absl::Status FetchContext(const std::string& digest, const ByteSink& sink) override {
    grpc::ClientContext context;
    AddToken(context, token_);
    v1::FetchContextRequest request;
    request.set_digest(digest);
    const auto reader = stub_->FetchContext(&context, request);
    absl::Status taken;
    for (v1::Chunk chunk; taken.ok() && reader->Read(&chunk);) taken = sink(chunk.data());
    if (!taken.ok()) context.TryCancel();
    taken.Update(FromGrpc(reader->Finish()));
    return taken;
  }

  void AnswerStorage(const std::string& id,
                     const std::function<absl::Status(const ByteSink&)>& work) override {
    grpc::ClientContext context;
    AddToken(context, token_);
    v1::AnswerStorageResponse response;
    const auto writer = stub_->AnswerStorage(&context, &response);
    v1::StorageReply reply;
    reply.set_id(id);
    const absl::Status result = work([&](absl::string_view data) {
      reply.set_data(data.data(), data.size());
      return writer->Write(reply) ? absl::OkStatus() : absl::CancelledError();
    });
    reply.clear_data();
    reply.set_done(true);
    reply.set_code(static_cast<int>(result.code()));
    reply.set_message(ToText(result.message()));
    writer->WriteLast(reply, {});
    writer->Finish();
  }

 private:
  struct Session {
    grpc::ClientContext context;
    // Bounded by the attempts, each of which has one report under way at most.
    Mailbox<v1::AgentMessage> outgoing;
  };

  void SetSession(Session* session) {
    const std::lock_guard lock(mutex_);
    session_ = session;
  }

  // Returns why the session ended. It clears `said` if the master accepted it.
  absl::Status HoldSession(const Listener& listener, absl::Status& said) {
    if (!channel_->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(2))) {
      return absl::UnavailableError("cannot connect");
    }
    Session session;
    AddToken(session.context, token_);
    v1::AgentMessage hello;
    *hello.mutable_hello() = listener.hello();
    session.outgoing.Put(std::move(hello));
    const auto stream = stub_->Connect(&session.context);
    SetSession(&session);

    std::jthread writer([&] {
      while (const std::optional<std::deque<v1::AgentMessage>> messages = session.outgoing.Take()) {
        for (const v1::AgentMessage& message : *messages) {
          if (!stream->Write(message)) return;
        }
      }
    });
    for (v1::MasterMessage message; stream->Read(&message);) {
      if (message.has_welcome()) said = absl::OkStatus();
      listener.receive(std::exchange(message, {}));
    }
    SetSession(nullptr);
    session.outgoing.Close();
    writer.join();
    const absl::Status ended = FromGrpc(stream->Finish());
    return ended.ok() ? absl::UnavailableError("the master ended it") : ended;
  }

  const std::string address_;
  const std::string token_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<v1::AgentLink::Stub> stub_;
  std::mutex mutex_;
  Session* session_ = nullptr;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Link> MakeGrpcLink(const std::string& address, const std::string& token) {
  return std::make_unique<GrpcLink>(address, token);
}

}  // namespace drover::agent
