#include <grpc/grpc_security_constants.h>

#include <deque>
#include <mutex>

#include "drover/v1/agent.grpc.pb.h"
#include "master/api/adapters.h"

namespace drover::api {
namespace {

// An agent that reads nothing while this many commands pile up is dropped, and catches up through
// its next Hello.
constexpr size_t kMostUnsentMessages = 200'000;

auth::Credentials AgentCredentials(const grpc::ServerContextBase& context) {
  auth::Credentials credentials = CredentialsOf(context);
  for (const grpc::string_ref& pem :
       context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME))
    credentials.certificate.assign(pem.data(), pem.size());
  return credentials;
}

// One agent's stream. It owns itself until gRPC is done with it. gRPC may run a reaction on the
// thread that starts an operation, so none is started with the mutex held.
class AgentStream final : public grpc::ServerBidiReactor<v1::AgentMessage, v1::MasterMessage>,
                          public backends::Session {
 public:
  static AgentStream* Open(service::AgentService& service, const auth::Credentials& credentials) {
    auto stream = std::make_shared<AgentStream>(service, credentials);
    stream->self_ = stream;
    const absl::Status admitted = service.Admit("Connect", credentials);
    admitted.ok() ? stream->StartRead(&stream->incoming_) : stream->Close(admitted);
    return stream.get();
  }

  AgentStream(service::AgentService& service, auth::Credentials credentials)
      : service_(service), credentials_(std::move(credentials)) {}

  void Send(v1::MasterMessage message) override {
    std::unique_lock lock(mutex_);
    if (closing_) return;
    const v1::MasterMessage& queued = outgoing_.emplace_back(std::move(message));
    const size_t unsent = outgoing_.size();
    lock.unlock();
    if (unsent == 1) StartWrite(&queued);
    if (unsent > kMostUnsentMessages)
      Close(absl::ResourceExhaustedError("the agent is not reading"));
  }

  void Close(const absl::Status& reason) override {
    std::unique_lock lock(mutex_);
    if (closing_) return;
    closing_ = reason;
    if (!outgoing_.empty()) return;  // The write under way finishes the call.
    lock.unlock();
    Finish(ToGrpc(reason));
  }

 private:
  bool IsClosing() {
    const std::lock_guard lock(mutex_);
    return closing_.has_value();
  }

  void OnReadDone(bool ok) override {
    if (!ok || IsClosing()) return Close(absl::OkStatus());
    if (!session_ && incoming_.has_hello()) {
      v1::AgentInfo& info = *incoming_.mutable_hello()->mutable_info();
      if (const absl::Status admitted = service_.Admit("Connect", credentials_, &info);
          !admitted.ok())
        return Close(admitted);
      if (info.address().empty()) info.set_address(credentials_.address);
      agent_ = info.name();
      session_ = service_.Join(self_, credentials_, std::move(*incoming_.mutable_hello()));
    } else if (session_ && incoming_.has_report()) {
      service_.Report(*session_, agent_, std::move(*incoming_.mutable_report()));
    } else if (session_ && incoming_.has_health()) {
      service_.Health(*session_, std::move(*incoming_.mutable_health()));
    } else if (session_ && incoming_.has_readings()) {
      service_.Readings(*session_, agent_, std::move(*incoming_.mutable_readings()));
    } else if (!session_ || incoming_.has_hello()) {
      return Close(Invalid("a session is one Hello, and then reports"));
    }
    StartRead(&incoming_);
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    outgoing_.pop_front();
    if (!ok && !closing_) closing_ = absl::UnavailableError("the stream broke");
    if (closing_) {
      const grpc::Status status = ToGrpc(*closing_);
      lock.unlock();
      Finish(status);
    } else if (!outgoing_.empty()) {
      const v1::MasterMessage& next = outgoing_.front();
      lock.unlock();
      StartWrite(&next);
    }
  }

  void OnDone() override {
    // gRPC orders this after every other reaction. The lock shows that to ThreadSanitizer.
    { const std::lock_guard lock(mutex_); }
    if (session_) service_.Leave(*session_, agent_);
    const std::shared_ptr<AgentStream> last = std::move(self_);
  }

  service::AgentService& service_;
  const auth::Credentials credentials_;
  std::shared_ptr<AgentStream> self_;
  // Used only by reactions to reads, which never overlap.
  v1::AgentMessage incoming_;
  std::optional<SessionId> session_;
  std::string agent_;

  std::mutex mutex_;
  // The first is being written.
  std::deque<v1::MasterMessage> outgoing_;
  std::optional<absl::Status> closing_;
};

class AgentLink final : public v1::AgentLink::WithCallbackMethod_Connect<v1::AgentLink::Service> {
 public:
  explicit AgentLink(service::AgentService& service) : service_(service) {}

  using WithCallbackMethod_Connect::Connect;
  grpc::ServerBidiReactor<v1::AgentMessage, v1::MasterMessage>* Connect(
      grpc::CallbackServerContext* context) override {
    return AgentStream::Open(service_, AgentCredentials(*context));
  }

  grpc::Status FetchContext(grpc::ServerContext* context, const v1::FetchContextRequest* request,
                            grpc::ServerWriter<v1::Chunk>* writer) override {
    if (const absl::Status allowed = service_.Admit("FetchContext", AgentCredentials(*context));
        !allowed.ok())
      return ToGrpc(allowed);
    return ToGrpc(service_.FetchContext(request->digest(), [&](absl::string_view data) {
      v1::Chunk chunk;
      chunk.set_data(data.data(), data.size());
      return writer->Write(chunk) ? absl::OkStatus() : absl::CancelledError();
    }));
  }

  grpc::Status AnswerStorage(grpc::ServerContext* context,
                             grpc::ServerReader<v1::StorageReply>* reader,
                             v1::AnswerStorageResponse* /*response*/) override {
    if (const absl::Status allowed = service_.Admit("AnswerStorage", AgentCredentials(*context));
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
    // After a reply that was itself the last, nobody is listening for this one.
    service_.AnswerStorage(std::move(last));
    return grpc::Status::OK;
  }

  grpc::Status Tunnel(grpc::ServerContext* context,
                      grpc::ServerReaderWriter<v1::Piece, v1::Piece>* stream) override {
    if (const absl::Status allowed = service_.Admit("Tunnel", AgentCredentials(*context));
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
        service_.Certify(AgentCredentials(*context), *request);
    if (answer.ok()) *response = *answer;
    return ToGrpc(answer.status());
  }

 private:
  service::AgentService& service_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAgentLink(service::AgentService& service) {
  return std::make_unique<AgentLink>(service);
}

}  // namespace drover::api
