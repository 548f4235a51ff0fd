#include "master/service/webhook_service.h"

#include <re2/re2.h>

#include "common/base/text.h"
#include "master/background/webhook_sender.h"
#include "master/service/requests.h"
#include "master/store/history.h"
#include "master/store/webhooks.h"

namespace drover::service {
namespace {

constexpr size_t kAlertBytes = 16 * limits::kKiB;
constexpr int64_t kWaitingAlerts = 1000;

const RE2& WebhookUrl() {
  static const RE2 kUrl(R"((https?://)(?:[^\s/@]*@)?([\w.:\[\]-]+)([/?][!-~]*)?)");
  return kUrl;
}

absl::Status CheckUrl(const std::string& url) {
  return url.size() > 2000 || !RE2::FullMatch(url, WebhookUrl())
             ? Invalid("url: must begin with http:// or https://, and have 2000 characters at most")
             : absl::OkStatus();
}

bool MayManage(const Caller& caller, const v1::Webhook& webhook) {
  return caller.rights->May(webhook.workspace().empty() ? config::kAdminister : config::kManage,
                            webhook.workspace());
}

// Copies what the webhook is to hear of.
absl::Status CopyTriggers(const v1::Webhook& requested, v1::Webhook& webhook) {
  if (requested.task_alerts() && !requested.on_request())
    return Invalid("task_alerts: needs on_request");
  if (requested.log_patterns_size() > limits::kLogPolicies)
    return Invalid("log_patterns: the limit is ", limits::kLogPolicies);
  for (const std::string& pattern : requested.log_patterns()) {
    if (pattern.empty() || pattern.size() > limits::kNameBytes)
      return Invalid("log_patterns: each has 1 to ", limits::kNameBytes, " bytes");
    if (const RE2 parsed(pattern, RE2::Quiet); !parsed.ok())
      return Invalid("log_patterns: ", parsed.error());
  }
  *webhook.mutable_log_patterns() = requested.log_patterns();
  webhook.set_task_alerts(requested.task_alerts());
  webhook.set_on_request(requested.on_request());
  webhook.set_experiments_only(requested.experiments_only());
  std::set<int> phases(requested.phases().begin(), requested.phases().end());
  const bool by_default = phases.empty() && !requested.alerts() && !requested.task_alerts() &&
                          requested.log_patterns().empty();
  webhook.set_alerts(requested.alerts() || by_default);
  if (by_default) phases = {v1::PHASE_COMPLETED, v1::PHASE_FAILED, v1::PHASE_CANCELED};
  for (const int phase : phases) {
    if (!IsFinished(static_cast<v1::Phase>(phase)))
      return Invalid("phases: must be completed, failed or canceled");
    webhook.add_phases(static_cast<v1::Phase>(phase));
  }
  return absl::OkStatus();
}

}  // namespace

WebhookService::WebhookService(Router& router, const Reloadable<config::MasterConfig>& config,
                               std::string signing_key, store::Database& database,
                               background::WebhookSender& webhook_sender,
                               background::LogMatcher& log_matcher)
    : config_(config),
      signing_key_(std::move(signing_key)),
      database_(database),
      webhook_sender_(webhook_sender),
      log_matcher_(log_matcher) {
  router.Add(*this, &WebhookService::EditWebhook);
  router.Add(*this, &WebhookService::RaiseAlert);
  router.Add(*this, &WebhookService::CreateWebhook);
  router.Add(*this, &WebhookService::ListWebhooks);
  router.Add(*this, &WebhookService::DeleteWebhook);
}

absl::StatusOr<v1::Webhook> WebhookService::CreateWebhook(const Caller& caller,
                                                          const v1::CreateWebhookRequest& request) {
  const v1::Webhook& requested = request.webhook();
  RETURN_IF_ERROR(CheckUrl(requested.url()));
  if (!requested.name().empty()) RETURN_IF_ERROR(auth::CheckName("webhook", requested.name()));
  if (!requested.workspace().empty())
    RETURN_IF_ERROR(auth::CheckName("workspace", requested.workspace()));
  ASSIGN_OR_RETURN(const std::vector<v1::Webhook> all, store::ListWebhooks(database_));
  if (std::ranges::count(all, requested.workspace(), &v1::Webhook::workspace) >=
      limits::kWebhooksPerWorkspace)
    return absl::ResourceExhaustedError(
        absl::StrCat("a workspace may have ", limits::kWebhooksPerWorkspace, " webhooks"));
  v1::Webhook webhook;
  webhook.set_url(requested.url());
  webhook.set_slack(requested.slack());
  webhook.set_workspace(requested.workspace());
  webhook.set_owner(caller.name);
  webhook.set_name(requested.name());
  RETURN_IF_ERROR(CopyTriggers(requested, webhook));
  std::set<std::pair<std::string, std::string>> patterns;
  for (const std::string& pattern : webhook.log_patterns())
    patterns.emplace(webhook.url(), pattern);
  for (const v1::Webhook& other : all) {
    if (other.workspace() != webhook.workspace()) continue;
    for (const std::string& pattern : other.log_patterns()) patterns.emplace(other.url(), pattern);
  }
  if (!webhook.log_patterns().empty() && std::ssize(patterns) > limits::kLogPolicies)
    return absl::ResourceExhaustedError(absl::StrCat("a workspace's webhooks may have ",
                                                     limits::kLogPolicies, " log patterns in all"));
  for (const v1::Webhook& other : all) {
    if (!webhook.name().empty() && other.name() == webhook.name() &&
        other.workspace() == webhook.workspace() && other.url() != webhook.url())
      return absl::AlreadyExistsError("a webhook " + Quote(webhook.name()) + " already exists");
  }
  int64_t id = 0;
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    ASSIGN_OR_RETURN(id, store::WriteWebhook(transaction, webhook));
    return absl::OkStatus();
  }));
  webhook.set_id(id);
  if (config_->At("/webhooks").value("signing_key", "").empty())
    webhook.set_signing_key(background::WebhookKey(signing_key_, id));
  webhook_sender_.OnWebhookCreated();
  log_matcher_.OnWebhooksChanged();
  return webhook;
}

