// The master, agents and pools.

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
  // The route is public, and the announcement is not.
  v1::Announcement announcement;
  if (!x.request.Header("authorization").empty())
    announcement = x.requester.Call(v1::GetClusterRequest()).value_or(v1::Cluster()).announcement();
  if (FromProto(announcement.start_time()) > absl::Now()) announcement.Clear();
  return {{"version", kDeterminedVersion},
          {"masterId", x.master.cluster_id},
          {"clusterId", x.master.cluster_id},
          {"clusterName", config->cluster_name},
          {"clusterMessage", AnnouncementJson(announcement)},
          {"branding", "drover"},
          {"hasCustomLogo", false},
          {"telemetryEnabled", false},
          {"userManagementEnabled", true},
          {"rbacEnabled", authz.value("rbac_ui_enabled", config->rbac)},
          {"strictJobQueueControl", authz["strict_job_queue_control"]},
          {"featureSwitches", config->At("/feature_switches")}};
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

// Returns the agents by name, with what runs on them.
Json AllAgents(Exchange& x) {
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
  return agents;
}

Json ShowAgent(Exchange& x) {
  Json agents = AllAgents(x);
  if (!agents.contains(x.PathParam())) ThrowNotFound("agent " + Quote(x.PathParam()));
  return {{"agent", agents[x.PathParam()]}};
}

Json ShowSlot(Exchange& x) {
  Json slots = ShowAgent(x)["agent"]["slots"];
  if (!slots.contains(x.PathParam(1))) ThrowNotFound("slot " + Quote(x.PathParam(1)));
  return {{"slot", slots[x.PathParam(1)]}};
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

}  // namespace

Routes ClusterRoutes() {
  return {
      {"GET", "^/info", ShowInfo, Route::kPublic},
      {"GET", "/master", ShowMaster, Route::kPublic},
      {"GET", "/master/config",
       [](Exchange& x) {
         return Json{{"config", Json::parse(x.Call<v1::GetSettingsRequest>().json())}};
       }},
      {"GET", "/agents", [](Exchange& x) { return x.Page("agents", ListOf(AllAgents(x))); }},
      {"GET", "/agents/*", ShowAgent},
      {"GET", "/agents/*/slots",
       [](Exchange& x) {
         return Json{{"slots", ListOf(ShowAgent(x)["agent"]["slots"])}};
       }},
      {"GET", "/agents/*/slots/*", ShowSlot},
      {"POST", "/agents/*/enable", [](Exchange& x) { return SetAvailability(x, true, false); }},
      {"POST", "/agents/*/disable", [](Exchange& x) { return SetAvailability(x, false, false); }},
      {"POST", "/agents/*/slots/*/enable",
       [](Exchange& x) { return SetAvailability(x, true, true); }},
      {"POST", "/agents/*/slots/*/disable",
       [](Exchange& x) { return SetAvailability(x, false, true); }},
      {"GET", "/resource-pools", ListPools},
  };
}

}  // namespace drover::determined
