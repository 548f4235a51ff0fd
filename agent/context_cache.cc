#include "agent/context_cache.h"

#include <absl/strings/ascii.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/digest.h"
#include "common/limits.h"
#include "common/status.h"

namespace drover::agent {
namespace {

constexpr size_t kKeptContexts = 16;

}  // namespace

absl::Status ContextCache::UnpackInto(const std::string& digest, const Fd& target,
                                      std::optional<Owner> owner, const std::atomic<bool>& cancel) {
  if (!std::ranges::all_of(digest, absl::ascii_isxdigit)) return Invalid("bad context digest");
  absl::StatusOr<Fd> archive = OpenOrFetch(digest);
  for (; absl::IsUnavailable(archive.status()) && !cancel; archive = OpenOrFetch(digest)) {
    absl::SleepFor(absl::Milliseconds(200));
  }
  RETURN_IF_ERROR(archive.status());
  futimens(archive->get(), nullptr);  // Marks it as used.

  int64_t offset = 0;
  std::string piece;
  const ByteSource source = [&]() -> absl::StatusOr<absl::string_view> {
    ASSIGN_OR_RETURN(piece, ReadAt(*archive, offset, limits::kChunkBytes));
    offset += std::ssize(piece);
    return piece;
  };
  return Unpack(source, target, ContextLimits(), owner);
}

absl::StatusOr<Fd> ContextCache::OpenOrFetch(const std::string& digest) {
  const fs::path path = folder_ / digest;
  if (absl::StatusOr<Fd> cached = Open(path, O_RDONLY); cached.ok()) return cached;
  const std::lock_guard lock(fetching_);
  if (!Exists(path)) {
    std::string archive;
    const absl::Status fetched = link_.FetchContext(digest, [&](absl::string_view data) {
      absl::StrAppend(&archive, data);
      return absl::OkStatus();
    });
    if (absl::IsNotFound(fetched) || absl::IsDataLoss(fetched)) return fetched;
    if (!fetched.ok()) return absl::UnavailableError(fetched.message());
    if (Sha256(archive) != digest) return absl::DataLossError("the context arrived damaged");
    Evict();
    RETURN_IF_ERROR(ReplaceFile(path, archive));
  }
  return Open(path, O_RDONLY);
}

void ContextCache::Evict() {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> by_use;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    by_use.emplace_back(entry.last_write_time(error), entry.path());
  }
  std::ranges::sort(by_use, std::greater());
  for (size_t i = kKeptContexts - 1; i < by_use.size(); ++i) fs::remove(by_use[i].second, error);
}

}  // namespace drover::agent
