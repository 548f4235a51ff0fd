#include "master/background/webhook_sender.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/net/http_client.h"
#include "master/config/networks.h"
#include "master/store/history.h"

namespace drover::background {
namespace {

constexpr size_t kMaxConcurrentDeliveries = 16;
// The delay between tries doubles up to an hour, so these tries span about a day.
constexpr int kMaxTries = 35;

template <typename Record>
Json EventDataOf(const Record& record) {
  const v1::Phase phase = record.phase();
  return {{"id", record.id()},
          {"name", record.name()},
          {"state", phase == v1::PHASE_COMPLETED ? "COMPLETED"
                    : phase == v1::PHASE_FAILED  ? "ERROR"
                                                 : "CANCELED"},
          {"phase", PhaseName(phase)},
          {"reason", record.reason()},
          {"owner", record.owner()},
          {"workspace", record.workspace()},
          {"resource_pool", record.pool()},
          {"duration",
           absl::ToInt64Seconds(FromProto(record.end_time()) - FromProto(record.create_time()))}};
}

absl::StatusOr<Json> ReadEventData(store::Database& database, Reference reference) {
  if (reference.is_job()) {
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store::ReadJobs(database, {reference.id}));
    if (jobs.empty()) return absl::NotFoundError("it has been deleted");
    return EventDataOf(jobs[0]);
  }
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found,
                   store::ReadExperiment(database, ExperimentId{reference.id}));
  Json data = EventDataOf(found.experiment());
  data["project"] = found.spec().project();
  data["slots_per_trial"] = static_cast<int>(found.spec().trial().roles(0).resources().slots());
  return data;
}

// Escapes &, < and >, the only special characters in Slack's markup, so that a job's name cannot
// mention anyone.
Json SlackMessage(const std::string& reference, const std::string& url, const std::string& text) {
  const auto escaped = [](const std::string& raw) {
    return absl::StrReplaceAll(raw, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
  };
  return {{"text", (url.empty() ? escaped(reference)
                                : absl::StrCat("<", escaped(url), "|", reference, ">")) +
                       escaped(text)}};
}

absl::StatusOr<Json> EndMessage(store::Database& database, const store::OutboxEntry& entry,
                                const std::string& url) {
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(entry.reference));
  ASSIGN_OR_RETURN(Json data, ReadEventData(database, reference));
  const std::string reason = data["reason"];
  if (entry.webhook.slack())
    return SlackMessage(
        entry.reference, url,
        absl::StrCat(" (", data.value("name", ""), ") of ", data.value("owner", ""), ": ",
                     data.value("phase", ""), reason.empty() ? "" : ": ", reason));
  if (!url.empty()) data["url"] = url;
  return Json{{"event_type", reference.is_job() ? "JOB_STATE_CHANGE" : "EXPERIMENT_STATE_CHANGE"},
              {"condition", {{"state", data["state"]}}},
              {"event_data", {{reference.is_job() ? "job" : "experiment", data}}}};
}

// A line of a task's log or its own alert, with Determined's names for the fields.
absl::StatusOr<Json> TaskMessage(store::Database& database, const store::OutboxEntry& entry,
                                 const std::string& url) {
  const v1::Alert& alert = entry.alert.value();
  const bool from_log = !alert.pattern().empty();
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(entry.reference));
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, store::ReadJob(database, JobId{reference.id}));
  const int64_t experiment = found.job().trial().experiment_id();
  if (entry.webhook.slack()) {
    return SlackMessage(
        entry.reference, url,
        absl::StrCat(experiment == 0 ? "" : absl::StrCat(" (experiment/", experiment, ")"), " of ",
                     alert.owner(), ": ",
                     from_log ? "This log matched the regex " + alert.pattern()
                              : absl::AsciiStrToUpper(alert.level()) + " " + alert.title(),
                     ": ", alert.text()));
  }
  Json data = {{"job", {{"id", reference.id}, {"name", found.job().name()}}}};
  if (experiment != 0)
    data["experiment"] = {{"id", experiment},
                          {"trial_id", reference.id},
                          {"name", found.spec().name()},
                          {"workspace", alert.workspace()}};
  if (!url.empty()) data["url"] = url;
  if (from_log) {
    data["task_log"] = {{"task_id", entry.reference}, {"triggering_log", alert.text()}};
  } else {
    data["custom_data"] = {{"title", alert.title()},
                           {"description", alert.text()},
                           {"level", absl::AsciiStrToUpper(alert.level())}};
  }
  return Json{{"event_type", alert.type()},
              {"condition", from_log ? Json{{"regex", alert.pattern()}} : Json::object()},
              {"event_data", data}};
}

