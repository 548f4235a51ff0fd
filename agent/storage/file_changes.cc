#include "agent/storage/file_changes.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using supervisor::kOutputFolder;
using supervisor::kWorkFolder;

constexpr char kBaselineFile[] = "baseline";

// docs/guides/files.md has both lists.
constexpr std::array kCacheNames = {"__pycache__", ".cache",  ".mypy_cache", ".pytest_cache",
                                    ".ruff_cache", ".triton", ".nv",         "node_modules"};
constexpr std::array kCacheMarkers = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"};

// The hash must be the same in every process, since another agent may compare against it.
uint64_t HashOf(const std::string& text) {
  return std::stoull(Sha256(text).substr(0, 16), nullptr, 16);
}

// A new mode or hard link does not count as a change. Otherwise a task could make a peer's file its
// own without writing to it.
uint64_t HashOf(const TreeEntry& entry) {
  if (entry.is_folder()) return HashOf(entry.path);
  return HashOf(absl::StrCat(entry.path, "//", entry.size, " ", absl::ToUnixNanos(entry.modified),
                             " ", entry.inode));
}

bool IsCache(const Fd& work, const TreeEntry& entry) {
  const fs::path path = fs::path(entry.path).lexically_relative(kWorkFolder);
  if (!entry.is_folder() || path == "." || *path.begin() == "..") return false;
  return HasCacheName(path) || std::ranges::any_of(kCacheMarkers, [&](const char* marker) {
           struct stat info {};
           return fstatat(work.get(), (path / marker).c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0;
         });
}

bool CanRead(const Fd& output, const Fd& work, const TreeEntry& entry) {
  if (entry.is_folder() && entry.path.size() + 1 + NAME_MAX >= PATH_MAX) return false;
  const Fd& top = IsWithin(entry.path, kOutputFolder) ? output : work;
  return !entry.target.empty() ||
         faccessat(top.get(), entry.path.substr(entry.path.find('/') + 1).c_str(),
                   entry.is_folder() ? R_OK | X_OK : R_OK, AT_EACCESS) == 0;
}

// Makes an absolute link into the attempt's folder relative, because without an image each
// attempt's folders have a different path.
TreeEntry WithPortableTarget(TreeEntry link) {
  static const RE2 kInAttempt(R"(.*/attempts/\d+/((?:work|output)(?:/.*)?))");
  if (std::string within; RE2::FullMatch(link.target, kInAttempt, &within))
    link.target = fs::path(within).lexically_relative(fs::path(link.path).parent_path());
  return link;
}

Fd OpenIfExists(const fs::path& path) {
  return Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).value_or(Fd());
}

// Walks the output folder and the working directory, leaving out excluded paths and caches.
absl::Status WalkOutputAndWork(const Fd& output, const Fd& work, const v1::FileBaseline& baseline,
                               TreeSink& sink) {
  const absl::flat_hash_set<uint64_t> excluded(baseline.excluded().begin(),
                                               baseline.excluded().end());
  const auto is_excluded = [&](const std::string& path) {
    return !excluded.empty() && excluded.contains(HashOf(path));
  };
  TreeFilter filter(
      [&](const TreeEntry& entry) {
        return is_excluded(entry.path) || IsCache(work, entry) ? false : sink.Add(entry);
      },
      &sink);
  for (const auto& [name, folder] :
       {std::pair(kOutputFolder + std::string(), &output), {kWorkFolder, &work}}) {
    if (folder->valid() && !is_excluded(name))
      RETURN_IF_ERROR(WalkFolder(*folder, filter, name + "/"));
  }
  return absl::OkStatus();
}

}  // namespace

bool HasCacheName(const fs::path& path) {
  return std::ranges::count(kCacheNames, path.filename().native()) > 0;
}

void BaselineRecorder::Exclude(const fs::path& path) {
  baseline_.add_excluded(HashOf(path.native()));
  // The runtime makes the folders on the way to a mount.
  for (fs::path ancestor = path.parent_path(); !ancestor.empty(); ancestor = ancestor.parent_path())
    baseline_.add_inherited(HashOf(ancestor.native()));
}

absl::Status BaselineRecorder::RecordInherited() {
  TreeFilter recorder([&](const TreeEntry& entry) {
    baseline_.add_inherited(HashOf(entry));
    return entry.is_folder();
  });
  return WalkOutputAndWork(OpenIfExists(folder_ / kOutputFolder), work_, baseline_, recorder);
}

absl::Status BaselineRecorder::RecordOwn(const std::vector<int64_t>& attempts) {
  baseline_.mutable_restored()->Assign(attempts.begin(), attempts.end());
  const absl::flat_hash_set<uint64_t> inherited(baseline_.inherited().begin(),
                                                baseline_.inherited().end());
  TreeFilter recorder([&](const TreeEntry& entry) {
    if (const uint64_t hash = HashOf(entry); !inherited.contains(hash)) baseline_.add_own(hash);
    return entry.is_folder();
  });
  return WalkOutputAndWork(OpenIfExists(folder_ / kOutputFolder), work_, baseline_, recorder);
}

// Not synced: without a baseline everything counts as changed, so losing it in a power failure
// loses no file.
absl::Status BaselineRecorder::Write() const {
  return baseline_.ByteSizeLong() == 0
             ? absl::OkStatus()
             : ReplaceFile(folder_ / kBaselineFile, baseline_.SerializeAsString(), /*sync=*/false);
}

absl::StatusOr<FileChanges> FileChanges::Open(const fs::path& attempt_folder) {
  FileChanges changes;
  changes.output_ = OpenIfExists(attempt_folder / kOutputFolder);
  ASSIGN_OR_RETURN(changes.work_,
                   drover::Open(attempt_folder / kWorkFolder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  if (!changes.baseline_.ParseFromString(
          ReadFile(attempt_folder / kBaselineFile, INT32_MAX).value_or("")))
    changes.baseline_.Clear();
  return changes;
}

absl::StatusOr<bool> FileChanges::Walk(TreeSink& sink, int* unreadable) const {
  const absl::flat_hash_set<uint64_t> inherited(baseline_.inherited().begin(),
                                                baseline_.inherited().end());
  absl::flat_hash_set<uint64_t> unseen(baseline_.own().begin(), baseline_.own().end());
  bool changed = false;
  // The inherited parent folders of the current entry. They go to `sink` only when an entry inside
  // them does.
  std::vector<TreeEntry> pending;
  TreeFilter own_entries(
      [&](const TreeEntry& entry) -> absl::StatusOr<bool> {
        while (!pending.empty() && !IsWithin(entry.path, pending.back().path)) pending.pop_back();
        if (unreadable != nullptr && !CanRead(output_, work_, entry)) {
          ++*unreadable;
          return false;
        }
        const uint64_t hash = HashOf(entry);
        if (inherited.contains(hash)) {
          if (entry.is_folder()) pending.push_back(entry);
          return entry.is_folder();
        }
        if (unseen.erase(hash) == 0) changed = true;
        for (const TreeEntry& folder : std::exchange(pending, {}))
          RETURN_IF_ERROR(sink.Add(folder).status());
        return sink.Add(entry.target.starts_with('/') ? WithPortableTarget(entry) : entry);
      },
      &sink);
  RETURN_IF_ERROR(WalkOutputAndWork(output_, work_, baseline_, own_entries));
  return changed || !unseen.empty();
}

}  // namespace drover::agent
