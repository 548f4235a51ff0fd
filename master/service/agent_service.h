#pragma once

#include "master/service/parts.h"

namespace drover::service {

// What the master does for agents. Only the last two methods block. Thread-safe.
class AgentService {
 public:
  explicit AgentService(const Parts& parts) : parts_(parts) {}

  // A session begins with a Hello, and Leave must follow. If the master refuses the agent, it
  // closes the session.
  SessionId Join(std::shared_ptr<backends::Session> session, v1::Hello hello);
  void Report(SessionId session, const std::string& agent, v1::Report report);
  void Health(SessionId session, v1::Health health);
  void Leave(SessionId session, const std::string& agent);

  absl::Status FetchContext(const std::string& digest, const ByteSink& sink);
  bool AnswerStorage(v1::StorageReply reply);

 private:
  Parts parts_;
};

}  // namespace drover::service
