// The queue of a pool, and the allocations of live jobs.

#include <cmath>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

int64_t RequestedSlots(const v1::JobSpec& spec) {
  double slots = 0;
  for (const v1::Role& role : spec.roles()) slots += role.resources().slots() * role.replicas();
  return std::lround(std::ceil(slots));
}

Json ListAllocations(Exchange& x) {
  std::map<std::string, std::string> schedulers;
  const v1::ListPoolsResponse pools = x.Call<v1::ListPoolsRequest>();
  for (const v1::Pool& pool : pools.pools()) schedulers[pool.name()] = pool.scheduler();
  Json all = Json::object();
  for (const v1::GetJobResponse& found : LiveJobs(x)) {
    const v1::Job& job = found.job();
    if (job.phase() == v1::PHASE_PAUSED || found.spec().unmanaged()) continue;
    const std::string id =
        absl::StrCat(TaskId(job.id()), ".", job.restarts() + job.interruptions() + 1);
    Json resources;
    for (const v1::Attempt& attempt : found.attempts()) {
      if (!attempt.has_exit())
        resources.push_back({{"containerId", absl::StrCat(attempt.id())},
                             {"agentDevices", {{attempt.agent(), Json::object()}}}});
    }
    all[id] = {{"taskId", TaskId(job.id())},
               {"allocationId", id},
               {"name", job.has_trial() ? absl::StrCat("Trial ", job.id(), " (Experiment ",
                                                       job.trial().experiment_id(), ")")
                                        : job.name()},
               {"slotsNeeded", RequestedSlots(found.spec())},
               {"registeredTime", TimeOf(job.create_time())},
               {"resourcePool", job.pool()},
               {"priority", job.priority()},
               {"schedulerType", schedulers[job.pool()]},
               {"resources", resources},
               {"proxyPorts", Json::array()}};
    for (const v1::Endpoint& endpoint : found.spec().endpoints()) {
      if (endpoint.port() != 0)
        all[id]["proxyPorts"].push_back(
            {{"port", endpoint.port()},
             {"proxyTcp", endpoint.tcp()},
             {"serviceId", absl::StrCat(TaskId(job.id()), ":", endpoint.port())}});
    }
  }
  return {{"allocationIdToSummary", all}};
}

template <typename Record>
Json QueueEntry(Exchange& x, const Record& record, const std::string& reference,
                const std::string& type) {
  return {{"jobId", reference},
          {"entityId", absl::StrCat(record.id())},
          {"type", type},
          {"name", record.name()},
          {"username", record.owner()},
          {"userId", x.UserId(record.owner())},
          {"workspaceId", x.WorkspaceId(record.workspace())},
          {"resourcePool", record.pool()},
          {"priority", record.priority()},
          {"weight", record.weight()},
          {"submissionTime", TimeOf(record.create_time())},
          {"position", record.position()},
          {"requestedSlots", 0},
          {"allocatedSlots", 0}};
}

