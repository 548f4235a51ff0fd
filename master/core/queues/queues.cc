#include "master/core/queues/queues.h"

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/core/queues/quota.h"

namespace drover::core {
namespace {

void InstallQueue(Pool& pool, const v1::Queue& queue) {
  pool.scheduler.SetQueue(queue.name(), queue.parent(), QuotaOf(queue));
  pool.queues[queue.name()] = queue;
}

absl::Status NoSuchQueueError(const Pool& pool, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(pool.queues.size());
  for (const auto& entry : pool.queues) names.push_back(entry.first);
  return absl::NotFoundError(absl::StrCat("pool ", pool.settings.name, " has no queue ",
                                          Quote(name), Suggestion(name, names)));
}

bool HasChildren(const Pool& pool, const std::string& name) {
  return std::ranges::any_of(pool.queues,
                             [&](const auto& entry) { return entry.second.parent() == name; });
}

// An experiment that has no trial yet is unknown to the scheduler.
bool IsBusy(const State& state, const Pool& pool, const std::string& name) {
  return pool.scheduler.LoadOf(name).jobs > 0 ||
         state.experiments.HasAnyIn(pool.settings.name, name);
}

absl::Status CheckParent(const State& state, const Pool& pool, const v1::Queue& queue) {
  const auto existing = pool.queues.find(queue.name());
  if (existing != pool.queues.end() && existing->second.parent() == queue.parent())
    return absl::OkStatus();
  if (existing != pool.queues.end() &&
      (IsBusy(state, pool, queue.name()) || HasChildren(pool, queue.name()))) {
    return absl::FailedPreconditionError(
        "a queue can change its parent only while it has no work and no queue below it");
  }
  int depth = 1;
  for (std::string name = queue.parent(); !name.empty(); name = pool.queues.at(name).parent()) {
    if (name == queue.name()) return Invalid("parent: a queue cannot be its own");
    if (!pool.queues.contains(name)) return NoSuchQueueError(pool, name);
    if (++depth > limits::kQueueDepth)
      return Invalid("parent: queues may be ", limits::kQueueDepth, " deep at most");
  }
  return absl::OkStatus();
}

absl::Status ConfiguredQueueError(const v1::Queue& queue) {
  return absl::FailedPreconditionError("queue " + queue.name() +
                                       " is in the master's settings; change it there");
}

}  // namespace

absl::StatusOr<Pool*> FindPool(State& state, const std::string& name) {
  auto* found = state.pools.Find(name);
  if (found == nullptr || found->settings.retired) {
    return absl::NotFoundError("there is no pool " + Quote(name));
  }
  return found;
}

absl::Status CheckOpen(const Pool& pool, const std::string& queue) {
  for (const std::string* name = &queue; !name->empty();) {
    const auto found = pool.queues.find(*name);
    if (found == pool.queues.end()) return NoSuchQueueError(pool, *name);
    if (found->second.closed()) {
      return absl::FailedPreconditionError(
          absl::StrCat("queue ", *name, " of pool ", pool.settings.name, " is closed"));
    }
    name = &found->second.parent();
  }
  return absl::OkStatus();
}

void RestoreQueues(Pool& pool, const std::map<NamePair, v1::Queue>& stored) {
  const std::string& pool_name = pool.settings.name;
  InstallQueue(pool, NewQueue(pool_name, scheduler::kDefaultQueue));
  std::map<std::string, v1::Queue> remaining;
  for (auto entry = stored.lower_bound({pool_name, ""});
       entry != stored.end() && entry->first.first == pool_name; ++entry) {
    if (!entry->second.deleted()) remaining[entry->first.second] = entry->second;
  }
  for (v1::Queue queue : pool.settings.queues) {
    if (const auto record = remaining.extract(queue.name())) {
      queue.set_closed(record.mapped().closed());
      queue.set_jobs_completed(record.mapped().jobs_completed());
      queue.set_jobs_failed(record.mapped().jobs_failed());
    }
    InstallQueue(pool, queue);
  }
  const auto install = [&](const auto& self, const v1::Queue& queue) -> void {
    if (queue.configured()) return;
    if (const auto parent = remaining.extract(queue.parent())) self(self, parent.mapped());
    if (!queue.parent().empty()) EnsureQueue(pool, queue.parent());
    InstallQueue(pool, queue);
  };
  while (!remaining.empty()) install(install, remaining.extract(remaining.begin()).mapped());
}

void EnsureQueue(Pool& pool, const std::string& name) {
  if (pool.queues.contains(name)) return;
  v1::Queue queue = NewQueue(pool.settings.name, name);
  queue.set_closed(true);
  InstallQueue(pool, queue);
}

absl::StatusOr<v1::Queue> ChangeQueue(State& state, const v1::SetQueueRequest& request) {
  ASSIGN_OR_RETURN(Pool * pool, FindPool(state, request.pool()));
  const auto existing = pool->queues.find(request.name());
  if (existing == pool->queues.end() && request.must_exist())
    return NoSuchQueueError(*pool, request.name());
  if (existing == pool->queues.end() && pool->queues.size() >= limits::kQueuesPerPool) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a pool may have ", limits::kQueuesPerPool, " queues at most"));
  }
  v1::Queue queue =
      existing != pool->queues.end() ? existing->second : NewQueue(request.pool(), request.name());
  if (queue.configured() &&
      (request.has_parent() || request.has_weight() || request.has_guarantee() ||
       request.has_deserved() || request.has_cap() || request.has_reclaimable())) {
    return ConfiguredQueueError(queue);
  }
  if (request.has_parent()) queue.set_parent(request.parent());
  if (request.has_weight()) queue.set_weight(request.weight());
  if (request.has_guarantee()) *queue.mutable_guarantee() = request.guarantee();
  if (request.has_deserved()) *queue.mutable_deserved() = request.deserved();
  if (request.has_cap()) *queue.mutable_cap() = request.cap();
  if (request.has_reclaimable()) queue.set_reclaimable(request.reclaimable());
  if (request.has_closed()) queue.set_closed(request.closed());
  RETURN_IF_ERROR(CheckQueue(queue));
  RETURN_IF_ERROR(CheckParent(state, *pool, queue));
  InstallQueue(*pool, queue);
  return state.effects.changes.queues[{request.pool(), request.name()}] = queue;
}

