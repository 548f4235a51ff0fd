#include "drover/v1/api.grpc.pb.h"
#include "master/api/adapters.h"

namespace drover::api {
namespace {

// Each declares one method of the gRPC service, which calls the service's method of that name.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DROVER_UNARY(Method, Response)                                                        \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request,       \
                      v1::Response* response) override {                                      \
    return ToGrpc(Unary(#Method, *context, &Service::Method, *request, *request, *response)); \
  }
#define DROVER_STREAMING(Method, Message)                                               \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request, \
                      grpc::ServerWriter<v1::Message>* writer) override {               \
    return ToGrpc(Streaming(#Method, *context, &Service::Method, *request, *writer));   \
  }
// NOLINTEND(bugprone-macro-parentheses)

class UserApi final : public v1::Drover::WithCallbackMethod_SubmitJob<v1::Drover::Service> {
 public:
  // The base class has the same name as the service layer's.
  using Service = service::Service;

  explicit UserApi(Service& service) : service_(service) {}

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
  DROVER_UNARY(Login, Token)
  DROVER_UNARY(Logout, Done)
  DROVER_UNARY(SetUser, User)
  DROVER_UNARY(SetGroup, Group)
  DROVER_UNARY(DeleteGroup, Done)
  DROVER_UNARY(ListUsers, ListUsersResponse)
  DROVER_UNARY(ListGroups, ListGroupsResponse)
  DROVER_UNARY(CreateToken, Token)
  DROVER_UNARY(ListTokens, ListTokensResponse)
  DROVER_UNARY(RevokeToken, Done)
  DROVER_UNARY(RevokeAgent, Done)
  DROVER_UNARY(SetWorkspace, Workspace)
  DROVER_UNARY(DeleteWorkspace, Done)
  DROVER_UNARY(ListWorkspaces, ListWorkspacesResponse)
  DROVER_UNARY(SetProject, Project)
  DROVER_UNARY(DeleteProject, Done)
  DROVER_UNARY(Assign, Done)
  DROVER_UNARY(CreateWebhook, Webhook)
  DROVER_UNARY(DeleteWebhook, Done)
  DROVER_UNARY(ListWebhooks, ListWebhooksResponse)
  DROVER_UNARY(ListAudit, ListAuditResponse)
  DROVER_UNARY(Diagnose, Findings)
  DROVER_STREAMING(Watch, WatchResponse)
  DROVER_STREAMING(StreamLogs, LogChunk)
  DROVER_STREAMING(DownloadCheckpoint, Chunk)

  using WithCallbackMethod_SubmitJob::SubmitJob;
  grpc::ServerUnaryReactor* SubmitJob(grpc::CallbackServerContext* context,
                                      const v1::SubmitJobRequest* request,
                                      v1::SubmitResponse* response) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    const auto call = std::make_shared<service::Call>(
        service_.Begin("SubmitJob", CredentialsOf(*context), *request));
    const auto reply = [reactor, call, response](absl::StatusOr<v1::SubmitResponse> answer) {
      if (answer.ok()) response->Swap(&*answer);
      reactor->Finish(ToGrpc(call->End(answer.status(), response, /*blocking=*/false)));
    };
    const absl::Status admitted = call->Admit();
    admitted.ok() ? service_.SubmitJob(call->caller(), *request, reply) : reply(admitted);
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
    return ToGrpc(
        Unary("UploadContext", *context, &Service::UploadContext, v1::Done(), source, *response));
  }

 private:
  template <typename Method, typename Input, typename Response>
  absl::Status Unary(const char* name, const grpc::ServerContext& context, Method method,
                     const google::protobuf::Message& request, const Input& input,
                     Response& response) {
    service::Call call = service_.Begin(name, CredentialsOf(context), request);
    const auto run = [&] {
      RETURN_IF_ERROR(call.Admit());
      ASSIGN_OR_RETURN(response, (service_.*method)(call.caller(), input));
      return absl::OkStatus();
    };
    return call.End(run(), &response);
  }

  template <typename Method, typename Request, typename Message>
  absl::Status Streaming(const char* name, const grpc::ServerContext& context, Method method,
                         const Request& request, grpc::ServerWriter<Message>& writer) {
    service::Call call = service_.Begin(name, CredentialsOf(context), request);
    if (const absl::Status admitted = call.Admit(); !admitted.ok()) return call.End(admitted);
    return call.End((service_.*method)(
        call.caller(), request,
        {[&](const Message& message) { return call.MayGoOn() && writer.Write(message); },
         [&] { return context.IsCancelled() || !call.MayGoOn(); }}));
  }

  Service& service_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeUserApi(service::Service& service) {
  return std::make_unique<UserApi>(service);
}

}  // namespace drover::api
