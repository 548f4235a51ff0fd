// The master, agents, pools and the queue.

#include <absl/strings/ascii.h>

#include <cmath>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

// Determined's package compares this with its own version, and warns about any difference.
constexpr char kDeterminedVersion[] = "0.38.1";

Json ShowInfo(Exchange& x) {
  return {{"version", kDeterminedVersion},
          {"master_id", x.master.cluster_id},
          {"cluster_id", x.master.cluster_id},
          {"cluster_name", x.master.config->cluster_name}};
}

Json ShowMaster(Exchange& x) {
  const auto config = x.master.config.Get();
  const Json& authz = config->At("/security/authz");
  return {{"version", kDeterminedVersion},
          {"masterId", x.master.cluster_id},
          {"clusterId", x.master.cluster_id},
          {"clusterName", config->cluster_name},
          {"branding", "drover"},
          {"hasCustomLogo", false},
          {"telemetryEnabled", false},
          {"userManagementEnabled", true},
          {"rbacEnabled", authz.value("rbac_ui_enabled", config->rbac)},
          {"strictJobQueueControl", authz["strict_job_queue_control"]},
          {"featureSwitches", config->At("/feature_switches")}};
}

std::vector<v1::GetJobResponse> LiveJobs(Exchange& x, const std::string& pool = "") {
  return x.CallAllPages<v1::ListHistoryRequest>(
      {{"filter", {{"phases", LivePhases()}, {"pool", pool}}}}, DROVER_ITEMS(jobs));
}

std::string EnumName(const char* prefix, const std::string& word) {
  return prefix + absl::AsciiStrToUpper(word);
}

Json SlotJson(const v1::Agent& agent, int index) {
  const v1::Device& device = agent.info().devices(index);
  const auto closed = agent.closed_slots().find(device.uuid());
  const v1::Availability state =
      (closed != agent.closed_slots().end() ? closed->second : agent.closure()).availability();
  return {{"id", absl::StrCat(index)},
          {"enabled", state == v1::AVAILABILITY_ENABLED},
          {"draining", state == v1::AVAILABILITY_DRAINING},
          {"device",
           {{"id", index},
            {"brand", device.model()},
            {"uuid", device.uuid()},
            {"type", EnumName("TYPE_", device.kind())}}}};
}

Json AgentJson(const v1::Agent& agent) {
  const v1::AgentInfo& info = agent.info();
  const v1::Availability state = agent.closure().availability();
  Json json = {{"id", info.name()},
               {"version", info.version()},
               {"registeredTime", TimeOf(agent.state_time())},
               {"enabled", state == v1::AVAILABILITY_ENABLED},
               {"draining", state == v1::AVAILABILITY_DRAINING},
               {"addresses", Json::array({info.address()})},
               {"resourcePools", Json::array({info.pool()})},
               {"slots", Json::object()},
               {"containers", Json::object()},
               {"slotStats", {{"brandStats", Json::object()}, {"typeStats", Json::object()}}}};
  for (int index = 0; index < info.devices_size(); ++index)
    json["slots"][absl::StrCat(index)] = SlotJson(agent, index);
  return json;
}

Json ListAgents(Exchange& x) {
  Json agents = Json::object();
  for (const v1::Agent& agent :
       x.CallAllPages<v1::ListAgentsRequest>(Json::object(), DROVER_ITEMS(agents))) {
    if (agent.state() != v1::AGENT_STATE_LOST) agents[agent.info().name()] = AgentJson(agent);
  }
  for (const v1::GetJobResponse& job : LiveJobs(x)) {
    for (const v1::Attempt& attempt : job.attempts()) {
      if (attempt.has_exit() || !agents.contains(attempt.agent())) continue;
      const std::string id = absl::StrCat(attempt.id());
      const Json container = {
          {"id", id}, {"state", attempt.has_start_time() ? "STATE_RUNNING" : "STATE_STARTING"}};
      Json& agent = agents[attempt.agent()];
      agent["containers"][id] = container;
      for (const int slot : attempt.slots())
        agent["slots"][absl::StrCat(slot)]["container"] = container;
    }
  }
  return x.Page("agents", ListOf(agents));
}

