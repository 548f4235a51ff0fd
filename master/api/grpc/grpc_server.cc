#include "master/api/grpc/grpc_server.h"

#include <grpc/grpc_security.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>

#include <thread>

#include "common/base/time.h"
#include "drover/v1/api.grpc.pb.h"
#include "master/api/grpc/adapters.h"
#include "master/api/grpc/handshake_queue.h"

namespace drover::api {
namespace {

// A call has a thread while it lasts, except for submissions and agents' sessions. This leaves room
// for agents' other calls.
constexpr int kMaxThreads = limits::kGrpcCalls + 4000;
constexpr size_t kHandshakesPerCore = 64;

// Provides the current certificates at each TLS handshake. Only gRPC's C interface supports that.
class ReloadingTls {
 public:
  explicit ReloadingTls(const Reloadable<auth::Certificates>& certificates)
      : certificates_(certificates) {}

  // The credentials call back into this object, which must outlive them.
  grpc_server_credentials* MakeCredentials() {
    // A client certificate is optional, since users have none. The service decides who needs one.
    const auto client_certificates = certificates_->authority.certificate.empty()
                                         ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                         : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY;
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(client_certificates,
                                                                        Provide, this));
  }

 private:
  static grpc_ssl_certificate_config_reload_status Provide(
      void* self, grpc_ssl_server_certificate_config** config) {
    auto& tls = *static_cast<ReloadingTls*>(self);
    const std::shared_ptr<const auth::Certificates> current = tls.certificates_.Get();
    if (tls.provided_.exchange(current) == current)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {current->server.key.c_str(),
                                             current->server.certificate.c_str()};
    const std::string& roots = current->authority.certificate;
    *config = grpc_ssl_server_certificate_config_create(roots.empty() ? nullptr : roots.c_str(),
                                                        &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Reloadable<auth::Certificates>& certificates_;
  std::atomic<std::shared_ptr<const auth::Certificates>> provided_;
};

// Wraps and owns credentials of the C interface.
class WrappedCredentials : public grpc::ServerCredentials {
#if GRPC_CPP_VERSION_MINOR >= 65
 public:
  explicit WrappedCredentials(grpc_server_credentials* inner) : ServerCredentials(inner) {}
#else
 public:
  explicit WrappedCredentials(grpc_server_credentials* inner)
      : inner_(inner, grpc_server_credentials_release) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), inner_.get());
  }

  std::unique_ptr<grpc_server_credentials, decltype(&grpc_server_credentials_release)> inner_;
#endif
};

struct RunningServer : GrpcServer {
  RunningServer(Listener listener, int64_t max_bytes)
      : listener(std::move(listener)), connections(max_bytes) {}

  // Accepts connections for gRPC, which would not reveal which socket a call arrived on.
  [[noreturn]] void AcceptAll() {
    // Waiting connections must leave most descriptors to those that work.
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    HandshakeQueue handshakes(
        kHandshakesPerCore * std::max(std::thread::hardware_concurrency(), 1U),
        std::min<rlim_t>(limits::kGrpcConnections, descriptors.rlim_cur / 4),
        [this](const TcpAddress& peer) { return connections.IsOpening(peer); });
    while (true) {
      if (pollfd arrival = {listener.fd(), POLLIN, 0};
          handshakes.empty() || poll(&arrival, 1, /*timeout=*/2) > 0) {
        HandshakeQueue::Connection accepted = listener.Accept(SOCK_NONBLOCK);
        tls ? handshakes.Put(std::move(accepted)) : PassOn(std::move(accepted));
      }
      while (std::optional<HandshakeQueue::Connection> next = handshakes.Take(SteadyNow()))
        PassOn(*std::move(next));
    }
  }

  void PassOn(HandshakeQueue::Connection accepted) {
    auto& [socket, peer] = accepted;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &kKeepaliveTimeoutMillis, sizeof(int));
    connections.Add(socket.get(), peer);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.listener_fd = listener.fd();
    connection.fd = socket.Release();
    acceptor->HandleNewConnection(&connection);
  }

  void SetServing(bool serving) override {
    server->GetHealthCheckService()->SetServingStatus(serving);
  }

  Listener listener;
  Connections connections;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  // The server calls into these, and does not own them.
  std::optional<ReloadingTls> tls;
  std::shared_ptr<grpc::ServerCredentials> credentials;
  std::unique_ptr<grpc::Service> users;
  std::unique_ptr<AgentLink> agents;
  std::unique_ptr<grpc::Server> server;
};

}  // namespace

auth::Credentials CredentialsOf(const grpc::ServerContextBase& context, const TcpAddress& peer) {
  auth::Credentials credentials = {.address = peer.address};
  if (const auto header = context.client_metadata().find("authorization");
      header != context.client_metadata().end())
    credentials.authorization.assign(header->second.data(), header->second.size());
  return credentials;
}

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const config::MasterConfig& config, const Reloadable<auth::Certificates>& certificates,
    service::Router& router, const service::TunnelService& tunnels, service::AgentService& agents) {
  PrepareGrpc();

  absl::StatusOr<Listener> listener = Listener::Open(config.bind_address, config.grpc_port);
  if (!listener.ok()) return absl::UnavailableError(MessageOf(listener.status()) + " (grpc_port)");
  const int64_t memory = config.At("/grpc_memory_limit");
  // Incomplete requests get a quarter of the memory. The rest is for agents, for responses, and for
  // what arrives between two checks of the limits.
  auto running = std::make_unique<RunningServer>(*std::move(listener), memory / 4);
  running->users = MakeUserApi(router, tunnels, running->connections);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  running->credentials = certificates->server.key.empty()
                             ? grpc::InsecureServerCredentials()
                             : std::make_shared<WrappedCredentials>(
                                   running->tls.emplace(certificates).MakeCredentials());
  running->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      running->credentials);
  builder.RegisterService(running->users.get());
  running->agents = AddAgentLink(agents, running->connections, builder);
  builder.SetMaxReceiveMessageSize(limits::kMessageBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads).Resize(memory));
  // gRPC 1.51 unpacks a request before it checks the size, so 16 MiB could become 16 GiB.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  // With the default of 2, a thread is made and ended for nearly every concurrent call.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
  // Newer gRPC has a second timeout, of a minute, for when another ping is already on its way.
  for (const char* name : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"})
    builder.AddChannelArgument(name, kKeepaliveTimeoutMillis);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMillis / 4);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  running->server = builder.BuildAndStart();
  if (!running->server) return absl::InternalError("the gRPC server did not start");
  running->agents->Start();
  running->server->GetHealthCheckService()->SetServingStatus(v1::Drover::service_full_name(), true);
  std::thread(&RunningServer::AcceptAll, running.get()).detach();
  std::thread(&Connections::EnforceLimits, &running->connections).detach();
  return running;
}

}  // namespace drover::api
