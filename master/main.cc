// drover-master. It keeps nothing that is not in PostgreSQL, so it stops by simply exiting, and
// every start is a recovery.

#include <spdlog/spdlog.h>

#include <iostream>

#include "common/config/settings.h"
#include "common/logging.h"
#include "common/signals.h"
#include "master/api/grpc_server.h"
#include "master/api/http_routes.h"
#include "master/config/master_schema.h"
#include "master/store/migrate.h"

// jemalloc's settings. Without the thread, an idle master would keep what a peak has freed.
// NOLINTNEXTLINE(readability-identifier-naming,cppcoreguidelines-avoid-non-const-global-variables)
const char* malloc_conf = "background_thread:true,dirty_decay_ms:2000";

namespace drover {
namespace {

[[noreturn]] void Die(const absl::Status& status) {
  spdlog::critical("{}", MessageOf(status));
  std::_Exit(1);
}

template <typename T>
T OrDie(absl::StatusOr<T> result) {
  if (!result.ok()) Die(result.status());
  return *std::move(result);
}

int PrintNewToken(const config::MasterConfig& config, auth::Kind kind, const std::string& name) {
  const auto connection = OrDie(store::Connection::Open(config.database, "drover"));
  if (const absl::Status ready = store::Migrate(*connection, false); !ready.ok()) Die(ready);
  store::Database database(config.database);
  std::cout << OrDie(auth::Authenticator(database).CreateToken(kind, name)) << '\n';
  return 0;
}

// Waits for as long as the database is down or has another leader.
core::Snapshot BecomeLeader(store::Writer& writer) {
  for (absl::Status said;;) {
    absl::StatusOr<core::Snapshot> snapshot = writer.Lead();
    if (!absl::IsUnavailable(snapshot.status())) return OrDie(std::move(snapshot));
    if (said != snapshot.status()) spdlog::warn("waiting: {}", MessageOf(snapshot.status()));
    said = snapshot.status();
    if (WaitForStopSignal(absl::Milliseconds(200))) std::_Exit(0);
  }
}

bool HasFinishedTrial(const core::Records& changes) {
  return std::ranges::any_of(changes.jobs, [](const auto& entry) {
    return entry.second.has_trial() && IsFinished(entry.second.phase());
  });
}

[[noreturn]] void Serve(const config::MasterConfig& config) {
  PrepareDaemon();
  store::Writer writer(config.database);
  core::Snapshot snapshot = BecomeLeader(writer);
  const std::string cluster_id = snapshot.cluster_id;

  const auth::Vault vault = OrDie(auth::Vault::Open(config.secret_key_file, cluster_id));
  store::Database database(config.database);
  service::Hub hub;
  backends::AgentBackend agents;
  // The collector needs the engine, and the engine wakes the collector. One wake covers
  // whatever was committed before it existed.
  std::atomic<service::CheckpointCollector*> to_wake = nullptr;
  const auto committed = [&](core::Effects& effects) {
    for (core::Command& command : effects.commands) {
      if (vault.Unseal(command.message)) agents.Send(command.session, std::move(command.message));
    }
    hub.Publish(effects.changes);
    if (to_wake != nullptr && HasFinishedTrial(effects.changes)) to_wake.load()->Wake();
  };
  service::Engine engine(config.core, std::move(snapshot), writer, {committed, Die});
  service::CheckpointCollector collector(database, engine, agents);
  to_wake = &collector;
  collector.Wake();
  service::Ingest ingest(database, engine, hub, agents);

  const service::Parts parts = {config, cluster_id, database, engine, hub,
                                ingest, collector,  agents,   vault};
  auth::Authenticator authenticator(database);
  service::Service users(parts);
  service::AgentService agent_service(parts);
  const auto http = OrDie(api::HttpServer::Start(
      config.bind_address, config.http_port,
      [&](const api::HttpRequest& request) { return api::Route(authenticator, users, request); }));
  const auto grpc = OrDie(api::GrpcServer::Start(config.bind_address, config.grpc_port,
                                                 authenticator, users, agent_service));
  spdlog::info("drover-master {} serves HTTP on port {} and gRPC on port {} of {}", DROVER_VERSION,
               config.http_port, config.grpc_port, config.bind_address);

  while (!WaitForStopSignal(absl::Seconds(1))) grpc->SetServing(engine.serving());
  spdlog::info("stopping; tasks run on");
  std::_Exit(0);
}

int Main(int argc, char** argv) {
  const Program program = {
      .name = "drover-master",
      .summary =
          "Schedules jobs and searches over a cluster's agents, and keeps them in PostgreSQL.",
      .default_file = "/etc/drover/master.yaml",
      .flags = {{"--create-user-token", "NAME", "Print a new token for this user, and exit."},
                {"--create-agent-token", "NAME", "Print a new token for agents, and exit."}}};
  const Invocation invocation = ReadSettings(program, config::MasterSchema(), argc, argv);
  if (invocation.exit_code) return *invocation.exit_code;
  SetUpLogging(invocation.settings["log"]["level"], invocation.settings["log"]["color"]);
  const config::MasterConfig config = config::ToMasterConfig(invocation.settings);
  for (const auto& [flag, kind] : {std::pair("--create-user-token", auth::Kind::kUser),
                                   {"--create-agent-token", auth::Kind::kAgent}}) {
    if (invocation.flags.contains(flag))
      return PrintNewToken(config, kind, invocation.flags.at(flag));
  }
  Serve(config);
}

}  // namespace
}  // namespace drover

int main(int argc, char** argv) { return drover::Main(argc, argv); }
