#include "agent/attempts/spool.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/metrics/collected_file.h"
#include "agent/metrics/report_line.h"
#include "agent/storage/checkpoints.h"
#include "agent/storage/published_links.h"
#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/checkpoint_location.h"

namespace drover::agent {
namespace {

constexpr size_t kMaxNovelMetrics = 32;
constexpr int64_t kLookBackBytes = 16 * limits::kKiB;
constexpr int64_t kFreeIntervalBytes = limits::kMiB;

// Reads up to `max_bytes` from `offset`, in a file of `size` bytes.
std::string ReadRange(const Fd& file, int64_t size, int64_t offset, size_t max_bytes) {
  if (size <= offset) return "";
  return ReadAt(file, offset, std::min<size_t>(size - offset, max_bytes)).value_or("");
}

// The last acknowledged bytes stay, because they may hold the beginning of a line.
void FreeDiskSpace(const Fd& file, int64_t acknowledged) {
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
            acknowledged - kLookBackBytes);
}

}  // namespace

Spool::Spool(const AttemptFolder& folder, int64_t daily_metrics, const MetricCollector* collector)
    : folder_(folder),
      collector_(collector),
      acknowledged_(folder.ReadProgress()),
      read_(acknowledged_),
      acknowledged_budgets_{TokenBucket(daily_metrics), TokenBucket(daily_metrics)},
      read_budgets_(acknowledged_budgets_) {
  RE2::Options by_line(RE2::Quiet);
  by_line.set_never_nl(true);
  for (const v1::LogPolicy& policy : folder.start().log_policies())
    patterns_.emplace_back("(?m)" + policy.pattern(), by_line);
}

void Spool::MatchLogPolicies(v1::Report& report) const {
  if (patterns_.empty() || report.log().empty()) return;
  // A line may have begun in the part that was sent before.
  const int64_t look_back = std::min(acknowledged_.log, kLookBackBytes);
  std::string text =
      ReadRange(folder_.log(), acknowledged_.log, acknowledged_.log - look_back, look_back);
  text = text.substr(text.rfind('\n') + 1) + report.log();
  // A task that prints its own settings prints the patterns too, which must not count as a match.
  static const RE2 kSettings(R"(.*"log_policies":.*)", RE2::Latin1);
  if (absl::StrContains(text, "log_policies")) RE2::GlobalReplace(&text, kSettings, "");
  for (size_t index = 0; index < patterns_.size(); ++index) {
    if (RE2::PartialMatch(text, patterns_[index])) report.add_matches(static_cast<int>(index));
  }
}

bool Spool::Read(bool ended, v1::Report& report) {
  // The entries come first, because their warnings go into the log.
  const bool all_entries = ReadEntries(ended, report);
  const bool all_collected = ReadCollectedEntries(report);
  report.set_log_offset(acknowledged_.log);
  report.set_log(ReadRange(folder_.log(), lseek(folder_.log().get(), 0, SEEK_END),
                           acknowledged_.log, limits::kChunkBytes));
  read_.log = acknowledged_.log + std::ssize(report.log());
  MatchLogPolicies(report);
  return all_entries && all_collected && report.log().size() < limits::kChunkBytes;
}

void Spool::Acknowledge() {
  if (read_.log == acknowledged_.log && read_.report == acknowledged_.report &&
      read_.collected == acknowledged_.collected)
    return;
  acknowledged_ = read_;
  acknowledged_budgets_ = read_budgets_;
  const int64_t unneeded_log =
      std::min(read_.log, collector_ != nullptr ? collector_->log_offset() : INT64_MAX);
  const bool should_free = unneeded_log - freed_.log >= kFreeIntervalBytes ||
                           read_.collected - freed_.collected >= kFreeIntervalBytes ||
                           read_.report - freed_.report >= 16 * kFreeIntervalBytes;
  // Losing the progress record only means sending something twice. But it must be synced before
  // anything is freed, or the next agent would send the holes.
  if (!folder_.WriteProgress(acknowledged_, /*sync=*/should_free).ok() || !should_free) return;
  FreeDiskSpace(folder_.log(), freed_.log = unneeded_log);
  FreeDiskSpace(collected_file_, freed_.collected = read_.collected);
  if (read_.report - freed_.report >= 16 * kFreeIntervalBytes)
    FreeDiskSpace(folder_.report(), freed_.report = read_.report);
}