std::function<void()> MakeQueueUndo(State& state, const v1::SetQueueRequest& request) {
  const auto copy = [](const auto& map, const auto& key) {
    const auto found = map.find(key);
    return found == map.end() ? std::nullopt : std::optional(found->second);
  };
  Pool* pool = FindPool(state, request.pool()).value_or(nullptr);
  if (pool == nullptr) return [] {};
  const NamePair key = {request.pool(), request.name()};
  return [&state, pool, key, live = copy(pool->queues, request.name()),
          uncommitted = copy(state.effects.changes.queues, key)] {
    state.effects.changes.queues.erase(key);
    if (uncommitted) state.effects.changes.queues[key] = *uncommitted;
    if (live) return InstallQueue(*pool, *live);
    pool->scheduler.RemoveQueue(key.second);
    pool->queues.erase(key.second);
  };
}

void CountOutcome(State& state, const LiveJob& job) {
  v1::Queue& queue = job.pool->queues.at(job.queue->name());
  if (job.record->phase() == v1::PHASE_COMPLETED)
    queue.set_jobs_completed(queue.jobs_completed() + 1);
  if (job.record->phase() == v1::PHASE_FAILED) queue.set_jobs_failed(queue.jobs_failed() + 1);
  state.effects.changes.queues[{queue.pool(), queue.name()}] = queue;
}

absl::Status RemoveQueue(State& state, const v1::DeleteQueueRequest& request) {
  ASSIGN_OR_RETURN(Pool * pool, FindPool(state, request.pool()));
  const std::string& name = request.name();
  const auto existing = pool->queues.find(name);
  if (existing == pool->queues.end()) return NoSuchQueueError(*pool, name);
  if (existing->second.configured()) return ConfiguredQueueError(existing->second);
  if (name == scheduler::kDefaultQueue)
    return absl::FailedPreconditionError("the default queue can only be closed");
  if (IsBusy(state, *pool, name) || HasChildren(*pool, name)) {
    return absl::FailedPreconditionError("queue " + name +
                                         " has unfinished work, or queues below it");
  }
  pool->scheduler.RemoveQueue(name);
  existing->second.set_deleted(true);
  state.effects.changes.queues[{request.pool(), name}] = existing->second;
  pool->queues.erase(existing);
  return absl::OkStatus();
}

void DescribeQueues(const Pool& pool, std::vector<v1::Queue>& queues) {
  std::map<std::string, std::vector<const v1::Queue*>> children;
  for (const auto& [name, queue] : pool.queues) children[queue.parent()].push_back(&queue);
  const auto add = [&](const auto& self, const std::string& parent) -> void {
    for (const v1::Queue* child : children[parent]) {
      const scheduler::QueueLoad load = pool.scheduler.LoadOf(child->name());
      v1::Queue& queue = queues.emplace_back(*child);
      *queue.mutable_used() = AmountsOf(load.used);
      queue.set_jobs(load.jobs);
      queue.set_jobs_waiting(load.waiting);
      self(self, child->name());
    }
  };
  add(add, "");
}

}  // namespace drover::core
