#include "drover/v1/api.grpc.pb.h"
#include "master/api/adapters.h"

namespace drover::api {
namespace {

// Each declares one method of the gRPC service, which calls the service's method of that name.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DROVER_UNARY(Method, Response)                                                  \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request, \
                      v1::Response* response) override {                                \
    return ToGrpc(Unary(*context, &Service::Method, *request, *response));              \
  }
#define DROVER_STREAMING(Method, Message)                                               \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request, \
                      grpc::ServerWriter<v1::Message>* writer) override {               \
    return ToGrpc(Streaming(*context, &Service::Method, *request, *writer));            \
  }
// NOLINTEND(bugprone-macro-parentheses)

class UserApi final : public v1::Drover::WithCallbackMethod_SubmitJob<v1::Drover::Service> {
 public:
  // The base class has the same name as the service layer's.
  using Service = service::Service;

  UserApi(auth::Authenticator& authenticator, Service& service)
      : authenticator_(authenticator), service_(service) {}

  DROVER_UNARY(GetCluster, Cluster)
  DROVER_UNARY(Apply, SubmitResponse)
  DROVER_UNARY(Control, ControlResponse)
  DROVER_UNARY(Update, UpdateResponse)
  DROVER_UNARY(Move, UpdateResponse)
  DROVER_UNARY(SetQueue, Queue)
  DROVER_UNARY(DeleteQueue, DeleteQueueResponse)
  DROVER_UNARY(ListQueues, ListQueuesResponse)
  DROVER_UNARY(SetAvailability, Agent)
  DROVER_UNARY(GetUsage, GetUsageResponse)
  DROVER_UNARY(ListHistory, ListHistoryResponse)
  DROVER_UNARY(Explain, ExplainResponse)
  DROVER_UNARY(GetObject, Object)
  DROVER_UNARY(ListObjects, ListObjectsResponse)
  DROVER_UNARY(DeleteObject, DeleteObjectResponse)
  DROVER_UNARY(GetJob, GetJobResponse)
  DROVER_UNARY(GetExperiment, GetExperimentResponse)
  DROVER_UNARY(ListJobs, ListJobsResponse)
  DROVER_UNARY(ListExperiments, ListExperimentsResponse)
  DROVER_UNARY(ListAgents, ListAgentsResponse)
  DROVER_UNARY(ListPools, ListPoolsResponse)
  DROVER_UNARY(ListMetrics, ListMetricsResponse)
  DROVER_UNARY(ListCheckpoints, ListCheckpointsResponse)
  DROVER_STREAMING(Watch, WatchResponse)
  DROVER_STREAMING(StreamLogs, LogChunk)
  DROVER_STREAMING(DownloadCheckpoint, Chunk)

  using WithCallbackMethod_SubmitJob::SubmitJob;
  grpc::ServerUnaryReactor* SubmitJob(grpc::CallbackServerContext* context,
                                      const v1::SubmitJobRequest* request,
                                      v1::SubmitResponse* response) override {
    grpc::ServerUnaryReactor* call = context->DefaultReactor();
    const auto reply = [call, response](absl::StatusOr<v1::SubmitResponse> answer) {
      if (answer.ok()) response->Swap(&*answer);
      call->Finish(ToGrpc(answer.status()));
    };
    const absl::StatusOr<auth::Caller> caller =
        Authenticate(authenticator_, *context, auth::Kind::kUser);
    caller.ok() ? service_.SubmitJob(*caller, *request, reply) : reply(caller.status());
    return call;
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
    return ToGrpc(Unary(*context, &Service::UploadContext, source, *response));
  }

 private:
  template <typename Method, typename Request, typename Response>
  absl::Status Unary(const grpc::ServerContext& context, Method method, const Request& request,
                     Response& response) {
    ASSIGN_OR_RETURN(const auth::Caller caller,
                     Authenticate(authenticator_, context, auth::Kind::kUser));
    ASSIGN_OR_RETURN(response, (service_.*method)(caller, request));
    return absl::OkStatus();
  }

  template <typename Method, typename Request, typename Message>
  absl::Status Streaming(const grpc::ServerContext& context, Method method, const Request& request,
                         grpc::ServerWriter<Message>& writer) {
    ASSIGN_OR_RETURN(const auth::Caller caller,
                     Authenticate(authenticator_, context, auth::Kind::kUser));
    return (service_.*method)(caller, request,
                              {[&](const Message& message) { return writer.Write(message); },
                               [&] { return context.IsCancelled(); }});
  }

  auth::Authenticator& authenticator_;
  Service& service_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeUserApi(auth::Authenticator& authenticator,
                                           service::Service& service) {
  return std::make_unique<UserApi>(authenticator, service);
}

}  // namespace drover::api
