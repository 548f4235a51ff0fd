#include "master/service/agent_service.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include "common/digest.h"
#include "common/limits.h"
#include "common/text.h"
#include "master/store/contexts.h"

namespace drover::service {

AgentService::AgentService(const Parts& parts,
                           std::vector<std::unique_ptr<backends::PodHost>> hosts)
    : parts_(parts),
      hosts_(std::move(hosts)),
      contexts_([this](const std::string& digest, const ByteSink& sink) {
        return store::ReadContext(parts_.database, digest, sink);
      }) {}

void AgentService::Audit(const char* method, const auth::Credentials& credentials,
                         const std::string& agent, const absl::Status& outcome) {
  v1::AuditEntry entry;
  entry.set_address(credentials.address);
  entry.set_method(method);
  if (!agent.empty()) entry.set_request("agent=" + Quote(agent));
  parts_.audit.Add(std::move(entry), outcome, /*refused=*/!outcome.ok());
}

absl::StatusOr<backends::PodHost*> AgentService::Check(const auth::Credentials& credentials,
                                                       const v1::AgentInfo* claimed) const {
  static const RE2 kPodToken(absl::StrCat("Bearer (", auth::kPodTokenPrefix, "([a-z0-9-]+)_.*)"));
  std::string token;
  std::string pod;
  if (!RE2::FullMatch(credentials.authorization, kPodToken, &token, &pod)) {
    RETURN_IF_ERROR(parts_.authenticator.CheckAgent(credentials, claimed));
    if (claimed != nullptr && parts_.config->pod_defaults.contains(claimed->pool()))
      return Invalid("the pool ", Quote(claimed->pool()), " is in Kubernetes, and takes no agents");
    return nullptr;
  }
  if (!SecretsAreEqual(token, auth::PodToken(parts_.authenticator.signing_key(), pod)) ||
      (claimed != nullptr && claimed->name() != pod))
    return absl::UnauthenticatedError("the token is not valid");
  for (const auto& host : hosts_) {
    if (host->Hosts(pod)) return host.get();
  }
  return absl::UnavailableError("the master does not know this pod, or not yet");
}

backends::PodHost* AgentService::HostOf(SessionId session) {
  if (hosts_.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  return peers_.at(session).host;
}

absl::Status AgentService::Admit(const char* method, const auth::Credentials& credentials,
                                 const v1::AgentInfo* claimed) {
  RETURN_IF_ERROR(parts_.engine.CheckServing());
  absl::Status allowed = Check(credentials, claimed).status();
  if (!allowed.ok() && !absl::IsUnavailable(allowed))
    Audit(method, credentials, claimed != nullptr ? claimed->name() : "", allowed);
  return allowed;
}

std::map<SessionId, AgentService::Peer> AgentService::Peers() {
  const std::lock_guard lock(mutex_);
  return peers_;
}

void AgentService::DismissRevoked() {
  for (const auto& [session, peer] : Peers()) {
    const absl::Status allowed = Check(peer.credentials, &peer.info).status();
    if (allowed.ok()) continue;
    parts_.agents.Close(session, allowed);
    // One that reads nothing could keep its stream from ending.
    parts_.engine.Post([session = session](core::Core& core) { core.Disconnect(session); });
  }
}

void AgentService::DismissAll(const absl::Status& reason) {
  for (const auto& entry : Peers()) parts_.agents.Close(entry.first, reason);
}

absl::Status AgentService::Enroll(const auth::Credentials& credentials,
                                  const v1::CertifyRequest& request,
                                  const std::string& key_digest) {
  if (auth::Instances::IsName(request.name()))
    return parts_.authenticator.instances().Enroll(
        request.name(), std::string(absl::StripPrefix(credentials.authorization, "Bearer ")),
        key_digest);
  ASSIGN_OR_RETURN(const v1::Token token, parts_.authenticator.CheckJoinToken(credentials));
  return parts_.directory.Change([&](auth::Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, draft.Put("agent", request.name()));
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
  const auto certify = [&]() -> absl::StatusOr<v1::CertifyResponse> {
    const auto certificates = parts_.certificates.Get();
    if (certificates->authority.key.empty())
      return absl::FailedPreconditionError("this master issues no certificates");
    const bool renewal = !credentials.certificate.empty();
    if (renewal) {
      RETURN_IF_ERROR(parts_.authenticator.CheckAgent(credentials));
    } else if (!auth::Instances::IsName(request.name())) {
      RETURN_IF_ERROR(parts_.authenticator.CheckJoinToken(credentials).status());
    }
    v1::CertifyResponse response;
    ASSIGN_OR_RETURN(
        *response.mutable_certificate(),
        pki::Issue(certificates->authority,
                   {request.name(), request.public_key(), {}, parts_.config->tls.agent_lifetime}));
    const pki::Certificate issued = pki::Parse(response.certificate()).value();
    if (!renewal) {
      RETURN_IF_ERROR(Enroll(credentials, request, issued.key_digest));
    } else if (const pki::Certificate shown = pki::Parse(credentials.certificate).value();
               shown.name != issued.name || shown.key_digest != issued.key_digest) {
      return absl::PermissionDeniedError("a certificate is renewed only for the same name and key");
    }
    response.set_pool(parts_.directory.Get("agent/" + request.name()).agent().pool());
    return response;
  };
  absl::StatusOr<v1::CertifyResponse> response = certify();
  Audit("Certify", credentials, request.name(), response.status());
  return response;
}

SessionId AgentService::Join(std::shared_ptr<backends::Session> session,
                             const auth::Credentials& credentials, v1::Hello hello) {
  const SessionId id = parts_.agents.Add(std::move(session));
  const absl::StatusOr<backends::PodHost*> host = Check(credentials, &hello.info());
  {
    const std::lock_guard lock(mutex_);
    Peer& peer = peers_[id] = {credentials};
    peer.info.set_name(hello.info().name());
    peer.info.set_pool(hello.info().pool());
    peer.host = host.value_or(nullptr);
  }
  if (!host.ok() || *host != nullptr) {
    const std::string pod = hello.info().name();
    host.ok() ? (*host)->Join(pod, id, std::move(hello)) : parts_.agents.Close(id, host.status());
    return id;
  }
  const std::string name = Quote(hello.info().name());
  auto verdict = std::make_shared<absl::Status>();
  parts_.engine.Post([id, verdict, hello = std::move(hello)](
                         core::Core& core) { *verdict = core.Connect(id, hello); },
                     [this, id, verdict, name] {
                       if (verdict->ok()) {
                         spdlog::info("agent {} joined", name);
                         parts_.collector.Wake();
                       } else {
                         spdlog::warn("agent {} was refused: {}", name, MessageOf(*verdict));
                         parts_.agents.Close(id, *verdict);
                       }
                     });
  return id;
}

void AgentService::Report(SessionId session, const std::string& agent, v1::Report report) {
  if (backends::PodHost* host = HostOf(session))
    return host->Report(agent, session, std::move(report));
  parts_.ingest.Take(session, agent, std::move(report));
}

void AgentService::Health(SessionId session, v1::Health health) {
  parts_.engine.Post(
      [session, health = std::move(health)](core::Core& core) { core.Health(session, health); });
}

void AgentService::Readings(SessionId session, const std::string& agent, v1::Readings readings) {
  if (readings.gpus_size() <= limits::kSlotsPerAgent)
    parts_.monitor.NoteReadings(session, agent, std::move(readings));
}

void AgentService::Leave(SessionId session, const std::string& agent) {
  backends::PodHost* host = HostOf(session);
  host != nullptr ? host->Leave(agent, session)
                  : spdlog::info("a connection of agent {} ended", Quote(agent));
  parts_.agents.Remove(session);
  parts_.monitor.ForgetReadings(session);
  {
    const std::lock_guard lock(mutex_);
    peers_.erase(session);
  }
  parts_.engine.Post([session](core::Core& core) { core.Disconnect(session); });
}

absl::Status AgentService::FetchContext(const std::string& digest, const ByteSink& sink) {
  const std::string folder = parts_.config->At("/cache").value("cache_dir", "");
  const absl::StatusOr<ByteSource> cached =
      folder.empty() ? absl::NotFoundError("") : contexts_.Read(folder, digest);
  if (!cached.ok()) {
    if (!absl::IsNotFound(cached.status()))
      spdlog::warn("cache.cache_dir: {}", MessageOf(cached.status()));
    return store::ReadContext(parts_.database, digest, sink);
  }
  while (true) {
    ASSIGN_OR_RETURN(const absl::string_view piece, (*cached)());
    if (piece.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(sink(piece));
  }
}

bool AgentService::AnswerStorage(v1::StorageReply reply) {
  return parts_.agents.AnswerStorage(std::move(reply));
}

}  // namespace drover::service
