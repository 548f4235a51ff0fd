#pragma once

#include <map>
#include <optional>
#include <set>

#include "common/base/time.h"
#include "common/model/reference.h"
#include "master/core/experiments/experiment_table.h"
#include "master/core/jobs/attempt_table.h"
#include "master/core/jobs/dependency_graph.h"
#include "master/core/jobs/job_table.h"
#include "master/core/nodes/agent_table.h"
#include "master/core/objects/object_table.h"
#include "master/core/types.h"

// The core's memory, shared by the files of this folder and by nothing else. Whatever is not a
// record is derived from records, and is rebuilt from them after a restart.
namespace drover::core {

// Such as "job/12".
using References = google::protobuf::RepeatedPtrField<std::string>;

// Each table keeps its own indexes and timers right, and adds what changes in it to the effects.
// The functions in this folder and below it hold the rules that span several tables.
struct State {
  // Notes that a record has changed. It will be stored, and a job or an experiment reconciled.
  void Touch(LiveJob& job) { jobs.Touch(job); }
  void Touch(LiveExperiment& experiment) { experiments.Touch(experiment); }
  void Touch(const v1::Attempt& attempt) { attempts.Touch(attempt); }
  void Touch(const LiveAgent& agent) { agents.Touch(agent); }
  void Touch(const LiveObject& object) { objects.Touch(object); }

  // Without a session the message is dropped, and is sent again after the agent's next Hello.
  void Send(const LiveAgent& agent, v1::MasterMessage message) {
    if (agent.session) effects.commands.push_back({*agent.session, std::move(message)});
  }

  absl::Time now;
  std::string cluster_id;
  // Its pools are as they were given. Those in use are in `pools`.
  Settings settings;
  UserLimits user_limits;
  // Since when this master has been able to hear agents.
  absl::Time listening_since;

  Effects effects;
  // The index of each command that acknowledges an exit, and its job. Whether the job has ended too
  // is filled in when the effects are taken.
  std::vector<std::pair<size_t, JobId>> exit_acks;

  PoolTable pools;
  AgentTable agents{effects.changes};
  SpecTable specs{effects.changes};
  JobTable jobs{specs, effects.changes};
  AttemptTable attempts{effects.changes};
  ExperimentTable experiments{specs, effects.changes};
  ObjectTable objects{effects.changes};
  DependencyGraph dependencies;
};

// Calls `use` with the live job or experiment that a reference names, or gives NOT_FOUND.
template <typename Use>
std::invoke_result_t<Use, LiveJob&> WithTarget(State& state, Reference target, Use use) {
  if (target.is_job()) {
    if (LiveJob* job = state.jobs.Find(JobId{target.id})) return use(*job);
  } else if (LiveExperiment* experiment = state.experiments.Find(ExperimentId{target.id})) {
    return use(*experiment);
  }
  return absl::NotFoundError(target.ToString() + " is not live");
}

inline const LiveExperiment* ParentOf(const LiveJob& job) { return job.experiment; }
inline const LiveExperiment* ParentOf(const LiveExperiment& /*experiment*/) { return nullptr; }

}  // namespace drover::core
