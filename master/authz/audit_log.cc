#include "master/authz/audit_log.h"

#include <google/protobuf/text_format.h>
#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::authz {
namespace {

constexpr size_t kMaxUnwrittenEntries = 100'000;
constexpr size_t kMaxEntriesPerCommit = 5000;

// Newer releases of Protocol Buffers put a random mark into what ShortDebugString returns.
std::string OneLine(const v1::AuditEntry& entry) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  return printer.PrintToString(entry, &text) ? text : "";
}

}  // namespace

AuditLog::AuditLog(const Reloadable<config::MasterConfig>& config, store::Database& database,
                   engine::Engine& engine)
    : config_(config), database_(database), thread_([this] { Run(); }) {
  engine.Subscribe([this](const core::Effects& effects) {
    for (const v1::AuditEntry& entry : effects.changes.audit) Echo(entry);
  });
}

AuditLog::~AuditLog() { items_.Close(); }

bool AuditLog::IsRepeat(const v1::AuditEntry& entry) {
  const int64_t minute = absl::ToUnixSeconds(absl::Now()) / 60;
  const std::lock_guard lock(mutex_);
  if (std::exchange(minute_, minute) != minute) refusals_.clear();
  return !refusals_.insert(std::hash<std::string>()(entry.SerializeAsString())).second;
}

bool AuditLog::Add(v1::AuditEntry entry, const absl::Status& outcome, bool refused, bool wait) {
  entry.set_outcome(absl::StatusCodeToString(outcome.code()));
  if (!outcome.ok()) entry.set_detail(ToText(outcome.message().substr(0, 500)));
  // Every failed login gets an entry, even a repeated one. Logins are rate-limited, so there cannot
  // be many.
  const bool failed_login = entry.method() == "Login" && absl::IsUnauthenticated(outcome);
  entry.clear_time();
  if (refused && !failed_login && IsRepeat(entry)) return false;
  *entry.mutable_time() = ToProto(absl::Now());
  Item item = {{entry, refused}};
  std::future<bool> stored = wait ? item.stored.emplace().get_future() : std::future<bool>();
  if (!items_.Put(std::move(item), kMaxUnwrittenEntries)) {
    spdlog::warn("audit, not stored: {}", OneLine(entry));
    return false;
  }
  return wait && stored.wait_for(std::chrono::seconds(5)) == std::future_status::ready &&
         stored.get();
}

void AuditLog::Echo(const v1::AuditEntry& entry) const {
  if (config_->At("/__internal/audit_logging_enabled")) spdlog::info("audit: {}", OneLine(entry));
}

bool AuditLog::Write(const std::vector<const store::AuditRecord*>& records) {
  absl::Status status;
  while (absl::IsUnavailable(status = store::WriteAudit(database_, records)) && !items_.closed())
    absl::SleepFor(absl::Milliseconds(200));
  if (status.ok()) return true;
  for (const store::AuditRecord* record : records)
    spdlog::warn("audit, not stored: {}: {}", OneLine(record->entry), MessageOf(status));
  return false;
}

void AuditLog::Run() {
  while (std::optional<std::deque<Item>> items =
             items_.Take(absl::InfiniteDuration(), kMaxEntriesPerCommit)) {
    std::vector<const store::AuditRecord*> records;
    for (const Item& item : *items) {
      records.push_back(&item.record);
      Echo(item.record.entry);
    }
    const bool written = Write(records);
    for (Item& item : *items) {
      if (item.stored) item.stored->set_value(written);
    }
    // No caller was waiting for this batch, so a pause lets the next one grow.
    if (std::ranges::none_of(*items, [](const Item& item) { return item.stored.has_value(); }))
      absl::SleepFor(absl::Milliseconds(20));
  }
}

}  // namespace drover::authz
