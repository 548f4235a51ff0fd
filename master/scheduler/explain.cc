// Why a job waits, in words, from the same state and filters that place jobs.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "master/scheduler/fit.h"
#include "master/scheduler/scheduler.h"

namespace drover::scheduler {
namespace {

// The first filter that rules the node out, or nothing. `free` qualifies the amounts.
std::string Obstacle(const NodeIndex::Node& node, const TaskShape& shape, const char* free) {
  const Resources& need = shape.need;
  if ((node.traits & shape.accepts) == 0) return "without the runtime that the job needs";
  if (!node.online) return "not ready";
  if (!node.free.Covers({.slots = need.slots})) {
    return need.slots == 1 ? absl::StrCat("without a", free, " slot")
                           : absl::StrCat("with fewer than ", need.slots, free, " slots");
  }
  if (!node.free.Covers({.cpu_millis = need.cpu_millis})) {
    return absl::StrCat("with fewer than ", static_cast<double>(need.cpu_millis) / 1000, free,
                        " CPUs");
  }
  if (!node.free.Covers({.memory_bytes = need.memory_bytes})) {
    return absl::StrCat("with less than ", need.memory_bytes >> 20, " MiB of", free, " memory");
  }
  return node.free.Covers(need) ? "" : "at max_aux_containers_per_agent";
}

// Names a task that fits on no node, with how many nodes each filter removed.
std::optional<std::string> TaskWithoutRoom(const NodeIndex& index, const Demand& demand,
                                           const char* free) {
  for (TaskShape shape : demand.shapes) {
    if (Spans(index, demand)) shape.need.slots = 1;
    std::map<std::string, size_t> obstacles;
    for (const auto& [id, node] : index.nodes()) ++obstacles[Obstacle(node, shape, free)];
    if (obstacles.contains("")) continue;
    return absl::StrCat("0 of ", index.nodes().size(), " agents fit: ",
                        absl::StrJoin(obstacles, ", ", [](std::string* out, const auto& entry) {
                          absl::StrAppend(out, entry.second, " ", entry.first);
                        }));
  }
  return std::nullopt;
}

std::string SizesThatFit(const NodeIndex& index, Traits accepts) {
  std::map<int64_t, int64_t> nodes_of_size;
  for (const auto& [id, node] : index.nodes()) {
    if ((node.traits & accepts) != 0) ++nodes_of_size[node.capacity.slots];
  }
  std::string text = absl::StrCat("up to ", index.LargestNode(accepts), " slots on one agent");
  for (const auto& [size, count] : nodes_of_size) {
    if (size > 0 && count > 1) {
      absl::StrAppend(&text, ", or a multiple of ", size, " up to ", size * count);
    }
  }
  return text;
}

}  // namespace

std::optional<std::string> Scheduler::NeverFits(const Demand& demand) {
  if (!Fit(idle_, demand, options_).empty()) return std::nullopt;
  if (idle_.nodes().empty()) return "the pool has no agents";
  if (auto cause = TaskWithoutRoom(idle_, demand, "")) return cause;
  if (demand.slots() > idle_.free_slots()) {
    return absl::StrCat("it needs ", demand.slots(), " slots and the pool has ",
                        idle_.free_slots());
  }
  if (Spans(idle_, demand) && !options_.heterogeneous_fits) {
    return absl::StrCat(demand.slots(),
                        " slots do not make whole agents of one size; what fits is ",
                        SizesThatFit(idle_, demand.shapes.front().accepts),
                        "; scheduler.allow_heterogeneous_fits would allow unequal parts");
  }
  return "the agents that suit it cannot hold all of its tasks at once";
}

std::string Scheduler::Explain(JobId id) {
  const Claims::Job& job = claims_.job(id);
  if (!job.waiting_in) return "it is about to be scheduled";
  const Claims::Shape& shape = (*job.waiting_in)->first;
  const Claims::Claimant& claimant = claims_.claimant(job.claimant);
  if (const auto cause = NeverFits(shape.demand)) return "it cannot run in this pool: " + *cause;
  if (shape.demand.slots() > claimant.claim.max_slots - claimant.slots) {
    return absl::StrCat("its experiment holds ", claimant.slots, " slots, and max_slots is ",
                        claimant.claim.max_slots);
  }
  if (std::ranges::find(reserved_, id) != reserved_.end()) {
    return "room is reserved for it, and the jobs that hold that room are stopping";
  }
  if (barrier_ && BehindBarrier(shape, claimant.claim.priority)) {
    return absl::StrCat("job/", Raw(barrier_->job), " is more urgent (priority ",
                        barrier_->priority, ") and is waiting for room");
  }
  if (!Fit(now_, shape.demand, options_).empty()) {
    return "the room that is free is reserved for jobs ahead of it";
  }
  if (auto cause = TaskWithoutRoom(now_, shape.demand, " free")) return *cause;
  return absl::StrCat(
      "all of its tasks must start together",
      Spans(now_, shape.demand) && !options_.heterogeneous_fits ? ", on idle agents of one size"
                                                                : "",
      ": it needs ", shape.demand.slots(), " slots and ", now_.free_slots(), " are free");
}

}  // namespace drover::scheduler
