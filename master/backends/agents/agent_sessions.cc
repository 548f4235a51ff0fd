#include "master/backends/agents/agent_sessions.h"

#include <absl/cleanup/cleanup.h>

#include <deque>
#include <utility>

#include "common/base/status.h"

namespace drover::backends {

SessionId AgentSessions::Add(std::shared_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  const SessionId id{++last_session_};
  sessions_[id] = std::move(session);
  return id;
}

void AgentSessions::Remove(SessionId id) {
  const std::lock_guard lock(mutex_);
  sessions_.erase(id);
}

void AgentSessions::Send(SessionId id, v1::MasterMessage message) {
  if (const std::shared_ptr<Session> session = Find(id)) session->Send(std::move(message));
}

void AgentSessions::Close(SessionId id, const absl::Status& reason) {
  if (const std::shared_ptr<Session> session = Find(id)) session->Close(reason);
}

absl::Status AgentSessions::Ask(SessionId id, const std::string& key, v1::MasterMessage request,
                                absl::Duration timeout, const ByteSink& sink) {
  const auto replies = std::make_shared<Replies>();
  {
    const std::lock_guard lock(mutex_);
    requests_[key] = replies;
  }
  const absl::Cleanup forget = [&] {
    replies->Close();
    const std::lock_guard lock(mutex_);
    requests_.erase(key);
  };
  Send(id, std::move(request));

  for (int silent_seconds = 0; absl::Seconds(silent_seconds) < timeout && Find(id);
       ++silent_seconds) {
    for (const v1::StorageReply& reply :
         replies->Take(absl::Seconds(1)).value_or(std::deque<v1::StorageReply>())) {
      silent_seconds = 0;
      if (!reply.data().empty()) RETURN_IF_ERROR(sink(reply.data()));
      if (reply.done()) return {static_cast<absl::StatusCode>(reply.code()), reply.message()};
    }
  }
  return absl::UnavailableError("the agent that was asked stopped answering");
}

bool AgentSessions::AnswerStorage(v1::StorageReply reply) {
  std::shared_ptr<Replies> replies;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = requests_.find(reply.id()); found != requests_.end())
      replies = found->second;
  }
  return replies && replies->PutBlocking(std::move(reply), 8);
}

bool AgentSessions::IsAwaited(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return requests_.contains(key);
}

std::shared_ptr<Session> AgentSessions::Find(SessionId id) {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(id);
  return found == sessions_.end() ? nullptr : found->second;
}

}  // namespace drover::backends
