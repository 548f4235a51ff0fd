// The master keeps nothing that is not in PostgreSQL, so it stops by simply exiting, and every
// start is a recovery.

#include "master/app/lead.h"

#include <spdlog/spdlog.h>

#include "common/base/logging.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "common/os/signals.h"
#include "common/os/systemd.h"
#include "master/api/grpc/grpc_server.h"
#include "master/api/grpc/tracer.h"
#include "master/app/components.h"
#include "master/app/set_up.h"
#include "master/auth/jwt.h"
#include "master/backends/kubernetes/backend.h"
#include "master/backends/providers/provisioners.h"
#include "master/background/periodic_tasks.h"
#include "master/store/logs.h"
#include "master/store/writer.h"

namespace drover {
namespace {

[[noreturn]] void Die(const absl::Status& status) {
  spdlog::critical("{}", MessageOf(status));
  std::_Exit(1);
}

// Restarts in the same process, since not every master runs under a service manager.
[[noreturn]] void Restart(const absl::Status& cause) {
  spdlog::critical("starting again from what is committed: {}", MessageOf(cause));
  absl::SleepFor(absl::Milliseconds(300));  // Lets the failed calls' responses go out.
  Die(ReplaceProcess(ProgramFolder() / "drover-master"));
}

template <typename T>
T OrDie(absl::StatusOr<T> result) {
  if (!result.ok()) Die(result.status());
  return *std::move(result);
}

absl::StatusOr<auth::Certificates> LoadKeys(const config::MasterConfig& config) {
  if (const std::string key = config.At("/__internal/external_sessions").value("jwt_key", "");
      !key.empty())
    RETURN_IF_ERROR(auth::ToJsonWebKey(key).status());
  return auth::LoadCertificates(config);
}

// The settings and certificates in force.
struct LiveSettings {
  // Validates the new settings and puts them in force. On an error nothing changes. Returns whether
  // the core must be reconfigured.
  absl::StatusOr<bool> Replace(const absl::StatusOr<Json>& read) {
    ASSIGN_OR_RETURN(Json updated, read);
    const auto before = config.Get();
    for (const std::string& key : config::KeepRestartOnlyKeys(before->settings, updated))
      spdlog::warn("{}: changes only with a restart", key);
    ASSIGN_OR_RETURN(config::MasterConfig next, config::ToMasterConfig(updated));
    if (next.tls.certificate.empty() != before->tls.certificate.empty() ||
        next.tls.authority.empty() != before->tls.authority.empty())
      return Invalid("security.tls and client_ca are turned on and off only with a restart");
    if (next.clusters != before->clusters || next.pod_defaults != before->pod_defaults)
      return Invalid("the settings for Kubernetes and its pods change only with a restart");
    ASSIGN_OR_RETURN(auth::Certificates loaded, LoadKeys(next));
    SetLogLevel(updated["log"]["level"]);
    certificates.Set(std::move(loaded));
    config.Set(std::move(next));
    return std::ranges::any_of(std::array{"resource_pools", "additional_resource_managers",
                                          "launch_error", "volume_root", "reserved_ports"},
                               [&](const char* key) {
                                 return before->settings.value(key, Json()) !=
                                        updated.value(key, Json());
                               });
  }

  // Reloads the settings if SIGHUP has arrived, and returns whether the core must be reconfigured.
  // Returns nullopt if there was no signal, or the new settings were refused.
  std::optional<bool> Reload() {
    if (!TakeReloadSignal()) return std::nullopt;
    const absl::StatusOr<bool> replaced = Replace(reread());
    if (replaced.ok()) return *replaced;
    spdlog::error("the old settings stay in force: {}", MessageOf(replaced.status()));
    return std::nullopt;
  }

