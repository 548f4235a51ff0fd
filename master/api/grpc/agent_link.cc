#include <grpc/grpc_security_constants.h>

#include <deque>
#include <mutex>

#include "common/net/completions.h"
#include "drover/v1/agent.grpc.pb.h"
#include "master/api/grpc/adapters.h"
#include "master/api/grpc/channelz.h"

namespace drover::api {
namespace {

// An agent that reads nothing while this many commands pile up is dropped, and catches up through
// its next Hello.
constexpr size_t kMaxUnsentMessages = 200'000;

struct AgentCaller {
  explicit AgentCaller(const grpc::ServerContextBase& context)
      : peer(ParsePeer(context.peer())), credentials(CredentialsOf(context, peer)) {
    for (const grpc::string_ref& pem :
         context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME))
      credentials.certificate.assign(pem.data(), pem.size());
  }

  TcpAddress peer;
  auth::Credentials credentials;
};

// Authenticates agents' calls, and exempts their connections from the limits on users.
struct AgentAuthenticator {
  absl::Status Authenticate(const char* method, const AgentCaller& caller) const {
    RETURN_IF_ERROR(service.Authenticate(method, caller.credentials));
    connections.Exempt(caller.peer);
    return absl::OkStatus();
  }

  service::AgentService& service;
  Connections& connections;
};

// One agent's stream. It owns itself until it has both stopped reading and finished.
class AgentStream final : public backends::Session {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<v1::MasterMessage, v1::AgentMessage>;

  AgentStream(service::AgentService& service, std::shared_ptr<grpc::CompletionQueue> queue)
      : service_(service), queue_(std::move(queue)) {}

  // What gRPC fills in when a call arrives.
  grpc::ServerContext* context() { return &context_; }
  Stream* stream() { return &stream_; }
  grpc::CompletionQueue* queue() { return queue_.get(); }

  static void Open(const std::shared_ptr<AgentStream>& self,
                   const AgentAuthenticator& authenticator) {
    self->self_ = self;
    const AgentCaller caller(self->context_);
    self->credentials_ = caller.credentials;
    self->ReadNext(authenticator.Authenticate("Connect", caller));
  }

  void Send(v1::MasterMessage message) override {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() == 1) WriteNext();
    if (outgoing_.size() > kMaxUnsentMessages)
      closing_ = absl::ResourceExhaustedError("the agent is not reading");
  }

  void Close(const absl::Status& reason) override {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    closing_ = reason;
    if (outgoing_.empty()) WriteNext();  // Otherwise the write under way finishes the call.
  }

 private:
  bool IsClosing() {
    const std::lock_guard lock(mutex_);
    return closing_.has_value();
  }

  void ReadNext(const absl::Status& status) {
    if (!status.ok()) Close(status);
    IsClosing() ? EndDirection() : stream_.Read(&incoming_, &on_read_);
  }

  void OnRead(bool ok) {
    if (!ok) Close(absl::OkStatus());
    ReadNext(IsClosing() ? absl::OkStatus() : HandleIncoming());
  }

  absl::Status HandleIncoming() {
    if (!session_ && incoming_.has_hello()) {
      v1::AgentInfo& info = *incoming_.mutable_hello()->mutable_info();
      RETURN_IF_ERROR(service_.Authenticate("Connect", credentials_, &info));
      // Only an agent of release 0.1.0 omits its address.
      if (info.address().empty()) info.set_address(credentials_.address);
      agent_ = info.name();
      session_ = service_.Join(self_, credentials_, std::move(*incoming_.mutable_hello()));
    } else if (session_ && incoming_.has_report()) {
      service_.Report(*session_, agent_, std::move(*incoming_.mutable_report()));
    } else if (session_ && incoming_.has_health()) {
      service_.Health(*session_, std::move(*incoming_.mutable_health()));
    } else if (session_ && incoming_.has_readings()) {
      service_.Readings(*session_, agent_, std::move(*incoming_.mutable_readings()));
    } else if (session_ && incoming_.has_active_jobs()) {
      service_.ActiveJobs(incoming_.active_jobs());
    } else if (!session_ || incoming_.has_hello()) {
      return Invalid("a session is one Hello, and then reports");
    }
    return absl::OkStatus();
  }

  // Requires `mutex_`, and that no write is under way.
  void WriteNext() {
    if (closing_) return stream_.Finish(ToGrpc(*closing_), &on_finished_);
    if (!outgoing_.empty()) stream_.Write(outgoing_.front(), &on_written_);
  }

  void OnWritten(bool ok) {
    const std::lock_guard lock(mutex_);
    outgoing_.pop_front();
    if (!ok && !closing_) closing_ = absl::UnavailableError("the stream broke");
    WriteNext();
  }

  // Called once when reading has stopped, and once when the call has finished. The second call ends
  // the session and releases the stream.
  void EndDirection() {
    if (--open_directions_ > 0) return;
    if (session_) service_.Leave(*session_, agent_);
    const std::shared_ptr<AgentStream> last = std::move(self_);
  }

