#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>

#include "agent/config/membership.h"
#include "agent/link/link.h"
#include "common/base/blocking_queue.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/rpc.h"
#include "drover/v1/agent.grpc.pb.h"

namespace drover::agent {
namespace {

// Has a master certify the membership's key, and stores the membership with that certificate.
absl::Status Certify(Masters& masters, const AgentConfig& config, const std::string& token,
                     Membership membership) {
  const std::shared_ptr<grpc::Channel> channel = masters.Connect(absl::Seconds(10));
  if (!channel)
    return absl::UnavailableError(
        "cannot connect to the master; its certificate must name the host that is given");
  v1::CertifyRequest request;
  request.set_name(config.name);
  ASSIGN_OR_RETURN(*request.mutable_public_key(), pki::PublicKeyOf(membership.route.identity.key));
  grpc::ClientContext context;
  AddToken(context, token);
  context.set_deadline(RpcDeadline(absl::Seconds(30)));
  v1::CertifyResponse response;
  RETURN_IF_ERROR(FromGrpc(v1::AgentLink::NewStub(channel)->Certify(&context, request, &response)));
  membership.route.identity.certificate = response.certificate();
  membership.pool = response.pool();
  return WriteMembership(config.state_dir, membership);
}

class GrpcLink : public Link {
 public:
  GrpcLink(AgentConfig config, const Route& route)
      : config_(std::move(config)),
        address_(absl::StrJoin(route.addresses, ",")),
        masters_(std::make_shared<Masters>(route)) {}

  ~GrpcLink() override {
    session_thread_.request_stop();
    GrpcLink::Reconnect();
  }

  void Start(Listener listener) override {
    if (config_.route.identity.key.empty())
      renewal_thread_ = std::jthread([this](const std::stop_token& stop) {
        for (absl::Status last_logged; !stop.stop_requested(); absl::SleepFor(absl::Seconds(1))) {
          const absl::Status renewed = RenewIfDue();
          if (!renewed.ok() && renewed != last_logged)
            spdlog::warn("cannot renew the certificate: {}", MessageOf(renewed));
          last_logged = renewed;
        }
      });
    session_thread_ =
        std::jthread([this, listener = std::move(listener)](const std::stop_token& stop) {
          std::mt19937 random(std::random_device{}());
          absl::Status last_logged;
          while (!stop.stop_requested()) {
            const absl::Status ended = RunSession(listener, last_logged);
            if (ended != last_logged)
              spdlog::warn("no session with the master at {}: {}", address_, MessageOf(ended));
            last_logged = ended;
            if (absl::IsUnavailable(ended)) masters()->TryNext();
            // A refusal will not change soon. The jitter keeps agents from returning all at once.
            const double max_delay_seconds =
                absl::IsUnavailable(ended) || absl::IsCancelled(ended) ? 0.1 : 2;
            absl::SleepFor(absl::Seconds(
                std::uniform_real_distribution(max_delay_seconds / 4, max_delay_seconds)(random)));
          }
        });
  }

  void Send(v1::AgentMessage message) override {
    const std::lock_guard lock(mutex_);
    if (session_ != nullptr) session_->outgoing.Put(std::move(message));
  }

  bool connected() override {
    const std::lock_guard lock(mutex_);
    return session_ != nullptr;
  }

  void Reconnect() override {
    const std::lock_guard lock(mutex_);
    if (session_ != nullptr) session_->context.TryCancel();
  }

  absl::Status FetchContext(const std::string& digest, const ByteSink& sink) override {
    grpc::ClientContext context;
    AddToken(context, config_.token);
    const auto stub = ConnectStub();
    if (!stub) return absl::UnavailableError("cannot connect");
    v1::FetchContextRequest request;
    request.set_digest(digest);
    const auto reader = stub->FetchContext(&context, request);
    absl::Status status;
    for (v1::Chunk chunk; status.ok() && reader->Read(&chunk);) status = sink(chunk.data());
    if (!status.ok()) context.TryCancel();
    status.Update(FromGrpc(reader->Finish()));
    return status;
  }

  absl::StatusOr<v1::LocateInputResponse> LocateInput(
      const v1::LocateInputRequest& request) override {
    grpc::ClientContext context;
    AddToken(context, config_.token);
    const auto stub = ConnectStub();
    if (!stub) return absl::UnavailableError("cannot connect");
    v1::LocateInputResponse response;
    RETURN_IF_ERROR(FromGrpc(stub->LocateInput(&context, request, &response)));
    return response;
  }

