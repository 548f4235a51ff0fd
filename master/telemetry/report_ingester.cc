#include "master/telemetry/report_ingester.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/base/limits.h"

namespace drover::telemetry {
namespace {

constexpr size_t kMaxReportsPerCommit = 128;

}  // namespace

bool IsStorable(const v1::Report& report) {
  const auto short_names = [](const auto& values) {
    return std::all_of(values.begin(), values.end(), [](const auto& value) {
      return value.first.size() <= limits::kMetricNameBytes;
    });
  };
  return report.log().size() <= limits::kChunkBytes &&
         std::all_of(report.entries().begin(), report.entries().end(),
                     [&](const v1::ReportEntry& entry) {
                       return short_names(entry.training()) && short_names(entry.validation());
                     });
}

ReportIngester::ReportIngester(store::Database& database, store::LogStore& logs,
                               engine::Engine& engine, WatchBroadcaster& broadcaster,
                               ChangeNotifier& notifier, backends::AgentSessions& agents,
                               LogObserver observer)
    : database_(database),
      logs_(logs),
      engine_(engine),
      broadcaster_(broadcaster),
      notifier_(notifier),
      agents_(agents),
      observer_(std::move(observer)),
      thread_([this] { Run(); }) {}

ReportIngester::~ReportIngester() { items_.Close(); }

void ReportIngester::Take(SessionId session, const std::string& agent, v1::Report report) {
  if (report.log().empty() && report.entries().empty()) return Forward(session, std::move(report));
  if (!IsStorable(report)) return agents_.Close(session, Invalid("a report exceeds the limits"));
  if (queued_bytes_ > limits::kQueuedLogBytes) {
    return agents_.Close(session, absl::ResourceExhaustedError("the master is behind on logs"));
  }
  const auto bytes = static_cast<int64_t>(report.ByteSizeLong());
  queued_bytes_ += bytes;
  items_.Put({session, {agent, std::move(report)}, bytes});
}

void ReportIngester::Run() {
  while (std::optional<std::deque<Item>> items =
             items_.Take(absl::InfiniteDuration(), kMaxReportsPerCommit)) {
    store::AgentReports reports;
    for (const Item& item : *items) reports.push_back(&item.content);
    // If the batch fails, each report is retried alone. A report that the database refuses must not
    // block the others, or its own task's end.
    for (const store::AgentReport* alone : Store(reports).ok() ? store::AgentReports() : reports) {
      if (const absl::Status stored = Store({alone}); !stored.ok())
        spdlog::error("output of attempt {} is lost: {}", alone->report.attempt_id(),
                      MessageOf(stored));
    }
    if (items_.closed()) return;
    for (Item& item : *items) {
      queued_bytes_ -= item.bytes;
      Forward(item.session, std::move(item.content.report));
    }
  }
}

absl::Status ReportIngester::Store(const store::AgentReports& reports) {
  store::AgentReports with_logs;
  store::AgentReports with_metrics;
  for (const store::AgentReport* agent_report : reports) {
    if (!agent_report->report.log().empty()) with_logs.push_back(agent_report);
    if (!agent_report->report.entries().empty()) with_metrics.push_back(agent_report);
  }
  const auto write = [&]() -> absl::StatusOr<std::vector<JobId>> {
    if (!with_metrics.empty()) {
      ASSIGN_OR_RETURN(const std::vector<Reference> changed,
                       store::WriteMetrics(database_, with_metrics));
      notifier_.Notify(changed);
    }
    if (with_logs.empty()) return std::vector<JobId>();
    ASSIGN_OR_RETURN(std::vector<JobId> jobs, logs_.Write(with_logs));
    for (const store::AgentReport* report : with_logs) observer_(*report);
    return jobs;
  };
  for (int tries = 0; !items_.closed(); ++tries) {
    const absl::StatusOr<std::vector<JobId>> jobs = write();
    if (jobs.ok()) broadcaster_.PublishLogs(*jobs);
    if (!absl::IsUnavailable(jobs.status())) return jobs.status();
    if (tries == 0)
      spdlog::error("cannot store logs, and will keep trying: {}", MessageOf(jobs.status()));
    absl::SleepFor(absl::Milliseconds(200));
  }
  return absl::CancelledError();
}

void ReportIngester::Forward(SessionId session, v1::Report report) {
  report.set_log_offset(report.log_offset() + std::ssize(report.log()));
  report.clear_log();
  auto& entries = *report.mutable_entries();
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [](const v1::ReportEntry& entry) {
                                 return entry.validation().empty() && entry.checkpoint().empty() &&
                                        entry.shard().empty() && !entry.novel();
                               }),
                entries.end());
  if (report.started() || report.ready() || report.has_exit() || !entries.empty() ||
      !report.matches().empty() || report.confirmed() || report.has_waiting_for() ||
      report.has_since_end() || report.has_liveness() || report.released()) {
    return engine_.Post(
        [session, report = std::move(report)](core::Core& core) { core.Report(session, report); });
  }
  v1::MasterMessage message;
  message.mutable_ack()->set_attempt_id(report.attempt_id());
  message.mutable_ack()->set_sequence(report.sequence());
  agents_.Send(session, std::move(message));
}

}  // namespace drover::telemetry
