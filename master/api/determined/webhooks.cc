// Webhooks, and the Core API's alerts to them.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

constexpr char kStateTrigger[] = "TRIGGER_TYPE_EXPERIMENT_STATE_CHANGE";
constexpr char kLogTrigger[] = "TRIGGER_TYPE_TASK_LOG";
constexpr char kCustomTrigger[] = "TRIGGER_TYPE_CUSTOM";

Json WebhookJson(Exchange& x, const v1::Webhook& webhook) {
  Json triggers = Json::array();
  const auto add = [&](const char* type, const Json& condition) {
    triggers.push_back(
        {{"triggerType", type}, {"condition", condition}, {"webhookId", webhook.id()}});
  };
  for (const int phase : webhook.phases())
    add(kStateTrigger, {{"state", StateOf(static_cast<v1::Phase>(phase)) + strlen("STATE_")}});
  for (const std::string& pattern : webhook.log_patterns()) add(kLogTrigger, {{"regex", pattern}});
  if (webhook.task_alerts()) add(kCustomTrigger, Json::object());
  return {{"id", webhook.id()},
          {"name", webhook.name()},
          {"url", webhook.url()},
          {"webhookType", webhook.slack() ? "WEBHOOK_TYPE_SLACK" : "WEBHOOK_TYPE_DEFAULT"},
          {"mode", webhook.on_request() ? "WEBHOOK_MODE_SPECIFIC" : "WEBHOOK_MODE_WORKSPACE"},
          {"workspaceId", x.WorkspaceId(webhook.workspace())},
          {"triggers", triggers}};
}

void AddTrigger(const Json& trigger, v1::Webhook& webhook) {
  const Json& type = trigger.at("triggerType");
  if (type == kCustomTrigger) return webhook.set_task_alerts(true);
  if (type == kLogTrigger)
    return webhook.add_log_patterns(trigger.at("condition").at("regex").get<std::string>());
  if (type != kStateTrigger) ThrowUnimplemented("the trigger " + type.dump());
  const std::string state = trigger.at("condition").at("state");
  for (const v1::Phase phase : {v1::PHASE_COMPLETED, v1::PHASE_FAILED, v1::PHASE_CANCELED}) {
    if ("STATE_" + state == StateOf(phase)) return webhook.add_phases(phase);
  }
  ThrowUnimplemented("a trigger on the state " + Quote(state));
}

Json CreateWebhook(Exchange& x) {
  v1::CreateWebhookRequest request;
  v1::Webhook& webhook = *request.mutable_webhook();
  webhook.set_url(x.BodyText("url"));
  webhook.set_name(x.BodyText("name"));
  webhook.set_slack(x.body["webhookType"] == "WEBHOOK_TYPE_SLACK");
  webhook.set_on_request(x.body["mode"] == "WEBHOOK_MODE_SPECIFIC");
  webhook.set_experiments_only(true);
  if (x.body["workspaceId"] > 0)
    webhook.set_workspace(x.WorkspaceWithId(x.body["workspaceId"]).name());
  if (x.body["triggers"].empty()) Must(Invalid("triggers: there must be one at least"));
  for (const Json& trigger : x.body["triggers"]) AddTrigger(trigger, webhook);
  return {{"webhook", WebhookJson(x, Must(x.requester.Call(request)))}};
}

Json ListWebhooks(Exchange& x) {
  const v1::ListWebhooksResponse all =
      x.Call<v1::ListWebhooksRequest>({{"with_urls", true}, {"with_global", true}});
  Json list = Json::array();
  for (const v1::Webhook& webhook : all.webhooks()) list.push_back(WebhookJson(x, webhook));
  return {{"webhooks", list}};
}

Json RaiseAlert(Exchange& x) {
  Json data = x.body.at("data");
  const std::string level = data["level"].is_null() ? "" : data["level"].get<std::string>();
  static const std::map<std::string, std::string> kLevels = {{"LOG_LEVEL_TRACE", "debug"},
                                                             {"LOG_LEVEL_DEBUG", "debug"},
                                                             {"LOG_LEVEL_WARNING", "warning"},
                                                             {"LOG_LEVEL_ERROR", "error"},
                                                             {"LOG_LEVEL_CRITICAL", "error"}};
  if (!x.IsFromTask()) ThrowUnimplemented("alerts from unmanaged runs");
  return EmptyResponse(
      x.Call<v1::RaiseAlertRequest>({{"title", data["title"]},
                                     {"text", data["description"]},
                                     {"level", kLevels.contains(level) ? kLevels.at(level) : ""}}));
}

}  // namespace

Routes WebhookRoutes() {
  return {
      {"GET", "/webhooks", ListWebhooks},
      {"POST", "/webhooks", CreateWebhook},
      {"POST", "/webhooks/custom", RaiseAlert},
      {"PATCH", "/webhooks/*",
       [](Exchange& x) {
         return EmptyResponse(
             x.Call<v1::EditWebhookRequest>({{"id", x.PathId()}, {"url", x.body.at("url")}}));
       }},
      {"DELETE", "/webhooks/*",
       [](Exchange& x) {
         return EmptyResponse(x.Call<v1::DeleteWebhookRequest>({{"id", x.PathId()}}));
       }},
  };
}

}  // namespace drover::determined