Json SetAvailability(Exchange& x, bool enable, bool one_slot) {
  Json fields = {{"agent", x.PathParam()},
                 {"availability", enable                         ? "AVAILABILITY_ENABLED"
                                  : x.body.value("drain", false) ? "AVAILABILITY_DRAINING"
                                                                 : "AVAILABILITY_DISABLED"}};
  if (one_slot) fields["slots"].push_back(x.PathId(1));
  const v1::Agent agent = x.Call<v1::SetAvailabilityRequest>(fields);
  return one_slot ? Json{{"slot", SlotJson(agent, static_cast<int>(x.PathId(1)))}}
                  : Json{{"agent", AgentJson(agent)}};
}

// Determined's package fails on a type that it does not know.
std::string SchedulerTypeOf(const std::string& scheduler) {
  return EnumName("SCHEDULER_TYPE_", scheduler == "shortest_first" ? "fair_share" : scheduler);
}

Json ListPools(Exchange& x) {
  x.RejectIfPresent({"unbound"});
  const v1::ListPoolsResponse all = x.Call<v1::ListPoolsRequest>();
  Json pools = Json::array();
  for (const v1::Pool& pool : all.pools()) {
    Json json = {
        {"name", pool.name()},
        {"description", pool.description()},
        {"type", "RESOURCE_POOL_TYPE_STATIC"},
        {"numAgents", pool.agents()},
        {"slotsAvailable", pool.slots()},
        {"slotsUsed", std::lround(std::ceil(pool.slots_used()))},
        {"slotType", "TYPE_UNSPECIFIED"},
        {"defaultComputePool", pool.default_compute()},
        {"defaultAuxPool", pool.default_aux()},
        {"preemptible", false},
        {"schedulerType", SchedulerTypeOf(pool.scheduler())},
        {"schedulerFittingPolicy",
         pool.fitting_policy() == "worst" ? "FITTING_POLICY_WORST" : "FITTING_POLICY_BEST"},
        {"details", Json::object()},
        {"resourceManagerMetadata", Json::object()}};
    // The package requires these, and no command shows them.
    for (const char* key :
         {"agentDockerImage", "agentDockerNetwork", "agentDockerRuntime", "agentFluentImage",
          "clusterName", "containerStartupScript", "imageId", "instanceType", "location",
          "masterCertName", "masterUrl", "startupScript"})
      json[key] = "";
    for (const char* key :
         {"auxContainerCapacity", "auxContainerCapacityPerAgent", "auxContainersRunning",
          "maxAgentStartingPeriod", "maxAgents", "maxIdleAgentPeriod", "minAgents"})
      json[key] = 0;
    pools.push_back(json);
  }
  return x.Page("resourcePools", pools);
}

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
               {"name", job.name()},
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
Json ListQueue(Exchange& x) {
  std::string pool = x.Query("resourcePool");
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
    if (x.MatchesFilter("states", entry["summary"]["state"])) jobs.push_back({{"full", entry}});
  }
  x.Sort(jobs, {});
  return x.Page("jobs", jobs);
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

Routes ClusterRoutes() {
  return {
      {"GET", "^/info", ShowInfo, Route::kPublic},
      {"GET", "/master", ShowMaster, Route::kPublic},
      {"GET", "/master/config",
       [](Exchange& x) {
         return Json{{"config", Json::parse(x.Call<v1::GetSettingsRequest>().json())}};
       }},
      {"GET", "/agents", ListAgents},
      {"POST", "/agents/*/enable", [](Exchange& x) { return SetAvailability(x, true, false); }},
      {"POST", "/agents/*/disable", [](Exchange& x) { return SetAvailability(x, false, false); }},
      {"POST", "/agents/*/slots/*/enable",
       [](Exchange& x) { return SetAvailability(x, true, true); }},
      {"POST", "/agents/*/slots/*/disable",
       [](Exchange& x) { return SetAvailability(x, false, true); }},
      {"GET", "/resource-pools", ListPools},
      {"GET", "/tasks", ListAllocations},
      {"GET", "/job-queues-v2", ListQueue},
      {"POST", "/job-queues", ChangeQueue},
  };
}

}  // namespace drover::determined