absl::StatusOr<v1::ListWebhooksResponse> WebhookService::ListWebhooks(
    const Caller& caller, const v1::ListWebhooksRequest& request) {
  ASSIGN_OR_RETURN(std::vector<v1::Webhook> all, store::ListWebhooks(database_));
  v1::ListWebhooksResponse response;
  for (v1::Webhook& webhook : all) {
    const bool manages = MayManage(caller, webhook);
    if (!manages && !(request.with_global() && webhook.workspace().empty())) continue;
    if (!manages) webhook.clear_last_error();
    if (!manages || !request.with_urls() || webhook.owner() != caller.name)
      RE2::Replace(webhook.mutable_url(), WebhookUrl(), R"(\1\2)");
    *response.add_webhooks() = std::move(webhook);
  }
  return response;
}

absl::StatusOr<v1::Webhook> WebhookService::FindManaged(const Caller& caller, int64_t id) {
  ASSIGN_OR_RETURN(const std::vector<v1::Webhook> all, store::ListWebhooks(database_));
  const auto found = std::ranges::find(all, id, &v1::Webhook::id);
  if (found == all.end() || !MayManage(caller, *found))
    return absl::NotFoundError(absl::StrCat("there is no webhook ", id));
  return *found;
}

absl::StatusOr<v1::Done> WebhookService::EditWebhook(const Caller& caller,
                                                     const v1::EditWebhookRequest& request) {
  RETURN_IF_ERROR(CheckUrl(request.url()));
  ASSIGN_OR_RETURN(v1::Webhook webhook, FindManaged(caller, request.id()));
  webhook.set_url(request.url());
  webhook.set_owner(caller.name);
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::UpdateWebhook(transaction, request.id(), webhook);
  }));
  return v1::Done();
}

absl::StatusOr<v1::Done> WebhookService::DeleteWebhook(const Caller& caller,
                                                       const v1::DeleteWebhookRequest& request) {
  RETURN_IF_ERROR(FindManaged(caller, request.id()).status());
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::DeleteWebhook(transaction, request.id());
  }));
  log_matcher_.OnWebhooksChanged();
  return v1::Done();
}

absl::StatusOr<v1::Done> WebhookService::RaiseAlert(const Caller& caller,
                                                    const v1::RaiseAlertRequest& request) {
  RETURN_IF_ERROR(CheckDescription(request.title()));
  if (request.text().size() > kAlertBytes)
    return Invalid("text: the limit is ", kAlertBytes, " bytes");
  if (!RE2::FullMatch(request.level(), "|debug|info|warning|error"))
    return Invalid("level: must be debug, info, warning or error");
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, store::ReadJob(database_, *caller.job));
  v1::Alert alert;
  alert.set_type("CUSTOM");
  alert.set_reference(caller.name);
  alert.set_owner(found.job().owner());
  alert.set_workspace(found.job().workspace());
  alert.set_title(request.title());
  alert.set_text(request.text());
  alert.set_level(request.level().empty() ? "info" : request.level());
  ASSIGN_OR_RETURN(const std::vector<v1::Webhook> all, store::ListWebhooks(database_));
  for (const v1::Webhook& webhook : all) {
    // A receiver that is down must neither fail the task nor fill the database.
    if (webhook.task_alerts() && background::IsWebhookFor(webhook, found.spec()) &&
        webhook.waiting() < kWaitingAlerts)
      RETURN_IF_ERROR(store::AddToOutbox(database_, webhook.id(), *caller.job, alert));
  }
  webhook_sender_.Wake();
  return v1::Done();
}

}  // namespace drover::service