// An experiment is one entry, which sums its trials' slots.
Json QueueOf(Exchange& x, std::string pool) {
  if (pool.empty()) pool = x.master.config->compute_pool;
  std::map<int64_t, v1::Experiment> experiments;
  for (v1::Experiment& experiment : x.CallAllPages<v1::ListExperimentsRequest>(
           {{"filter", {{"phases", LivePhases()}, {"pool", pool}}}}, DROVER_ITEMS(experiments)))
    experiments[experiment.id()] = std::move(experiment);
  Json entries = Json::object();
  for (const v1::GetJobResponse& found : LiveJobs(x, pool)) {
    const v1::Job& job = found.job();
    if (job.phase() == v1::PHASE_PAUSED || found.spec().unmanaged()) continue;
    const auto parent = experiments.find(job.trial().experiment_id());
    const std::string reference =
        parent != experiments.end() ? ExperimentRef(parent->first) : JobRef(job.id());
    Json& entry = entries[reference];
    if (entry.is_null())
      entry = parent != experiments.end()
                  ? QueueEntry(x, parent->second, reference, "TYPE_EXPERIMENT")
                  : QueueEntry(x, job, reference, EnumName("TYPE_", KindOf(found.spec()).name));
    const int64_t slots = RequestedSlots(found.spec());
    const bool placed = job.phase() != v1::PHASE_QUEUED;
    entry["isPreemptible"] = found.spec().preemptible();
    entry["requestedSlots"] = entry["requestedSlots"].get<int64_t>() + slots;
    entry["allocatedSlots"] = entry["allocatedSlots"].get<int64_t>() + (placed ? slots : 0);
    if (placed || !entry.contains("summary"))
      entry["summary"]["state"] = placed ? "STATE_SCHEDULED" : "STATE_QUEUED";
  }
  Json sorted = ListOf(entries);
  std::sort(sorted.begin(), sorted.end(), [](const Json& a, const Json& b) {
    return std::tie(a["priority"], a["position"]) < std::tie(b["priority"], b["position"]);
  });
  Json jobs = Json::array();
  for (int ahead = 0; Json & entry : sorted) {
    entry["summary"]["jobsAhead"] = ahead++;
    if (x.MatchesFilter("states", entry["summary"]["state"])) jobs.push_back(entry);
  }
  x.Sort(jobs, {});
  return jobs;
}

Json ListQueue(Exchange& x) { return x.Page("jobs", QueueOf(x, x.Query("resourcePool"))); }

Json ListQueueV2(Exchange& x) {
  Json page = ListQueue(x);
  for (Json& job : page["jobs"]) job = {{"full", job}};
  return page;
}

Json CountQueues(Exchange& x) {
  Json results = Json::array();
  const v1::ListPoolsResponse all = x.Call<v1::ListPoolsRequest>();
  for (const v1::Pool& pool : all.pools()) {
    if (!x.MatchesFilter("resourcePools", pool.name())) continue;
    const Json jobs = QueueOf(x, pool.name());
    const auto queued = std::ranges::count_if(
        jobs, [](const Json& job) { return job["summary"]["state"] == "STATE_QUEUED"; });
    results.push_back(
        {{"resourcePool", pool.name()},
         {"stats", {{"queuedCount", queued}, {"scheduledCount", std::ssize(jobs) - queued}}}});
  }
  return {{"results", results}};
}

Json ChangeQueue(Exchange& x) {
  for (Json update : x.body.at("updates")) {
    const Json& reference = update.at("jobId");
    if (!update["priority"].is_null() || !update["weight"].is_null())
      x.Call<v1::UpdateRequest>({{"reference", reference},
                                 {"priority", update["priority"]},
                                 {"weight", update["weight"]}});
    for (const auto& [determined_key, drover_key] :
         {std::pair("resourcePool", "pool"), {"aheadOf", "before"}, {"behindOf", "after"}}) {
      if (!update[determined_key].is_null())
        x.Call<v1::MoveRequest>({{"reference", reference}, {drover_key, update[determined_key]}});
    }
  }
  return Json::object();
}

}  // namespace

std::vector<v1::GetJobResponse> LiveJobs(Exchange& x, const std::string& pool) {
  return x.CallAllPages<v1::ListHistoryRequest>(
      {{"filter", {{"phases", LivePhases()}, {"pool", pool}}}}, DROVER_ITEMS(jobs));
}

Routes QueueRoutes() {
  return {
      {"GET", "/tasks", ListAllocations},
      {"GET", "/job-queues-v2", ListQueueV2},
      {"GET", "/job-queues", ListQueue},
      {"GET", "/job-queues/stats", CountQueues},
      {"GET", "^/tasks", [](Exchange& x) { return ListAllocations(x)["allocationIdToSummary"]; }},
      {"POST", "/job-queues", ChangeQueue},
  };
}

}  // namespace drover::determined
