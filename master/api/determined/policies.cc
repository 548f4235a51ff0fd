// What admins set for everyone: configuration policies, the cluster's message, and the master's
// log.

#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/time_util.h>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

struct PolicyTarget {
  // Empty for the whole cluster.
  std::string workspace;
  bool experiments;
};

PolicyTarget TargetInPath(Exchange& x) {
  const bool global = absl::StrContains(x.request.path, "/global/");
  const std::string& type = x.PathParam(global ? 0 : 1);
  if (type != "EXPERIMENT" && type != "NTSC")
    Must(Invalid("the workload type must be EXPERIMENT or NTSC"));
  return {global ? "" : x.WorkspaceWithId(x.PathId()).name(), type == "EXPERIMENT"};
}

Json PolicyResponse(const PolicyTarget& target, const v1::WorkPolicies& all) {
  const v1::WorkPolicy& policy = target.experiments ? all.experiments() : all.jobs();
  Json json = Json::object();
  if (policy.has_max_slots()) json["constraints"]["resources"]["max_slots"] = policy.max_slots();
  if (policy.has_priority_limit()) json["constraints"]["priority_limit"] = policy.priority_limit();
  if (!policy.invariant_config_json().empty())
    json["invariant_config"] = Json::parse(policy.invariant_config_json());
  return {{"configPolicies", json}};
}

Json ShowPolicy(Exchange& x) {
  const PolicyTarget target = TargetInPath(x);
  return PolicyResponse(target, x.Call<v1::GetPolicyRequest>({{"workspace", target.workspace}}));
}

Json ReadPolicyFile(const std::string& text) {
  static const Schema kSchema = Schema::Object(
      {{"invariant_config", Schema::Any()},
       {"constraints",
        Schema::Object({{"priority_limit", Schema::Integer()},
                        {"resources", Schema::Object({{"max_slots", Schema::Integer()}})}})}});
  Diagnostics diagnostics;
  const std::vector<Node> nodes = ParseYaml(text, "policies", diagnostics);
  Must(diagnostics.status());
  if (nodes.size() != 1) Must(Invalid("the policies must be one YAML map"));
  Json file = kSchema.Read(Cursor(nodes[0], diagnostics, false));
  Must(diagnostics.status());
  const Json& invariant = file["invariant_config"];
  return {{"invariant_config_json", invariant.empty() ? "" : invariant.dump()},
          {"max_slots", file["constraints"]["resources"]["max_slots"]},
          {"priority_limit", file["constraints"]["priority_limit"]}};
}

Json SetPolicy(Exchange& x) {
  const PolicyTarget target = TargetInPath(x);
  const Json policy =
      x.request.method == "DELETE" ? Json::object() : ReadPolicyFile(x.body.at("configPolicies"));
  return PolicyResponse(
      target, x.Call<v1::SetPolicyRequest>(
                  {{"workspace", target.workspace},
                   {"policies", {{target.experiments ? "experiments" : "jobs", policy}}}}));
}

Json ShowAnnouncement(Exchange& x) {
  if (!x.cluster.admin())
    Must(absl::PermissionDeniedError("only an admin may do this; det master info has the message"));
  return {{"clusterMessage", AnnouncementJson(x.cluster.announcement())}};
}

Json SetAnnouncement(Exchange& x) {
  auto request = MakeMessage<v1::SetAnnouncementRequest>({{"announcement",
                                                           {{"text", x.body.at("message")},
                                                            {"start_time", x.body["startTime"]},
                                                            {"end_time", x.body["endTime"]}}}});
  v1::Announcement& announcement = *request.mutable_announcement();
  if (const std::string text = x.BodyText("duration"); !text.empty()) {
    absl::Duration duration;
    if (!absl::ParseDuration(text, &duration) || announcement.has_end_time())
      Must(Invalid("duration: must be a time such as 2h, and goes without an end"));
    *announcement.mutable_end_time() = ToProto(
        FromProto(announcement.has_start_time() ? announcement.start_time() : x.cluster.time()) +
        duration);
  }
  return EmptyResponse(Must(x.requester.Call(request)));
}

Json ChangeMasterConfig(Exchange& x) {
  for (const Json& path : x.body.at("fieldMask").at("paths")) {
    if (path != "log.level") ThrowUnimplemented("changing " + path.dump() + " while it runs");
  }
  const std::string name = x.body.at("config").at("log").at("level");
  const std::string level = absl::AsciiStrToLower(absl::StripPrefix(name, "LOG_LEVEL_"));
  return EmptyResponse(
      x.Call<v1::SetLogLevelRequest>({{"level", level == "critical" ? "fatal" : level}}));
}

}  // namespace

Json AnnouncementJson(const v1::Announcement& announcement) {
  if (announcement.text().empty()) return nullptr;
  const auto text_of = [](const google::protobuf::Timestamp& time) {
    return time.seconds() == 0 ? Json() : Json(google::protobuf::util::TimeUtil::ToString(time));
  };
  return {{"message", announcement.text()},
          {"startTime", text_of(announcement.start_time())},
          {"endTime", text_of(announcement.end_time())},
          {"createdTime", text_of(announcement.create_time())}};
}

Routes PolicyRoutes() {
  Routes routes = {
      {"GET", "/master/cluster_message", ShowAnnouncement},
      {"PUT", "/master/cluster_message", SetAnnouncement},
      {"DELETE", "/master/cluster_message",
       [](Exchange& x) { return EmptyResponse(x.Call<v1::SetAnnouncementRequest>()); }},
      {"PATCH", "/master/config", ChangeMasterConfig},
  };
  for (const char* path : {"/config-policies/global/*", "/config-policies/workspaces/*/*"}) {
    routes.insert(
        routes.end(),
        {{"GET", path, ShowPolicy}, {"PUT", path, SetPolicy}, {"DELETE", path, SetPolicy}});
  }
  return routes;
}

}  // namespace drover::determined
