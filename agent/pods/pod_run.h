#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>

#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Runs the containers of one pod, in Docker or in Kubernetes. Each step may be repeated, by this
// agent or the next.
class ContainerDriver {
 public:
  virtual ~ContainerDriver() = default;

  // SetUp and Start return the task's exit if they fail, and otherwise nullopt.
  virtual std::optional<v1::Exit> SetUp() = 0;
  virtual std::optional<v1::Exit> Start(const TaskContainer& container) = 0;
  // Await, InNetwork and Kill block, and may be called on threads of their own.
  virtual v1::Exit Await(const TaskContainer& container) = 0;
  // Calls `work` in the pod's network namespace, with the pod's address. UNAVAILABLE if it cannot.
  virtual absl::Status InNetwork(absl::FunctionRef<absl::Status(const std::string&)> work) = 0;
  virtual void Kill() = 0;
  // False if the master hears of the pod's readiness from elsewhere.
  virtual bool ReportsReadiness() const = 0;
};

// Runs a pod to its end, from its start or from wherever an earlier agent left it. Returns the
// task's exit.
v1::Exit RunPod(const Task& task, ContainerDriver& driver);

}  // namespace drover::agent
