#pragma once

#include "master/admission/pipeline.h"
#include "master/api/determined/adapter.h"
#include "master/api/http/routes.h"
#include "master/api/http/task_proxy.h"
#include "master/api/kubernetes/adapter.h"
#include "master/authz/audit_log.h"
#include "master/authz/authorizer.h"
#include "master/authz/interceptor.h"
#include "master/authz/storage_quota.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/backends/kubernetes/backend.h"
#include "master/background/garbage_collector.h"
#include "master/background/job_deleter.h"
#include "master/background/storage_collector.h"
#include "master/background/webhook_sender.h"
#include "master/engine/late_reports.h"
#include "master/engine/submission_queue.h"
#include "master/service/agent_service.h"
#include "master/service/checkpoint_service.h"
#include "master/service/cluster_service.h"
#include "master/service/diagnostics_service.h"
#include "master/service/experiment_service.h"
#include "master/service/file_service.h"
#include "master/service/identity_service.h"
#include "master/service/job_service.h"
#include "master/service/note_service.h"
#include "master/service/object_service.h"
#include "master/service/policy_service.h"
#include "master/service/profile_service.h"
#include "master/service/project_service.h"
#include "master/service/recovery_service.h"
#include "master/service/retention_service.h"
#include "master/service/router.h"
#include "master/service/submission_service.h"
#include "master/service/telemetry_service.h"
#include "master/service/tunnel_service.h"
#include "master/service/unmanaged_service.h"
#include "master/service/webhook_service.h"
#include "master/service/workspace_service.h"
#include "master/telemetry/activity_recorder.h"
#include "master/telemetry/metrics_exporter.h"
#include "master/telemetry/object_index.h"
#include "master/telemetry/report_ingester.h"
#include "master/telemetry/watch_broadcaster.h"

namespace drover {

// What the components depend on: everything whose set-up can fail, and so is built before them.
struct ComponentDependencies {
  const Reloadable<config::MasterConfig>& config;
  const Reloadable<auth::Certificates>& certificates;
  std::string cluster_id;
  store::Database& database;
  store::LogStore& logs;
  auth::Directory& directory;
  auth::Authenticator& authenticator;
  const auth::Vault& vault;
  telemetry::LogBuffer& log_buffer;
  // Not yet started.
  engine::Engine& engine;
  // Null unless tracing is on.
  authz::Tracer tracer;
};

// A leading master without its sockets. This is the only place that knows all of the master's
// parts, and only lead.cc and the tests may use it. Each member is constructed from the members
// above it.
struct Components : ComponentDependencies {
  explicit Components(ComponentDependencies dependencies)
      : ComponentDependencies(std::move(dependencies)) {
    engine.Start();
  }
  Components(const Components&) = delete;
  Components& operator=(const Components&) = delete;
  ~Components() { engine.Stop(); }

  const pki::KeyPair fallback_certificate = auth::FallbackCertificate(authenticator.signing_key());
  backends::AgentSessions agents;
  store::ContextPins pins;
  authz::CallLimits call_limits;

  // Subscribers hear of each commit in the order of their construction, so commands to agents go
  // out first.
  backends::CommandDispatcher dispatcher{
      config, certificates, authenticator.signing_key(), directory, vault, engine, agents};
  engine::LateReports late_reports{database, engine};
  authz::AuditLog audit{config, database, engine};
  telemetry::WatchBroadcaster broadcaster{engine};
  telemetry::ChangeNotifier notifier{engine};
  telemetry::ObjectIndex object_index{engine};
  telemetry::MetricsExporter metrics{certificates, engine, database};
  background::WebhookSender webhook_sender{config, database, engine, authenticator.signing_key()};
  background::LogMatcher log_matcher{database, webhook_sender};
  background::StorageCollector storage_collector{database, engine, dispatcher};

  engine::SubmissionQueue submissions{database, engine, pins};
  telemetry::ReportIngester ingester{database,
                                     logs,
                                     engine,
                                     broadcaster,
                                     notifier,
                                     agents,
                                     std::bind_front(&background::LogMatcher::Add, &log_matcher)};
  telemetry::ActivityRecorder activity{database, engine, metrics, notifier};
  authz::StorageQuota quota{config, database, directory, engine};
  authz::Authorizer authorizer{config, authenticator.signing_key(), database, directory, engine};
  authz::Interceptor interceptor{authenticator, engine,      audit,
                                 authorizer,    call_limits, std::move(tracer)};
  admission::Pipeline pipeline{config, database, directory, vault, authorizer};
  background::GarbageCollector garbage{database, pins, engine};
  background::JobDeleter deleter{config, cluster_id, database,          logs,
                                 engine, quota,      storage_collector, garbage};

  service::Router router{interceptor, notifier};
  service::AgentService agent_service{
      config,
      certificates,
      database,
      directory,
      authenticator,
      engine,
      agents,
      ingester,
      metrics,
      audit,
      notifier,
      dispatcher,
      cluster_id,
      kubernetes::StartBackends({config, certificates, cluster_id, authenticator.signing_key(),
                                 engine, agents, ingester})};
  service::CheckpointService checkpoint_service{router,      database, dispatcher,
                                                call_limits, quota,    storage_collector};
  service::ClusterService cluster_service{
      router,     config,    cluster_id, fallback_certificate.certificate,
      database,   directory, engine,     metrics,
      authorizer, quota};
  service::DiagnosticsService diagnostics_service{router,    config, certificates, database,
                                                  directory, engine, agents,       log_buffer};
  service::ExperimentService experiment_service{
      router, database, directory, engine, authorizer, quota, pipeline, storage_collector, deleter};
  service::FileService file_service{router, cluster_id, database, dispatcher, call_limits, deleter};
  service::IdentityService identity_service{router,   config,    certificates,
                                            database, directory, authenticator,
                                            vault,    engine,    agent_service};
  service::JobService job_service{router, database, engine, agents, dispatcher, deleter};
  service::RecoveryService recovery_service{router,     database,   directory, engine,  agents,
                                            dispatcher, authorizer, quota,     pipeline};
  service::NoteService note_service{router, database, authorizer, quota, storage_collector};
  service::ObjectService object_service{router, database, engine, object_index};
  service::SubmissionService submission_service{router,      config,     database, pins,    engine,
                                                submissions, authorizer, quota,    pipeline};
  service::TelemetryService telemetry_service{router,   database,   logs,       broadcaster,
                                              notifier, authorizer, call_limits};
  service::TunnelService tunnel_service{router, config, database,   authenticator,
                                        vault,  agents, dispatcher, interceptor};
  service::UnmanagedService unmanaged_service{router, database, logs, engine, broadcaster, quota};
  service::WebhookService webhook_service{router,   config,         authenticator.signing_key(),
                                          database, webhook_sender, log_matcher};
  service::WorkspaceService workspace_service{router, config, database, directory, vault, engine};
  service::ProjectService project_service{router, directory, engine};
  service::PolicyService policy_service{router, directory};
  service::ProfileService profile_service{router, database, quota};
  service::RetentionService retention_service{router, config, database, logs};

  api::TaskProxy proxy{config, authenticator, tunnel_service};
  kubernetes_api::Adapter kubernetes_adapter{router, tunnel_service};
  api::HttpRoutes routes{
      config,
      directory,
      authenticator,
      metrics,
      interceptor,
      router,
      tunnel_service,
      proxy,
      {std::bind_front(&kubernetes_api::Adapter::Answer, &kubernetes_adapter),
       std::bind_front(determined::Answer,
                       determined::Dependencies{config, cluster_id, directory, router, proxy})}};
};

}  // namespace drover