  service::AgentService& service_;
  const std::shared_ptr<grpc::CompletionQueue> queue_;
  grpc::ServerContext context_;
  Stream stream_{&context_};
  Completion on_read_ = [this](bool ok) { OnRead(ok); };
  Completion on_written_ = [this](bool ok) { OnWritten(ok); };
  Completion on_finished_ = [this](bool /*ok*/) { EndDirection(); };
  std::atomic<int> open_directions_ = 2;
  std::shared_ptr<AgentStream> self_;
  // Used only by reads, which never overlap.
  auth::Credentials credentials_;
  v1::AgentMessage incoming_;
  std::optional<SessionId> session_;
  std::string agent_;

  std::mutex mutex_;
  // The front message is being written.
  std::deque<v1::MasterMessage> outgoing_;
  std::optional<absl::Status> closing_;
};

class Link final : public AgentLink,
                   public v1::AgentLink::WithAsyncMethod_Connect<v1::AgentLink::Service> {
 public:
  Link(service::AgentService& service, Connections& connections, grpc::ServerBuilder& builder)
      : service_(service),
        authenticator_{service, connections},
        arrivals_(builder.AddCompletionQueue()) {
    builder.RegisterService(this);
  }

  void Start() override {
    AwaitCall();
    RunCompletions(arrivals_);
  }

  grpc::Status FetchContext(grpc::ServerContext* context, const v1::FetchContextRequest* request,
                            grpc::ServerWriter<v1::Chunk>* writer) override {
    if (const absl::Status allowed =
            authenticator_.Authenticate("FetchContext", AgentCaller(*context));
        !allowed.ok())
      return ToGrpc(allowed);
    return ToGrpc(service_.FetchContext(request->digest(), [&](absl::string_view data) {
      v1::Chunk chunk;
      chunk.set_data(data.data(), data.size());
      return writer->Write(chunk) ? absl::OkStatus() : absl::CancelledError();
    }));
  }

  grpc::Status LocateInput(grpc::ServerContext* context, const v1::LocateInputRequest* request,
                           v1::LocateInputResponse* response) override {
    return ToGrpc([&] {
      RETURN_IF_ERROR(authenticator_.Authenticate("LocateInput", AgentCaller(*context)));
      ASSIGN_OR_RETURN(*response, service_.LocateInput(*request));
      return absl::OkStatus();
    }());
  }

  grpc::Status AnswerStorage(grpc::ServerContext* context,
                             grpc::ServerReader<v1::StorageReply>* reader,
                             v1::AnswerStorageResponse* /*response*/) override {
    if (const absl::Status allowed =
            authenticator_.Authenticate("AnswerStorage", AgentCaller(*context));
        !allowed.ok())
      return ToGrpc(allowed);
    v1::StorageReply last;
    last.set_done(true);
    last.set_code(grpc::UNAVAILABLE);
    last.set_message("the agent broke off");
    for (v1::StorageReply reply; reader->Read(&reply);) {
      last.set_id(reply.id());
      if (!service_.AnswerStorage(std::exchange(reply, {}))) return grpc::Status::CANCELLED;
    }
    // Fails the request if the stream ended early. If the agent has sent its final reply, this one
    // is ignored.
    service_.AnswerStorage(std::move(last));
    return grpc::Status::OK;
  }

  grpc::Status Tunnel(grpc::ServerContext* context,
                      grpc::ServerReaderWriter<v1::Piece, v1::Piece>* stream) override {
    if (const absl::Status allowed = authenticator_.Authenticate("Tunnel", AgentCaller(*context));
        !allowed.ok())
      return ToGrpc(allowed);
    const auto id = context->client_metadata().find("tunnel");
    if (id == context->client_metadata().end())
      return ToGrpc(Invalid("the metadata has no tunnel"));
    RpcDuplex agent(*context, *stream);
    service_.HoldTunnel({id->second.data(), id->second.size()}, agent);
    return grpc::Status::OK;
  }

  grpc::Status Certify(grpc::ServerContext* context, const v1::CertifyRequest* request,
                       v1::CertifyResponse* response) override {
    const absl::StatusOr<v1::CertifyResponse> answer =
        service_.Certify(AgentCaller(*context).credentials, *request);
    if (answer.ok()) *response = *answer;
    return ToGrpc(answer.status());
  }

 private:
  void AwaitCall() {
    next_ = std::make_shared<AgentStream>(service_, queues_.Take());
    RequestConnect(next_->context(), next_->stream(), next_->queue(), arrivals_.get(), &on_call_);
  }

  service::AgentService& service_;
  const AgentAuthenticator authenticator_;
  const std::shared_ptr<grpc::ServerCompletionQueue> arrivals_;
  CompletionQueues queues_;
  std::shared_ptr<AgentStream> next_;
  Completion on_call_ = [this](bool ok) {
    if (!ok) return;
    AgentStream::Open(next_, authenticator_);
    AwaitCall();
  };
};

}  // namespace

std::unique_ptr<AgentLink> AddAgentLink(service::AgentService& service, Connections& connections,
                                        grpc::ServerBuilder& builder) {
  return std::make_unique<Link>(service, connections, builder);
}

}  // namespace drover::api
