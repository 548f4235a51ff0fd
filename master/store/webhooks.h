#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "drover/v1/operations.pb.h"
#include "master/store/database.h"

// Webhooks and their outbox, which the database fills as work finishes.
namespace drover::store {

// Stores a webhook and returns its identifier. If an equal one exists, returns that one's instead.
absl::StatusOr<int64_t> WriteWebhook(Database& database, const v1::Webhook& webhook);
absl::StatusOr<std::vector<v1::Webhook>> ListWebhooks(Database& database);
// Replaces the record of the webhook with this identifier.
absl::Status UpdateWebhook(Database& database, int64_t id, v1::Webhook webhook);
absl::Status DeleteWebhook(Database& database, int64_t id);

// Puts an alert about a job into one webhook's outbox. One with a `pattern` goes in only the first
// time for that job.
absl::Status AddToOutbox(Database& database, int64_t webhook, JobId job, const v1::Alert& alert);

struct OutboxEntry {
  std::string id;
  std::string reference;
  int64_t tries;
  v1::Webhook webhook;
  // The time until the message is due, or zero if it is due now.
  absl::Duration wait;
  // Not set for a message about an end.
  std::optional<v1::Alert> alert;
};
// Returns, for each webhook that has messages, the message that is due first.
absl::StatusOr<std::vector<OutboxEntry>> ReadOutbox(Database& database);
// Records a delivery's outcome. Removes the message from the outbox or, with `retry_after`,
// postpones it by that long. `error` is empty after a success.
absl::Status RecordDelivery(Database& database, const OutboxEntry& entry, const std::string& error,
                            std::optional<absl::Duration> retry_after);

}  // namespace drover::store
