#include "drover/v1/api.grpc.pb.h"
#include "master/api/adapters.h"
#include "master/service/requester.h"
#include "master/service/tunnel.h"

namespace drover::api {
namespace {

template <typename Response>
grpc::Status Deliver(absl::StatusOr<Response> answer, Response& response) {
  if (answer.ok()) response.Swap(&*answer);
  return ToGrpc(answer.status());
}

class UserApi final : public v1::Drover::WithCallbackMethod_SubmitJob<v1::Drover::Service> {
 public:
  explicit UserApi(service::Service& service) : service_(service) {}

  // NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DROVER_UNARY(Method, Response)                                                  \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request, \
                      v1::Response* response) override {                                \
    return Deliver(RequesterOf(*context).Call(*request), *response);                    \
  }
#define DROVER_STREAMING(Method, Message)                                                 \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request,   \
                      grpc::ServerWriter<v1::Message>* writer) override {                 \
    return ToGrpc(                                                                        \
        service::Drain(RequesterOf(*context), *request, [&](const v1::Message* message) { \
          const bool there =                                                              \
              message != nullptr ? writer->Write(*message) : !context->IsCancelled();     \
          return there ? absl::OkStatus() : absl::CancelledError();                       \
        }));                                                                              \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  DROVER_UNARY_METHODS(DROVER_UNARY)
  DROVER_STREAMING_METHODS(DROVER_STREAMING)

  using WithCallbackMethod_SubmitJob::SubmitJob;
  grpc::ServerUnaryReactor* SubmitJob(grpc::CallbackServerContext* context,
                                      const v1::SubmitJobRequest* request,
                                      v1::SubmitResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    RequesterOf(*context).Submit(*request, [=](absl::StatusOr<v1::SubmitResponse> answer) {
      reactor->Finish(Deliver(std::move(answer), *response));
    });
    return reactor;
  }

  grpc::Status UploadContext(grpc::ServerContext* context, grpc::ServerReader<v1::Chunk>* reader,
                             v1::UploadContextResponse* response) override {
    v1::Chunk chunk;
    const ByteSource source = [&]() -> absl::StatusOr<absl::string_view> {
      while (reader->Read(&chunk)) {
        if (!chunk.data().empty()) return chunk.data();
      }
      if (context->IsCancelled()) return absl::CancelledError();
      return absl::string_view();
    };
    return Deliver(RequesterOf(*context).Upload(source), *response);
  }

  grpc::Status Attach(grpc::ServerContext* context,
                      grpc::ServerReaderWriter<v1::Piece, v1::Piece>* stream) override {
    v1::Piece first;
    if (const auto hold = service_.allowances().greetings.Take(CredentialsOf(*context).address);
        !hold.ok() || !stream->Read(&first))
      return ToGrpc(hold.ok() ? Invalid("the first piece must say where to") : hold.status());
    service::Tunnel tunnel(service_, CredentialsOf(*context), first.to());
    if (const absl::Status admitted = tunnel.Admit(); !admitted.ok()) return ToGrpc(admitted);
    if (const absl::Status opened = tunnel.Open(); !opened.ok()) return ToGrpc(opened);
    RpcDuplex client(*context, *stream);
    if (client.Write({})) tunnel.Relay(client);
    return grpc::Status::OK;
  }

 private:
  service::Requester RequesterOf(const grpc::ServerContextBase& context) const {
    return {service_, CredentialsOf(context)};
  }

  service::Service& service_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeUserApi(service::Service& service) {
  return std::make_unique<UserApi>(service);
}

}  // namespace drover::api
