#include "agent/metrics/collected_file.h"

#include <cstring>

#include "common/base/limits.h"
#include "common/model/collected_metrics.h"

namespace drover::agent {

void AppendCollected(const v1::ReportEntry& entry, std::string& bytes) {
  const auto length = static_cast<uint32_t>(entry.ByteSizeLong());
  bytes.append(reinterpret_cast<const char*>(&length), sizeof length);
  entry.AppendToString(&bytes);
}

int64_t ReadCollected(const Fd& file, int64_t offset, int64_t end,
                      std::vector<v1::ReportEntry>& entries) {
  const std::string window =
      ReadAt(file, offset, std::min<size_t>(end - offset, limits::kReportLineBytes)).value_or("");
  size_t used = 0;
  for (uint32_t length = 0; window.size() - used >= sizeof length;) {
    std::memcpy(&length, &window[used], sizeof length);
    if (length == 0 || length > window.size() - used - sizeof length) break;
    v1::ReportEntry entry;
    const bool parsed =
        entry.ParseFromArray(&window[used + sizeof length], static_cast<int>(length));
    used += sizeof length + length;
    entry.set_offset(kCollectedOffsetBase + offset + static_cast<int64_t>(used));
    if (parsed) entries.push_back(std::move(entry));
  }
  // What a power failure has damaged is passed over.
  return used == 0 ? end : offset + static_cast<int64_t>(used);
}

}  // namespace drover::agent