absl::StatusOr<Json> AlertMessage(const store::OutboxEntry& entry, const std::string& url) {
  const v1::Alert& alert = entry.alert.value();
  if (entry.webhook.slack())
    return SlackMessage(
        entry.reference, url,
        absl::StrCat(alert.owner().empty() ? "" : " of ", alert.owner(),
                     alert.type() == "AGENT_QUARANTINED" ? " is quarantined: " : ": ",
                     alert.text()));
  Json data = {{"reference", alert.reference()}, {"text", alert.text()}};
  if (!alert.owner().empty())
    data.update({{"owner", alert.owner()}, {"workspace", alert.workspace()}});
  if (!url.empty()) data["url"] = url;
  return Json{{"event_type", alert.type()}, {"event_data", {{"alert", data}}}};
}

}  // namespace

std::string WebhookKey(const std::string& signing_key, int64_t webhook) {
  return absl::BytesToHexString(Hmac(signing_key, absl::StrCat("webhook ", webhook)));
}

bool IsWebhookFor(const v1::Webhook& webhook, const v1::JobSpec& spec) {
  return (webhook.workspace().empty() || webhook.workspace() == spec.workspace()) &&
         (!webhook.on_request() || absl::c_linear_search(spec.webhooks(), webhook.name()) ||
          absl::c_linear_search(spec.webhooks(), absl::StrCat("#", webhook.id())));
}

WebhookSender::WebhookSender(const Reloadable<config::MasterConfig>& config,
                             store::Database& database, engine::Engine& engine,
                             std::string signing_key)
    : config_(config), database_(database), signing_key_(std::move(signing_key)) {
  if (const auto webhooks = store::ListWebhooks(database); webhooks.ok())
    has_webhooks_ = !webhooks->empty();
  engine.Subscribe([this](const core::Effects& effects) { OnCommit(effects.changes); });
  thread_ = std::jthread([this] { Run(); });
}

WebhookSender::~WebhookSender() { wakes_.Close(); }

void WebhookSender::OnCommit(const core::Records& changes) {
  const auto finished = [](const auto& entry) { return IsFinished(entry.second.phase()); };
  if (has_webhooks_ && (!changes.alerts.empty() || std::ranges::any_of(changes.jobs, finished) ||
                        std::ranges::any_of(changes.experiments, finished)))
    Wake();
}

void WebhookSender::Run() {
  std::map<int64_t, std::jthread> deliveries;
  absl::Duration timeout = absl::ZeroDuration();
  while (const std::optional<std::deque<int64_t>> ended = wakes_.Take(timeout)) {
    for (const int64_t webhook : *ended) deliveries.erase(webhook);
    const absl::StatusOr<std::vector<store::OutboxEntry>> entries = store::ReadOutbox(database_);
    timeout = entries.ok() ? absl::InfiniteDuration() : absl::Seconds(1);
    for (const store::OutboxEntry& entry : entries.value_or(std::vector<store::OutboxEntry>())) {
      if (deliveries.size() >= kMaxConcurrentDeliveries || deliveries.contains(entry.webhook.id()))
        continue;
      if (entry.wait > absl::ZeroDuration()) {
        timeout = std::min(timeout, entry.wait);
      } else {
        deliveries[entry.webhook.id()] = std::jthread([this, entry] { Deliver(entry); });
      }
    }
  }
}

