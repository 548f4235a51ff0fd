#include "master/api/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>

#include "common/text.h"
#include "drover/v1/api.grpc.pb.h"
#include "master/api/adapters.h"

namespace drover::api {
namespace {

// A user's call has a thread while it lasts. Beyond this many, calls get RESOURCE_EXHAUSTED.
// SubmitJob and agents' sessions need none.
constexpr int kMostThreads = 4096;

struct RunningServer : GrpcServer {
  ~RunningServer() override {
    if (server) server->Shutdown(std::chrono::system_clock::now());
  }
  void SetServing(bool serving) override {
    server->GetHealthCheckService()->SetServingStatus(serving);
  }

  std::unique_ptr<grpc::Service> users;
  std::unique_ptr<grpc::Service> agents;
  std::unique_ptr<grpc::Server> server;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const std::string& host, int port,
                                                              auth::Authenticator& authenticator,
                                                              service::Service& users,
                                                              service::AgentService& agents) {
  SkipLockChecks();
  auto running = std::make_unique<RunningServer>();
  running->users = MakeUserApi(authenticator, users);
  running->agents = MakeAgentLink(authenticator, agents);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  const std::string address = HostAndPort(host, port);
  builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  builder.RegisterService(running->users.get());
  builder.RegisterService(running->agents.get());
  builder.SetMaxReceiveMessageSize(limits::kMessageBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostThreads));
  // With the default of 2, a thread is made and ended for nearly every concurrent call.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  // Two masters must not share a port unnoticed.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMillis);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMillis / 4);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  running->server = builder.BuildAndStart();
  if (!running->server)
    return absl::UnavailableError("cannot listen on " + address + " (grpc_port)");
  running->server->GetHealthCheckService()->SetServingStatus(v1::Drover::service_full_name(), true);
  return running;
}

}  // namespace drover::api
