#pragma once

#include "common/base/reloadable.h"
#include "master/background/log_matcher.h"
#include "master/background/webhook_sender.h"
#include "master/config/master_config.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Serves webhooks, and tasks' alerts to them. The WebhookSender delivers their messages.
class WebhookService {
 public:
  WebhookService(Router& router, const Reloadable<config::MasterConfig>& config,
                 std::string signing_key, store::Database& database,
                 background::WebhookSender& webhook_sender, background::LogMatcher& log_matcher);

  absl::StatusOr<v1::Webhook> CreateWebhook(const Caller& caller,
                                            const v1::CreateWebhookRequest& request);
  absl::StatusOr<v1::ListWebhooksResponse> ListWebhooks(const Caller& caller,
                                                        const v1::ListWebhooksRequest& request);
  absl::StatusOr<v1::Done> DeleteWebhook(const Caller& caller,
                                         const v1::DeleteWebhookRequest& request);
  absl::StatusOr<v1::Done> EditWebhook(const Caller& caller, const v1::EditWebhookRequest& request);
  absl::StatusOr<v1::Done> RaiseAlert(const Caller& caller, const v1::RaiseAlertRequest& request);

 private:
  // Returns the whole webhook, if the caller may manage it.
  absl::StatusOr<v1::Webhook> FindManaged(const Caller& caller, int64_t id);

  const Reloadable<config::MasterConfig>& config_;
  const std::string signing_key_;
  store::Database& database_;
  background::WebhookSender& webhook_sender_;
  background::LogMatcher& log_matcher_;
};

}  // namespace drover::service
