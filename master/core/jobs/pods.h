#pragma once

#include "common/model/pod.h"
#include "master/core/state.h"

// Resolves a role's pod template into what an agent needs to run one pod.
namespace drover::core {

// Whether any container of the role's pod has a readiness probe.
bool HasProbes(const v1::Role& role);
// Whether the pod publishes a port for which the master must choose the host port.
bool NeedsPort(const v1::Pod& pod);
// Whether the job's tasks are plain containers, not pods, that share a private network.
bool HasPlainNetwork(const LiveJob& job);
// Whether the job's tasks are pods or share a private network. Such tasks are sent
// v1::Surroundings.
bool HasPodEnvironment(const LiveJob& job);

// Returns the variables, such as the host name, that a task has only if HasPodEnvironment. They are
// the same in all its attempts.
Environment PodIdentity(const LiveJob& job, int rank);
// Has the job's pods sent their current pod environment when the effects are next taken.
void MarkPodsStale(State& state, const LiveJob& job);

// Resolves the pods of one job against the current state. Secrets stay sealed.
class PodResolver {
 public:
  PodResolver(State& state, const LiveJob& job);

  // Adds the pod environment to `start`, and resolves its variables, volumes, ports and registry
  // logins. A failure is reported in `start.problem`.
  void Resolve(const v1::Attempt& attempt, const Environment& identity, v1::Start& start);
  // Returns the attempt's peers, and the files of its volumes.
  v1::Surroundings EnvironmentOf(const v1::Attempt& attempt, const Environment& identity);

 private:
  // Returns the source's entries. A missing source or an exceeded size limit sets `problem_`.
  std::map<std::string, v1::Value> Read(const v1::Source& source);
  void ResolveVariables(int replica, v1::Container& container);
  void ResolveClaim(v1::Volume& volume);

  State& state_;
  const LiveJob& job_;
  v1::Surroundings common_;
  // The last problem found, and the bytes read so far, for the pod being resolved.
  std::string problem_;
  size_t bytes_ = 0;
};

}  // namespace drover::core
