#include "master/service/agent_service.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/service/job_tree.h"
#include "master/store/contexts.h"
#include "master/store/history.h"

namespace drover::service {

namespace {

store::AuditHandle NewAgentAudit(const char* method, const auth::Credentials& credentials,
                                 const std::string& agent) {
  store::AuditHandle audit = store::NewAudit(method);
  audit->entry.set_address(credentials.address);
  if (!agent.empty()) audit->entry.set_request("agent=" + Quote(agent));
  return audit;
}

}  // namespace

AgentService::AgentService(const Reloadable<config::MasterConfig>& config,
                           const Reloadable<auth::Certificates>& certificates,
                           store::Database& database, auth::Directory& directory,
                           auth::Authenticator& authenticator, engine::Engine& engine,
                           backends::AgentSessions& agents, telemetry::ReportIngester& ingester,
                           telemetry::MetricsExporter& metrics, authz::AuditLog& audit,
                           telemetry::ChangeNotifier& notifier,
                           const backends::CommandDispatcher& dispatcher, std::string cluster_id,
                           std::vector<std::unique_ptr<backends::PodHost>> hosts)
    : config_(config),
      certificates_(certificates),
      database_(database),
      directory_(directory),
      authenticator_(authenticator),
      engine_(engine),
      agents_(agents),
      ingester_(ingester),
      metrics_(metrics),
      audit_(audit),
      notifier_(notifier),
      dispatcher_(dispatcher),
      cluster_id_(std::move(cluster_id)),
      hosts_(std::move(hosts)),
      contexts_([this](const std::string& digest, const ByteSink& sink) {
        return store::ReadContext(database_, digest, sink);
      }) {}

void AgentService::Audit(const char* method, const auth::Credentials& credentials,
                         const std::string& agent, const absl::Status& outcome) {
  audit_.Add(NewAgentAudit(method, credentials, agent)->entry, outcome, /*refused=*/!outcome.ok());
}

absl::StatusOr<backends::PodHost*> AgentService::CheckCredentials(
    const auth::Credentials& credentials, const v1::AgentInfo* claimed) const {
  static const RE2 kPodToken(absl::StrCat("Bearer (", auth::kPodTokenPrefix, "([a-z0-9-]+)_.*)"));
  std::string token;
  std::string pod;
  if (!RE2::FullMatch(credentials.authorization, kPodToken, &token, &pod)) {
    RETURN_IF_ERROR(authenticator_.CheckAgent(credentials, claimed));
    if (claimed != nullptr && config_->pod_defaults.contains(claimed->pool()))
      return Invalid("the pool ", Quote(claimed->pool()), " is in Kubernetes, and takes no agents");
    return nullptr;
  }
  if (!SecretsAreEqual(token, auth::PodToken(authenticator_.signing_key(), pod)) ||
      (claimed != nullptr && claimed->name() != pod))
    return absl::UnauthenticatedError("the token is not valid");
  for (const auto& host : hosts_) {
    if (host->HasPod(pod)) return host.get();
  }
  return absl::UnavailableError("the master does not know this pod, or not yet");
}

backends::PodHost* AgentService::HostOf(SessionId session) {
  if (hosts_.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  return peers_.at(session).host;
}

absl::Status AgentService::Authenticate(const char* method, const auth::Credentials& credentials,
                                        const v1::AgentInfo* claimed) {
  RETURN_IF_ERROR(engine_.CheckServing());
  absl::Status allowed = CheckCredentials(credentials, claimed).status();
  if (!allowed.ok() && !absl::IsUnavailable(allowed))
    Audit(method, credentials, claimed != nullptr ? claimed->name() : "", allowed);
  return allowed;
}

std::map<SessionId, AgentService::Peer> AgentService::Peers() {
  const std::lock_guard lock(mutex_);
  return peers_;
}

void AgentService::DisconnectRevoked() {
  for (const auto& [session, peer] : Peers()) {
    const absl::Status allowed = CheckCredentials(peer.credentials, &peer.info).status();
    if (allowed.ok()) continue;
    agents_.Close(session, allowed);
    // The core is told directly, since an agent that reads nothing could keep its stream from
    // ending.
    engine_.Post([session = session](core::Core& core) { core.Disconnect(session); });
  }
}

void AgentService::DisconnectAll(const absl::Status& reason) {
  for (const auto& entry : Peers()) agents_.Close(entry.first, reason);
}

absl::Status AgentService::Enroll(const auth::Credentials& credentials,
                                  const v1::CertifyRequest& request, const std::string& key_digest,
                                  const store::AuditHandle& audit) {
  if (auth::Instances::IsName(request.name()))
    return authenticator_.instances().Enroll(
        request.name(), std::string(absl::StripPrefix(credentials.authorization, "Bearer ")),
        key_digest, audit);
  ASSIGN_OR_RETURN(const v1::Token token, authenticator_.CheckJoinToken(credentials));
  return directory_.Change(audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("agent", request.name()));
    v1::AgentKey& known = *entry->mutable_agent();
    if (known.revoked() && known.key_digest() == key_digest)
      return absl::PermissionDeniedError("this key has been revoked");
    if (!known.revoked() && !known.key_digest().empty() && known.key_digest() != key_digest)
      return absl::AlreadyExistsError("another node has joined as " + Quote(request.name()) +
                                      "; set another agent_id, or run: drover agent revoke " +
                                      request.name());
    known.set_revoked(false);
    known.set_key_digest(key_digest);
    known.set_pool(token.pool());
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::CertifyResponse> AgentService::Certify(const auth::Credentials& credentials,
                                                          const v1::CertifyRequest& request) {
  const store::AuditHandle audit = NewAgentAudit("Certify", credentials, request.name());
  const auto certify = [&]() -> absl::StatusOr<v1::CertifyResponse> {
    const auto certificates = certificates_.Get();
    if (certificates->authority.key.empty())
      return absl::FailedPreconditionError("this master issues no certificates");
    const bool renewal = !credentials.certificate.empty();
    if (renewal) {
      RETURN_IF_ERROR(authenticator_.CheckAgent(credentials));
    } else if (!auth::Instances::IsName(request.name())) {
      RETURN_IF_ERROR(authenticator_.CheckJoinToken(credentials).status());
    }
    v1::CertifyResponse response;
    ASSIGN_OR_RETURN(
        *response.mutable_certificate(),
        pki::Issue(certificates->authority,
                   {request.name(), request.public_key(), {}, config_->tls.agent_lifetime}));
    const pki::Certificate issued = pki::Parse(response.certificate()).value();
    if (!renewal) {
      RETURN_IF_ERROR(Enroll(credentials, request, issued.key_digest, audit));
    } else if (const pki::Certificate presented = pki::Parse(credentials.certificate).value();
               presented.name != issued.name || presented.key_digest != issued.key_digest) {
      return absl::PermissionDeniedError("a certificate is renewed only for the same name and key");
    }
    response.set_pool(directory_.Get("agent/" + request.name()).agent().pool());
    return response;
  };
  absl::StatusOr<v1::CertifyResponse> response = certify();
  audit->state == store::PendingAudit::State::kUncommitted
      ? Audit("Certify", credentials, request.name(), response.status())
      : audit_.Echo(audit->entry);
  return response;
}

SessionId AgentService::Join(std::shared_ptr<backends::Session> session,
                             const auth::Credentials& credentials, v1::Hello hello) {
  const SessionId id = agents_.Add(std::move(session));
  const absl::StatusOr<backends::PodHost*> host = CheckCredentials(credentials, &hello.info());
  {
    const std::lock_guard lock(mutex_);
    Peer& peer = peers_[id] = {credentials};
    peer.info.set_name(hello.info().name());
    peer.info.set_pool(hello.info().pool());
    peer.host = host.value_or(nullptr);
  }
  if (!host.ok() || *host != nullptr) {
    const std::string pod = hello.info().name();
    host.ok() ? (*host)->Join(pod, id, std::move(hello)) : agents_.Close(id, host.status());
    return id;
  }
  const std::string name = Quote(hello.info().name());
  auto connect_status = std::make_shared<absl::Status>();
  engine_.Post([id, connect_status, hello = std::move(hello)](
                   core::Core& core) { *connect_status = core.Connect(id, hello); },
               [this, id, connect_status, name] {
                 if (connect_status->ok()) {
                   spdlog::info("agent {} joined", name);

                 } else {
                   spdlog::warn("agent {} was refused: {}", name, MessageOf(*connect_status));
                   agents_.Close(id, *connect_status);
                 }
               });
  return id;
}

void AgentService::Report(SessionId session, const std::string& agent, v1::Report report) {
  if (backends::PodHost* host = HostOf(session))
    return host->Report(agent, session, std::move(report));
  ingester_.Take(session, agent, std::move(report));
}

void AgentService::Health(SessionId session, v1::Health health) {
  engine_.Post(
      [session, health = std::move(health)](core::Core& core) { core.Health(session, health); });
}

void AgentService::ActiveJobs(const v1::ActiveJobs& active) {
  for (const int64_t job : active.job_ids()) notifier_.NotifyOnly(JobId{job});
}

void AgentService::Readings(SessionId session, const std::string& agent, v1::Readings readings) {
  std::vector<Reference> jobs;
  for (const v1::Reading& gpu : readings.gpus()) {
    for (const int64_t job : gpu.job_ids()) jobs.emplace_back(JobId{job});
  }
  notifier_.Notify(jobs);
  if (readings.gpus_size() <= limits::kSlotsPerAgent)
    metrics_.RecordReadings(session, agent, std::move(readings));
}

void AgentService::Leave(SessionId session, const std::string& agent) {
  backends::PodHost* host = HostOf(session);
  host != nullptr ? host->Leave(agent, session)
                  : spdlog::info("a connection of agent {} ended", Quote(agent));
  agents_.Remove(session);
  metrics_.ForgetReadings(session);
  {
    const std::lock_guard lock(mutex_);
    peers_.erase(session);
  }
  engine_.Post([session](core::Core& core) { core.Disconnect(session); });
}

absl::Status AgentService::FetchContext(const std::string& digest, const ByteSink& sink) {
  const std::string folder = config_->At("/cache").value("cache_dir", "");
  const absl::StatusOr<ByteSource> cached =
      folder.empty() ? absl::NotFoundError("") : contexts_.Read(folder, digest);
  if (!cached.ok()) {
    if (!absl::IsNotFound(cached.status()))
      spdlog::warn("cache.cache_dir: {}", MessageOf(cached.status()));
    return store::ReadContext(database_, digest, sink);
  }
  while (true) {
    ASSIGN_OR_RETURN(const absl::string_view piece, (*cached)());
    if (piece.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(sink(piece));
  }
}

// The task's token shows that the agent has the attempt, and so may have the storage's credentials.
absl::StatusOr<v1::LocateInputResponse> AgentService::LocateInput(
    const v1::LocateInputRequest& request) {
  ASSIGN_OR_RETURN(const auth::Caller task,
                   authenticator_.CheckUser({.authorization = "Bearer " + request.task_token()}));
  if (!task.job) return absl::PermissionDeniedError("that is no task's token");
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, store::ReadJob(database_, *task.job));
  for (const v1::Input& input : found.spec().inputs()) {
    if (input.name() != request.name()) continue;
    ASSIGN_OR_RETURN(v1::LocateInputResponse response,
                     LocateFiles(database_, cluster_id_, input, found));
    for (v1::StorageRequest& source : *response.mutable_sources())
      RETURN_IF_ERROR(dispatcher_.AddCredentials(source));
    return response;
  }
  return absl::NotFoundError("the job has no such input");
}

bool AgentService::AnswerStorage(v1::StorageReply reply) {
  return agents_.AnswerStorage(std::move(reply));
}

}  // namespace drover::service