void WebhookSender::Deliver(const store::OutboxEntry& entry) {
  const absl::Status sent = Send(entry);
  std::optional<absl::Duration> retry_delay;
  if (!sent.ok() && !absl::IsNotFound(sent) && entry.tries + 1 < kMaxTries)
    retry_delay = std::min(absl::Seconds(int64_t{1} << entry.tries), absl::Hours(1));
  if (!sent.ok() && !retry_delay)
    spdlog::warn("webhook {} never got its message about {}: {}", entry.webhook.id(),
                 entry.reference, MessageOf(sent));
  if (!store::RecordDelivery(database_, entry, MessageOf(sent), retry_delay).ok())
    absl::SleepFor(absl::Seconds(1));
  wakes_.Put(entry.webhook.id());
}

// The database fills the outbox by workspace and phase, and leaves the rest to this.
absl::StatusOr<bool> WebhookSender::IsWanted(const store::OutboxEntry& entry) const {
  const absl::StatusOr<Reference> reference = Reference::Parse(entry.reference);
  if (!reference.ok()) return !entry.webhook.on_request();
  if (reference->is_job() && !entry.alert && entry.webhook.experiments_only()) return false;
  if (!entry.webhook.on_request()) return true;
  v1::Webhook anywhere = entry.webhook;
  anywhere.clear_workspace();
  if (reference->is_job()) {
    ASSIGN_OR_RETURN(const auto job, store::ReadJob(database_, JobId{reference->id}));
    return IsWebhookFor(anywhere, job.spec());
  }
  ASSIGN_OR_RETURN(const auto found, store::ReadExperiment(database_, ExperimentId{reference->id}));
  return IsWebhookFor(anywhere, found.spec().trial());
}

absl::Status WebhookSender::Send(const store::OutboxEntry& entry) const {
  ASSIGN_OR_RETURN(const bool wanted, IsWanted(entry));
  if (!wanted) return absl::OkStatus();
  const Json settings = config_->At("/webhooks");
  const std::string base = settings.value("base_url", "");
  const bool has_page = !base.empty() && !entry.reference.starts_with("agent/");
  const std::string url = has_page ? base + "/" + entry.reference : "";
  const bool from_task =
      entry.alert && (entry.alert->type() == "TASK_LOG" || entry.alert->type() == "CUSTOM");
  ASSIGN_OR_RETURN(Json message, from_task     ? TaskMessage(database_, entry, url)
                                 : entry.alert ? AlertMessage(entry, url)
                                               : EndMessage(database_, entry, url));
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  if (!entry.webhook.slack()) message.update({{"event_id", entry.id}, {"timestamp", now}});
  const std::string body = message.dump();
  std::string key = settings.value("signing_key", "");
  if (key.empty()) key = WebhookKey(signing_key_, entry.webhook.id());
  const auto may_connect = [&](const sockaddr& address) {
    return config::IsPublic(address) ||
           std::ranges::any_of(settings["allowed_networks"], [&](const Json& text) {
             return config::Network::Parse(text).value().Contains(address);
           });
  };
  // The headers and the signature are Determined's, so that its receivers work.
  const absl::StatusOr<HttpClientResponse> answer =
      Fetch({.method = "POST",
             .url = entry.webhook.url(),
             .headers = {"Content-Type: application/json; charset=UTF-8",
                         absl::StrCat("X-Determined-AI-Signature-Timestamp: ", now),
                         "X-Determined-AI-Signature: " +
                             absl::BytesToHexString(Hmac(key, absl::StrCat(now, ",", body)))},
             .body = body,
             .timeout = absl::Seconds(10),
             .max_bytes = limits::kMiB,
             .may_connect = may_connect});
  if (absl::IsPermissionDenied(answer.status()))
    return absl::PermissionDeniedError(
        "its address is private, and not in webhooks.allowed_networks");
  RETURN_IF_ERROR(answer.status());
  // The response's body is not shown, since the webhook's owner may have no access to that server.
  return answer->Check().ok() ? absl::OkStatus()
                              : absl::UnknownError(absl::StrCat("HTTP ", answer->status));
}

}  // namespace drover::background