bool Spool::ReadEntries(bool ended, v1::Report& report) {
  const int64_t size = lseek(folder_.report().get(), 0, SEEK_END);
  CheckReportFile(size, ended);
  awaits_upload_ = false;
  int64_t& offset = read_.report = acknowledged_.report;
  read_budgets_ = acknowledged_budgets_;
  const std::string window =
      ReadRange(folder_.report(), size, offset, limits::kReportLineBytes + 1);
  const bool reaches_end = window.size() <= limits::kReportLineBytes;
  // In the middle of a line that was too long.
  bool skipping =
      offset > 0 && !window.empty() && ReadRange(folder_.report(), size, offset - 1, 1) != "\n";

  for (absl::string_view rest = window; !rest.empty(); skipping = false) {
    size_t length = rest.find('\n') + 1;
    if (length == 0 && !reaches_end && rest.size() == window.size()) {
      if (!skipping) {
        Warn(offset + 1,
             {absl::StrCat("it is longer than ", FormatBytes(limits::kReportLineBytes))}, rest);
      }
      skipping = true;
    } else if (length == 0 && !(ended && reaches_end)) {
      break;
    }
    if (length == 0) length = rest.size();
    const int64_t end = offset + static_cast<int64_t>(length);
    awaits_upload_ = !skipping && !AddLine(rest.substr(0, length), end, report);
    if (awaits_upload_) return false;
    offset = end;
    rest.remove_prefix(length);
  }
  return reaches_end;
}

bool Spool::ReadCollectedEntries(v1::Report& report) {
  read_.collected = acknowledged_.collected;
  const int64_t end = collector_ != nullptr ? collector_->collected_bytes() : 0;
  if (read_.collected >= end) return true;
  if (!collected_file_.valid())
    collected_file_ = OpenAt(folder_.fd(), kCollectedFile, O_RDWR | O_NOFOLLOW).value_or(Fd());
  std::vector<v1::ReportEntry> entries;
  read_.collected = ReadCollected(collected_file_, read_.collected, end, entries);
  for (v1::ReportEntry& entry : entries) {
    DropExcessMetrics(entry);
    MarkIfNovel(entry);
    *report.add_entries() = std::move(entry);
  }
  return read_.collected == end;
}

