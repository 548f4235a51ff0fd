#include <re2/re2.h>

#include <deque>
#include <mutex>

#include "drover/v1/agent.grpc.pb.h"
#include "master/api/adapters.h"

namespace drover::api {
namespace {

// An agent that reads nothing while this many commands pile up is dropped, and catches up through
// its next Hello.
constexpr size_t kMostUnsentMessages = 200'000;

// From "ipv4:10.0.0.7:5000" or "ipv6:%5B::1%5D:5000".
std::string HostOf(const std::string& peer) {
  static const RE2 kPeer(R"(ipv[46]:(?:%5B|\[)?(.*?)(?:%5D|\])?:\d+)");
  std::string host;
  RE2::FullMatch(peer, kPeer, &host);
  return host;
}

// One agent's stream. It owns itself until gRPC is done with it. gRPC may run a reaction on the
// thread that starts an operation, so none is started with the mutex held.
class AgentStream final : public grpc::ServerBidiReactor<v1::AgentMessage, v1::MasterMessage>,
                          public backends::Session {
 public:
  static AgentStream* Open(service::AgentService& service, std::string host,
                           const absl::Status& authenticated) {
    auto stream = std::make_shared<AgentStream>(service, std::move(host));
    stream->self_ = stream;
    if (authenticated.ok()) {
      stream->StartRead(&stream->incoming_);
    } else {
      stream->Close(authenticated);
    }
    return stream.get();
  }

  AgentStream(service::AgentService& service, std::string host)
      : service_(service), host_(std::move(host)) {}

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
  void OnReadDone(bool ok) override {
    if (!ok) return Close(absl::OkStatus());
    if (!session_ && incoming_.has_hello()) {
      v1::AgentInfo& info = *incoming_.mutable_hello()->mutable_info();
      if (info.address().empty()) info.set_address(host_);
      agent_ = info.name();
      session_ = service_.Join(self_, std::move(*incoming_.mutable_hello()));
    } else if (session_ && incoming_.has_report()) {
      service_.Report(*session_, agent_, std::move(*incoming_.mutable_report()));
    } else if (session_ && incoming_.has_health()) {
      service_.Health(*session_, std::move(*incoming_.mutable_health()));
    } else {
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
    if (session_) service_.Leave(*session_, agent_);
    const std::shared_ptr<AgentStream> last = std::move(self_);
  }

  service::AgentService& service_;
  const std::string host_;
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
  AgentLink(auth::Authenticator& authenticator, service::AgentService& service)
      : authenticator_(authenticator), service_(service) {}

  using WithCallbackMethod_Connect::Connect;
  grpc::ServerBidiReactor<v1::AgentMessage, v1::MasterMessage>* Connect(
      grpc::CallbackServerContext* context) override {
    return AgentStream::Open(service_, HostOf(context->peer()), Check(*context));
  }

  grpc::Status FetchContext(grpc::ServerContext* context, const v1::FetchContextRequest* request,
                            grpc::ServerWriter<v1::Chunk>* writer) override {
    if (const absl::Status allowed = Check(*context); !allowed.ok()) return ToGrpc(allowed);
    return ToGrpc(service_.FetchContext(request->digest(), [&](absl::string_view data) {
      v1::Chunk chunk;
      chunk.set_data(data.data(), data.size());
      return writer->Write(chunk) ? absl::OkStatus() : absl::CancelledError();
    }));
  }

  grpc::Status AnswerStorage(grpc::ServerContext* context,
                             grpc::ServerReader<v1::StorageReply>* reader,
                             v1::AnswerStorageResponse* /*response*/) override {
    if (const absl::Status allowed = Check(*context); !allowed.ok()) return ToGrpc(allowed);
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

 private:
  absl::Status Check(const grpc::ServerContextBase& context) {
    return Authenticate(authenticator_, context, auth::Kind::kAgent).status();
  }

  auth::Authenticator& authenticator_;
  service::AgentService& service_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAgentLink(auth::Authenticator& authenticator,
                                             service::AgentService& service) {
  return std::make_unique<AgentLink>(authenticator, service);
}

}  // namespace drover::api
