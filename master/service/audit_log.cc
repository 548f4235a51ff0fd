#include "master/service/audit_log.h"

#include <spdlog/spdlog.h>

#include "common/text.h"
#include "common/time.h"

namespace drover::service {
namespace {

constexpr size_t kMostUnwrittenEntries = 100'000;
constexpr size_t kMostEntriesPerCommit = 5000;

}  // namespace

AuditLog::AuditLog(const Current<config::MasterConfig>& config, store::Database& database)
    : config_(config), database_(database), thread_([this] { Run(); }) {}

AuditLog::~AuditLog() { items_.Close(); }

bool AuditLog::IsRepeat(const v1::AuditEntry& entry) {
  const int64_t minute = absl::ToUnixSeconds(absl::Now()) / 60;
  const std::lock_guard lock(mutex_);
  if (std::exchange(minute_, minute) != minute) refusals_.clear();
  return !refusals_.insert(std::hash<std::string>()(entry.SerializeAsString())).second;
}

void AuditLog::Add(v1::AuditEntry entry, const absl::Status& outcome, bool refused, bool wait) {
  entry.set_outcome(absl::StatusCodeToString(outcome.code()));
  if (!outcome.ok()) entry.set_detail(ToText(outcome.message().substr(0, 500)));
  // Each guess at a password is worth an entry, and there cannot be many.
  const bool guess = entry.method() == "Login" && absl::IsUnauthenticated(outcome);
  if (refused && !guess && IsRepeat(entry)) return;
  *entry.mutable_time() = ToProto(absl::Now());
  Item item = {{entry, refused}};
  const std::future<void> stored = wait ? item.stored.emplace().get_future() : std::future<void>();
  if (!items_.Put(std::move(item), kMostUnwrittenEntries))
    return spdlog::warn("audit, not stored: {}", entry.ShortDebugString());
  if (wait) stored.wait_for(std::chrono::seconds(1));
}

void AuditLog::Run() {
  while (std::optional<std::deque<Item>> items =
             items_.Take(absl::InfiniteDuration(), kMostEntriesPerCommit)) {
    const bool echo = config_->At("/__internal/audit_logging_enabled");
    std::vector<const store::AuditRecord*> records;
    for (const Item& item : *items) {
      records.push_back(&item.record);
      if (echo) spdlog::info("audit: {}", item.record.entry.ShortDebugString());
    }
    while (!store::WriteAudit(database_, records).ok() && !items_.closed())
      absl::SleepFor(absl::Milliseconds(200));
    for (Item& item : *items) {
      if (item.stored) item.stored->set_value();
    }
    // Nobody waits for the entries of submissions, so they may gather.
    if (std::ranges::none_of(*items, [](const Item& item) { return item.stored.has_value(); }))
      absl::SleepFor(absl::Milliseconds(20));
  }
}

}  // namespace drover::service
