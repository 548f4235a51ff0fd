#pragma once

#include <google/protobuf/message.h>

#include "master/authz/authorizer.h"

namespace drover::authz {

// Says who may make one kind of call. Checks that depend on a submission's content are in
// admission/, and each listing call filters its own results.
struct Rule {
  enum Audience { kAnyone, kUsers, kUsersAndTasks };
  using Check = std::function<absl::Status(const Authorizer&, const auth::Caller&,
                                           const google::protobuf::Message&)>;

  Audience audience;
  // Whether the call changes something, and so is audited.
  bool changes;
  // Null if every caller in the audience is allowed.
  Check check;
  // Whether the call's change goes through the submission queue.
  bool submits = false;
};

// Returns the rule for a call's name, or for a route such as "GET /info". Null means that nobody
// may make the call.
const Rule* FindRule(const std::string& method);

// Whether a task may make this call as its job's owner. It may not get or change credentials.
bool IsOpenToOwnerTokens(const std::string& method);

}  // namespace drover::authz
