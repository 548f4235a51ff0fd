#include "common/os/context_cache.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"

namespace drover {
namespace {

constexpr size_t kMaxCachedContexts = 16;

bool IsDigest(const std::string& text) {
  return text.size() == 64 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

void EvictContexts(const fs::path& folder) {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> by_use;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (IsDigest(entry.path().filename()))
      by_use.emplace_back(entry.last_write_time(error), entry.path());
  }
  std::ranges::sort(by_use, std::greater());
  for (size_t i = kMaxCachedContexts - 1; i < by_use.size(); ++i)
    fs::remove(by_use[i].second, error);
}

}  // namespace

absl::StatusOr<ByteSource> ContextCache::Read(const fs::path& folder, const std::string& digest) {
  if (!IsDigest(digest)) return absl::NotFoundError("bad context digest");
  ASSIGN_OR_RETURN(Fd archive, OpenOrFetch(folder, digest));
  futimens(archive.get(), nullptr);  // Marks it as used.
  return [file = std::make_shared<Fd>(std::move(archive)), offset = int64_t{0},
          piece = std::string()]() mutable -> absl::StatusOr<absl::string_view> {
    ASSIGN_OR_RETURN(piece, ReadAt(*file, offset, limits::kChunkBytes));
    offset += std::ssize(piece);
    return piece;
  };
}

absl::StatusOr<Fd> ContextCache::OpenOrFetch(const fs::path& folder, const std::string& digest) {
  const fs::path path = folder / digest;
  if (absl::StatusOr<Fd> cached = Open(path, O_RDONLY); cached.ok()) return cached;
  const std::lock_guard lock(fetch_mutex_);
  if (!Exists(path)) {
    std::string archive;
    const absl::Status fetched = fetch_(digest, [&](absl::string_view data) {
      absl::StrAppend(&archive, data);
      return absl::OkStatus();
    });
    if (absl::IsNotFound(fetched) || absl::IsDataLoss(fetched)) return fetched;
    if (!fetched.ok()) return absl::UnavailableError(fetched.message());
    if (Sha256(archive) != digest) return absl::DataLossError("the context arrived damaged");
    RETURN_IF_ERROR(CreateFolders(folder));
    EvictContexts(folder);
    RETURN_IF_ERROR(ReplaceFile(path, archive));
  }
  return Open(path, O_RDONLY);
}

}  // namespace drover