std::optional<absl::StatusOr<FolderSize>> Spool::StoreCheckpoint(const std::string& name,
                                                                 int64_t end) {
  const v1::Start& start = folder_.start();

  // This file holds the upload's size and stamp, or its error, for when the line is read again.
  const fs::path record = folder_.path() / absl::StrCat("upload-", end);
  if (const absl::StatusOr<std::string> text = ReadFile(record); text.ok()) {
    FolderSize size;
    if (text->empty() || RE2::FullMatch(*text, R"((\d+) (\d+))", &size.bytes, &size.stamp))
      return size;
    return Invalid(*text);
  }
  if (end == upload_end_) {
    if (upload_result_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return std::nullopt;
    return upload_result_.get();
  }
  const bool in_bucket = start.checkpoint_storage().has_bucket();
  if (in_bucket || !start.has_checkpoint_storage())
    RETURN_IF_ERROR(MeasureCheckpoint(start, name).status());
  const auto outcome = std::make_shared<std::promise<absl::StatusOr<FolderSize>>>();
  upload_result_ = outcome->get_future();
  upload_end_ = end;
  // Shared storage may hang, so even a look at it is left to another thread.
  if (!in_bucket) {
    upload_ = [&folder = folder_, name, outcome] {
      const absl::StatusOr<FolderSize> size = MeasureCheckpoint(folder.start(), name);
      if (const absl::Status linked = size.ok() && IsPublished(folder.start(), name)
                                          ? LinkCheckpoint(folder.start(), name)
                                          : absl::OkStatus();
          !linked.ok())
        folder.LogToTask(absl::StrCat("warning: checkpoint ", name,
                                      " can be read only through the master: ", linked.message()));
      outcome->set_value(size);
    };
    return std::nullopt;
  }
  upload_ = [&start, name, previous = std::exchange(upload_name_, name), record, outcome] {
    absl::StatusOr<FolderSize> size = UploadCheckpoint(start, name, previous);
    if (!size.ok())
      size = Invalid("checkpoint ", Quote(name), " was not stored: ", size.status().message());
    ReplaceFile(record,
                size.ok() ? absl::StrCat(size->bytes, " ", size->stamp) : MessageOf(size.status()))
        .IgnoreError();
    outcome->set_value(size);
  };
  return std::nullopt;
}

void Spool::MarkIfNovel(v1::ReportEntry& entry) {
  for (const auto& metric : entry.training()) {
    if (first_offsets_.size() < kMaxNovelMetrics)
      first_offsets_.try_emplace(metric.first, entry.offset());
    if (const auto first = first_offsets_.find(metric.first);
        first != first_offsets_.end() && first->second == entry.offset())
      entry.set_novel(true);
  }
}

bool Spool::AddLine(absl::string_view line, int64_t end, v1::Report& report) {
  std::vector<std::string> problems;
  if (std::optional<v1::ReportEntry> entry = ParseReportLine(line, problems)) {
    if (const std::string name = entry->checkpoint().empty() ? entry->shard() : entry->checkpoint();
        !name.empty()) {
      const std::optional<absl::StatusOr<FolderSize>> stored = StoreCheckpoint(name, end);
      if (!stored) return false;
      if (stored->ok()) {
        entry->set_bytes((*stored)->bytes);
        entry->set_stamp((*stored)->stamp);
      } else if (const bool missing = absl::IsNotFound(stored->status());
                 !missing || entry->shard().empty()) {
        problems.push_back(MessageOf(stored->status()));
        entry->clear_checkpoint();
        entry->set_lost(!missing);
        if (!missing) entry->set_shard(name);
      }
    }
    entry->set_offset(end);
    DropExcessMetrics(*entry);
    MarkIfNovel(*entry);
    *report.add_entries() = *std::move(entry);
  }
  Warn(end, problems, line);
  return true;
}

void Spool::DropExcessMetrics(v1::ReportEntry& entry) {
  for (const auto& [values, budget] :
       {std::pair(entry.mutable_training(), &read_budgets_.training),
        std::pair(entry.mutable_validation(), &read_budgets_.validation)}) {
    if (budget->Covers(std::ssize(*values))) {
      budget->Spend(std::ssize(*values));
      continue;
    }
    values->clear();
    if (!std::exchange(warned_of_limit_, true)) {
      folder_.LogToTask(absl::StrCat("warning: from step ", entry.step(),
                                     ", values beyond the agent's metric_daily_limit are dropped"));
    }
  }
}

void Spool::Warn(int64_t offset, const std::vector<std::string>& problems, absl::string_view line) {
  if (problems.empty() || offset <= read_.warned) return;
  bool logged = false;
  for (const std::string& problem : problems) {
    // Counted by kind, so that a flood of one kind does not hide the others.
    size_t& count = warning_counts_[KindOfMessage(problem)];
    if (count == limits::kWarningsPerKind) continue;
    logged = true;
    folder_.LogToTask(absl::StrCat("warning: DROVER_REPORT: ", problem, ", in the line ",
                                   Quote(absl::StripSuffix(line, "\n"))));
    if (++count == limits::kWarningsPerKind)
      folder_.LogToTask("warning: DROVER_REPORT: further problems of this kind are not shown");
  }
  if (!logged) return;
  read_.warned = acknowledged_.warned = offset;
  folder_.WriteProgress(acknowledged_, /*sync=*/false).IgnoreError();
}

void Spool::CheckReportFile(int64_t size, bool ended) {
  struct stat info {};
  const bool replaced = ended && fstat(folder_.report().get(), &info) == 0 && info.st_nlink == 0;
  if (warned_of_tampering_ || (size >= acknowledged_.report && !replaced)) return;
  warned_of_tampering_ = true;
  folder_.LogToTask(
      "warning: DROVER_REPORT was truncated or replaced, and reports were lost; only append to it");
}

std::set<std::string> UnacknowledgedCheckpoints(const AttemptFolder& folder) {
  std::set<std::string> names;
  const int64_t size = lseek(folder.report().get(), 0, SEEK_END);
  for (int64_t offset = folder.ReadProgress().report; offset < size;) {
    std::string window = ReadRange(folder.report(), size, offset, limits::kReportLineBytes + 1);
    if (window.empty()) break;
    if (const size_t end = window.rfind('\n');
        end != std::string::npos && offset + std::ssize(window) < size)
      window.resize(end + 1);
    offset += std::ssize(window);
    for (const absl::string_view line : absl::StrSplit(window, '\n')) {
      if (!absl::StrContains(line, "checkpoint") && !absl::StrContains(line, "shard")) continue;
      std::vector<std::string> problems;
      const v1::ReportEntry entry = ParseReportLine(line, problems).value_or(v1::ReportEntry());
      names.insert({entry.checkpoint(), entry.shard()});
    }
  }
  return names;
}

}  // namespace drover::agent
