#pragma once

#include <stop_token>

#include "agent/runtime/docker_request.h"

namespace drover::agent {

// What runs the containers of one pod. Each step may be repeated, by this agent or the next.
class Containers {
 public:
  virtual ~Containers() = default;

  // These two return the task's exit if they fail.
  virtual std::optional<v1::Exit> SetUp() = 0;
  virtual std::optional<v1::Exit> Start(const Part& part) = 0;
  // These two get threads of their own.
  virtual v1::Exit Await(const Part& part) = 0;
  virtual void Probe(const std::stop_token& /*stop*/) {}
  virtual void Kill() = 0;
};

// One pod from its start to its end, or from wherever an earlier agent left it.
v1::Exit RunPod(const Task& task, Containers& containers);

}  // namespace drover::agent