  void AnswerStorage(const std::string& id,
                     const std::function<absl::Status(const ByteSink&)>& work) override {
    grpc::ClientContext context;
    AddToken(context, config_.token);
    const auto stub = ConnectStub();
    if (!stub) return;
    v1::AnswerStorageResponse response;
    const auto writer = stub->AnswerStorage(&context, &response);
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

  void Tunnel(const std::string& id, const std::function<void(Duplex&)>& work) override {
    grpc::ClientContext context;
    AddToken(context, config_.token);
    context.AddMetadata("tunnel", id);
    const auto stub = ConnectStub();
    if (!stub) return;
    const auto stream = stub->Tunnel(&context);
    RpcDuplex master(context, *stream);
    work(master);
    stream->Finish();
  }

 private:
  struct Session {
    grpc::ClientContext context;
    // Bounded by the number of attempts, since each has at most one unacknowledged report.
    BlockingQueue<v1::AgentMessage> outgoing;
  };

  std::shared_ptr<Masters> masters() {
    const std::lock_guard lock(mutex_);
    return masters_;
  }

  // Returns a stub for a master, or null if none answers within two seconds.
  std::unique_ptr<v1::AgentLink::Stub> ConnectStub() {
    const std::shared_ptr<grpc::Channel> channel = masters()->Connect(absl::Seconds(2));
    return channel ? v1::AgentLink::NewStub(channel) : nullptr;
  }

  absl::Status RenewIfDue() {
    ASSIGN_OR_RETURN(const std::optional<Membership> membership, ReadMembership(config_.state_dir));
    if (!membership) return absl::OkStatus();
    ASSIGN_OR_RETURN(const pki::Certificate certificate,
                     pki::Parse(membership->route.identity.certificate));
    if (absl::Now() < certificate.RenewalTime()) return absl::OkStatus();
    RETURN_IF_ERROR(Certify(*masters(), config_, "", *membership));
    ASSIGN_OR_RETURN(const Route route, RouteOf(config_));
    spdlog::info("renewed the certificate");
    const std::lock_guard lock(mutex_);
    masters_ = std::make_shared<Masters>(route);
    return absl::OkStatus();
  }

  void SetSession(Session* session) {
    const std::lock_guard lock(mutex_);
    session_ = session;
  }

  // Runs one session, and returns why it ended. Clears `last_logged` if the master accepted the
  // session.
  absl::Status RunSession(const Listener& listener, absl::Status& last_logged) {
    const auto stub = ConnectStub();
    if (!stub) return absl::UnavailableError("cannot connect");
    Session session;
    AddToken(session.context, config_.token);
    v1::AgentMessage hello;
    *hello.mutable_hello() = listener.hello();
    session.outgoing.Put(std::move(hello));
    const auto stream = stub->Connect(&session.context);
    SetSession(&session);

    std::jthread writer([&] {
      while (const std::optional<std::deque<v1::AgentMessage>> messages = session.outgoing.Take()) {
        for (const v1::AgentMessage& message : *messages) {
          if (!stream->Write(message)) return;
        }
      }
    });
    for (v1::MasterMessage message; stream->Read(&message);) {
      if (message.has_welcome()) last_logged = absl::OkStatus();
      listener.receive(std::exchange(message, {}));
    }
    SetSession(nullptr);
    session.outgoing.Close();
    writer.join();
    const absl::Status ended = FromGrpc(stream->Finish());
    return ended.ok() ? absl::UnavailableError("the master ended it") : ended;
  }

  const AgentConfig config_;
  const std::string address_;
  std::mutex mutex_;
  std::shared_ptr<Masters> masters_;
  Session* session_ = nullptr;
  std::jthread renewal_thread_;
  std::jthread session_thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> MakeGrpcLink(const AgentConfig& config) {
  ASSIGN_OR_RETURN(const Route route, RouteOf(config));
  return std::make_unique<GrpcLink>(config, route);
}

absl::Status Join(const AgentConfig& config, const std::string& addresses, const std::string& token,
                  const std::string& fingerprint) {
  Route route = config.route;
  route.addresses = SplitAddresses(addresses, config.master_port);
  route.tls = true;
  route.identity = {};
  if (route.addresses.empty() || token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph))
    return Invalid("--join: run the whole command that drover agent invite has printed");
  if (!fingerprint.empty()) {
    ASSIGN_OR_RETURN(route.authority, FindAuthority(route, fingerprint));
  }
  Masters masters(route);
  route.identity.key = pki::NewKey();
  return Certify(masters, config, token, {.route = route});
}

}  // namespace drover::agent
