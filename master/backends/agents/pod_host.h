#pragma once

#include <string>

#include "common/base/ids.h"
#include "drover/v1/agent.pb.h"

namespace drover::backends {

// A back end whose tasks each run in a pod with an agent of its own. Those agents connect to the
// host and not to the core, which sees only the host's nodes. Thread-safe, and never blocks.
class PodHost {
 public:
  virtual ~PodHost() = default;

  // Whether this back end currently has a pod of that name.
  virtual bool HasPod(const std::string& pod) = 0;
  // These are called when the agent in a pod connects, sends a report and disconnects. `session` is
  // registered with AgentSessions.
  virtual void Join(const std::string& pod, SessionId session, v1::Hello hello) = 0;
  virtual void Report(const std::string& pod, SessionId session, v1::Report report) = 0;
  virtual void Leave(const std::string& pod, SessionId session) = 0;
};

}  // namespace drover::backends
