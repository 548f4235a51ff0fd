#include "master/store/webhooks.h"

#include "common/base/digest.h"
#include "common/model/reference.h"

namespace drover::store {

absl::StatusOr<int64_t> WriteWebhook(Database& database, const v1::Webhook& webhook) {
  std::vector<std::string> phases;
  for (const int phase : webhook.phases())
    phases.push_back(PhaseName(static_cast<v1::Phase>(phase)));
  if (webhook.alerts()) phases.emplace_back("alert");
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(R"(
      INSERT INTO webhooks (digest, workspace, phases, record) VALUES ($1, $2, $3, $4)
      ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest RETURNING id)",
                                  {DigestOf(webhook), webhook.workspace(), TextsParam(phases),
                                   BytesParam(webhook.SerializeAsString())}));
  return rows.at(0).Integer(0);
}

absl::StatusOr<std::vector<v1::Webhook>> ListWebhooks(Database& database) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT record, id, last_error, (SELECT count(*) FROM outbox WHERE webhook_id = webhooks.id), workspace
      FROM webhooks ORDER BY id)"));
  ASSIGN_OR_RETURN(std::vector<v1::Webhook> webhooks, ParseRecords<v1::Webhook>(rows));
  for (size_t i = 0; i < rows.size(); ++i) {
    webhooks[i].set_id(rows[i].Integer(1));
    webhooks[i].set_last_error(rows[i].Text(2));
    webhooks[i].set_waiting(rows[i].Integer(3));
    webhooks[i].set_workspace(rows[i].Text(4));
  }
  return webhooks;
}

absl::Status UpdateWebhook(Database& database, int64_t id, v1::Webhook webhook) {
  webhook.clear_id();
  webhook.clear_waiting();
  webhook.clear_last_error();
  // The digest only lets a repeated creation find its webhook, and must stay unique.
  return database
      .Query(
          "UPDATE webhooks SET record = $2, digest = 'edited ' || id, last_error = '' WHERE id = "
          "$1",
          {id, BytesParam(webhook.SerializeAsString())})
      .status();
}

absl::Status AddToOutbox(Database& database, int64_t webhook, JobId job, const v1::Alert& alert) {
  return database
      .Query(R"(
      WITH first_match AS (INSERT INTO webhook_matches SELECT $1::bigint, $2::bigint, $3::text WHERE $3 <> ''
        ON CONFLICT DO NOTHING RETURNING 1)
      INSERT INTO outbox (webhook_id, reference, alert)
      SELECT id, $4::text, $5::bytea FROM webhooks
      WHERE id = $2 AND ($3 = '' OR EXISTS (SELECT FROM first_match)))",
             {Raw(job), webhook, alert.pattern().empty() ? "" : Sha256(alert.pattern()),
              alert.reference(), BytesParam(alert.SerializeAsString())})
      .status();
}

absl::Status DeleteWebhook(Database& database, int64_t id) {
  return database
      .Query(R"(
      WITH unsent AS (DELETE FROM outbox WHERE webhook_id = $1) DELETE FROM webhooks WHERE id = $1)",
             {id})
      .status();
}

absl::StatusOr<std::vector<OutboxEntry>> ReadOutbox(Database& database) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT next.id::text, reference, tries, greatest(extract(epoch FROM due - now()), 0)::float8, webhooks.id, record, alert
      FROM webhooks,
        LATERAL (SELECT * FROM outbox WHERE webhook_id = webhooks.id ORDER BY due LIMIT 1) next
      ORDER BY due)"));
  std::vector<OutboxEntry> entries;
  for (const Row& row : rows) {
    OutboxEntry& entry = entries.emplace_back(
        OutboxEntry{row.Text(0), row.Text(1), row.Integer(2), {}, absl::Seconds(row.Real(3))});
    RETURN_IF_ERROR(row.ParseInto(5, entry.webhook));
    entry.webhook.set_id(row.Integer(4));
    if (!row.IsNull(6)) RETURN_IF_ERROR(row.ParseInto(6, entry.alert.emplace()));
  }
  return entries;
}

absl::Status RecordDelivery(Database& database, const OutboxEntry& entry, const std::string& error,
                            std::optional<absl::Duration> retry_after) {
  return database
      .Query(R"(
      WITH noted AS (UPDATE webhooks SET last_error = $3 WHERE id = $2 AND last_error <> $3),
        postponed AS (UPDATE outbox SET tries = tries + 1, due = now() + make_interval(secs => $4)
                      WHERE id = $1 AND $4 > 0)
      DELETE FROM outbox WHERE id = $1 AND $4 = 0)",
             {entry.id, absl::StrCat(entry.webhook.id()), error,
              absl::StrCat(absl::ToDoubleSeconds(retry_after.value_or(absl::ZeroDuration())))})
      .status();
}

}  // namespace drover::store
