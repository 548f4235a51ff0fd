#include "master/core/state.h"

#include "common/digest.h"

namespace drover::core {
namespace {

template <typename Id>
void MoveTimer(absl::btree_set<std::pair<absl::Time, Id>>& timers, const Id& id,
               absl::Time& current, absl::Time time) {
  if (current == time) return;
  timers.erase({current, id});
  current = time;
  if (time != absl::InfiniteFuture()) timers.insert({time, id});
}

}  // namespace

v1::Job LiveJob::Stored(v1::Job copy) const {
  copy.set_name(spec().name());
  copy.set_owner(*owner);
  copy.set_workspace(spec().workspace());
  copy.set_pool(pool->settings.name);
  copy.set_queue(queue->name());
  copy.set_spec_digest(shared->digest);
  return copy;
}

void State::Touch(LiveJob& job) {
  job.record.set_revision(job.record.revision() + 1);
  changed_jobs.insert(job.id());
  unsettled_jobs.insert(job.id());
}

void State::Touch(LiveExperiment& experiment) {
  experiment.record.set_revision(experiment.record.revision() + 1);
  changed_experiments.insert(experiment.id());
  unsettled_experiments.insert(experiment.id());
}

void State::Send(const LiveAgent& agent, v1::MasterMessage message) {
  if (agent.session) effects.commands.push_back({*agent.session, std::move(message)});
}

SharedSpec& State::Share(const v1::JobSpec& spec) {
  const std::string digest = DigestOf(spec);
  SharedSpec& shared = specs[digest];
  if (!shared.spec) {
    shared = {digest, std::make_shared<const v1::JobSpec>(spec)};
    effects.changes.job_specs[digest] = shared.spec;
  }
  return shared;
}

void State::Unshare(SharedSpec& shared) {
  if (--shared.users == 0) specs.erase(specs.find(shared.digest));
}

void State::SetWakeTime(LiveJob& job, absl::Time time) {
  MoveTimer(job_timers, job.id(), job.wake_time, time);
}

void State::SetWakeTime(LiveObject& object, absl::Time time) {
  MoveTimer(object_timers, object.record.key(), object.wake_time, time);
}

LiveObject* State::FindObject(const std::string& key) {
  const auto found = objects.find(key);
  return found == objects.end() ? nullptr : &found->second;
}

void State::SetLoseTime(LiveAgent& agent, absl::Time time) {
  MoveTimer(agent_timers, agent.node, agent.lose_time, time);
}

}  // namespace drover::core