  const std::function<absl::StatusOr<Json>()>& reread;
  Reloadable<config::MasterConfig> config;
  Reloadable<auth::Certificates> certificates;
};

// Waits for as long as the database is down or has another leader.
core::Snapshot BecomeLeader(store::Writer& writer, LiveSettings& settings) {
  for (absl::Status last_logged;;) {
    absl::StatusOr<core::Snapshot> snapshot = writer.Lead();
    if (!absl::IsUnavailable(snapshot.status())) return OrDie(std::move(snapshot));
    if (last_logged != snapshot.status()) {
      spdlog::warn("waiting: {}", MessageOf(snapshot.status()));
      systemd::NotifyReady("standing by");
    }
    last_logged = snapshot.status();
    if (WaitForStopSignal(absl::Milliseconds(200))) std::_Exit(0);
    if (settings.Reload()) spdlog::info("reloaded the settings");
  }
}

[[noreturn]] void Serve(Components& master, LiveSettings& settings) {
  const auto initial = master.config.Get();
  const auto http = OrDie(api::HttpServer::Start(
      initial->bind_address, initial->http_port, master.certificates->server,
      master.routes.HandlersFor(api::Origin::kApi), master.fallback_certificate));
  const auto pages = OrDie(api::HttpServer::Start(initial->bind_address, initial->At("/proxy_port"),
                                                  master.certificates->server,
                                                  master.routes.HandlersFor(api::Origin::kPages)));
  const auto grpc = OrDie(api::GrpcServer::Start(*initial, master.certificates, master.router,
                                                 master.tunnel_service, master.agent_service));
  const background::PeriodicTasks periodic(master.config, master.database, master.logs,
                                           master.authenticator.external(), master.engine,
                                           master.activity, master.quota, master.deleter);
  const std::jthread provisioners = providers::StartProvisioners(
      {master.config, master.certificates, master.cluster_id, master.authenticator.instances(),
       master.engine, [&] { master.agent_service.DisconnectRevoked(); }});
  spdlog::info("drover-master {} serves HTTP on port {} and gRPC on port {} of {}", DROVER_VERSION,
               initial->http_port, initial->grpc_port, initial->bind_address);
  systemd::NotifyReady("leading");

  const auto update_certificate = [&] {
    for (api::HttpServer* server : {http.get(), pages.get()})
      server->SetCertificate(master.certificates->server);
  };
  constexpr int kTicksPerHour = 7200;
  for (int64_t tick = 1; !WaitForStopSignal(absl::Milliseconds(500)); ++tick) {
    grpc->SetServing(master.engine.serving());
    // Agents that stayed with a master that is cut off would count as lost to the master that takes
    // over.
    if (const absl::Status serving = master.engine.CheckServing(); !serving.ok()) {
      master.agent_service.DisconnectAll(serving);
      master.database.Interrupt();
    }
    if (tick % 10 == 0) master.engine.Post([](core::Core& /*core*/) { systemd::PingWatchdog(); });
    if (tick % kTicksPerHour == 0) {
      const absl::StatusOr<auth::Certificates> renewed =
          auth::LoadCertificates(*master.config.Get());
      renewed.ok() ? settings.certificates.Set(*renewed)
                   : spdlog::error("{}", MessageOf(renewed.status()));
      update_certificate();
    }
    if (const std::optional<bool> core_changed = settings.Reload()) {
      update_certificate();
      master.agent_service.DisconnectRevoked();
      master.notifier.NotifyAll();
      master.engine.Post(
          [changed = *core_changed, next = master.config->core](core::Core& core) {
            if (changed) core.Reconfigure(next);
          },
          [] { spdlog::info("reloaded the settings"); });
    }
  }
  spdlog::info("stopping; tasks run on");
  std::_Exit(0);
}

}  // namespace

absl::Status Lead(config::MasterConfig initial,
                  const std::function<absl::StatusOr<Json>()>& reread) {
  PrepareDaemon();
  const auto log_buffer = std::make_shared<telemetry::LogBuffer>();
  spdlog::default_logger()->sinks().push_back(log_buffer);
  ASSIGN_OR_RETURN(auth::Certificates certificates, LoadKeys(initial));
  RETURN_IF_ERROR(auth::Vault::Open(initial.secret_key_file, "").status());
  for (const Json& manager : initial.clusters) RETURN_IF_ERROR(kubernetes::CheckAccess(manager));
  LiveSettings settings = {reread, Reloadable(std::move(initial)),
                           Reloadable(std::move(certificates))};
  const Reloadable<config::MasterConfig>& config = settings.config;
  // Pings systemd's watchdog during start-up, since a migration or a large snapshot may take long.
  // Afterwards the core's thread does that.
  std::jthread watchdog([](const std::stop_token& stop) {
    for (; !stop.stop_requested(); absl::SleepFor(absl::Seconds(1))) systemd::PingWatchdog();
  });
  store::Writer writer(config->database, config->migrations);
  core::Snapshot snapshot = BecomeLeader(writer, settings);
  const std::string cluster_id = snapshot.cluster_id;

  store::Database database(config->database, writer.epoch());
  const Json logging = config->At("/logging");
  const auto logs = logging["type"] == "elastic"
                        ? store::MakeElasticLogs(database, logging, cluster_id)
                        : store::MakePostgresLogs(database);
  auth::Directory directory(database, config->rbac);
  RETURN_IF_ERROR(directory.Refresh());
  if (const std::string password = config->At("/security").value("initial_user_password", "");
      !password.empty())
    RETURN_IF_ERROR(CreateFirstAdmin(directory, password).status());
  auth::Authenticator authenticator(config, database, directory, writer.signing_key());
  ASSIGN_OR_RETURN(const auth::Vault vault, auth::Vault::Open(config->secret_key_file, cluster_id));
  engine::Engine engine(config->core, std::move(snapshot),
                        {.commit = std::bind_front(&store::Writer::Commit, &writer),
                         .probe = std::bind_front(&store::Writer::Probe, &writer),
                         .last_commit = std::bind_front(&store::Writer::last_commit, &writer),
                         .deposed = Die,
                         .refused = Restart});
  const Json tracing = config->At("/telemetry");
  Components master(
      {config, settings.certificates, cluster_id, database, *logs, directory, authenticator, vault,
       *log_buffer, engine,
       tracing["otel_enabled"] ? api::MakeTracer(tracing["otel_endpoint"], cluster_id) : nullptr});
  if (const absl::Status complete = master.router.CheckComplete(); !complete.ok()) Die(complete);
  watchdog.request_stop();
  Serve(master, settings);
}

}  // namespace drover
