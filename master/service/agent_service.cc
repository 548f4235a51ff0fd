#include "master/service/agent_service.h"

#include <spdlog/spdlog.h>

#include "common/text.h"
#include "master/store/contexts.h"

namespace drover::service {

SessionId AgentService::Join(std::shared_ptr<backends::Session> session, v1::Hello hello) {
  const SessionId id = parts_.agents.Add(std::move(session));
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
  parts_.ingest.Take(session, agent, std::move(report));
}

void AgentService::Health(SessionId session, v1::Health health) {
  parts_.engine.Post(
      [session, health = std::move(health)](core::Core& core) { core.Health(session, health); });
}

void AgentService::Leave(SessionId session, const std::string& agent) {
  spdlog::info("a connection of agent {} ended", Quote(agent));
  parts_.agents.Remove(session);
  parts_.engine.Post([session](core::Core& core) { core.Disconnect(session); });
}

absl::Status AgentService::FetchContext(const std::string& digest, const ByteSink& sink) {
  return store::ReadContext(parts_.database, digest, sink);
}

bool AgentService::AnswerStorage(v1::StorageReply reply) {
  return parts_.agents.AnswerStorage(std::move(reply));
}

}  // namespace drover::service
