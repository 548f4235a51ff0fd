#include "agent/storage/unpacked_checkpoint.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <set>
#include <vector>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::agent {
namespace {

constexpr char kOwnFolder[] = ".drover/";

bool IsPlainPath(absl::string_view path) {
  const std::vector<absl::string_view> parts = absl::StrSplit(path, '/');
  return std::ranges::none_of(
      parts, [](absl::string_view part) { return part.empty() || part == "." || part == ".."; });
}

absl::Status UploadFile(ObjectStore& store, const std::string& key, const Fd& folder,
                        const TreeEntry& entry) {
  const fs::path path = entry.path;
  ASSIGN_OR_RETURN(const Fd parent, OpenFolderBeneath(folder, path.parent_path()));
  ASSIGN_OR_RETURN(const Fd file,
                   OpenAt(parent, path.filename(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  return store.Write(key, [&](const ByteSink& sink) -> absl::Status {
    for (int64_t done = 0; done < entry.size;) {
      ASSIGN_OR_RETURN(
          const std::string piece,
          ReadAt(file, done, std::min<size_t>(entry.size - done, limits::kChunkBytes)));
      if (piece.empty()) return absl::AbortedError(Quote(entry.path) + " shrank while it was read");
      RETURN_IF_ERROR(sink(piece));
      done += std::ssize(piece);
    }
    return absl::OkStatus();
  });
}

}  // namespace

UnpackedCheckpoint::UnpackedCheckpoint(const v1::CheckpointLocation& location,
                                       absl::Duration timeout)
    : store_(ObjectStore::Open(location.bucket(), timeout)),
      files_(location.folder() + "/" + location.name() + "/"),
      links_(kOwnFolder + files_ + "links/"),
      writers_(kOwnFolder + files_ + "writers/"),
      attempt_folders_(location.shard_folders().begin(), location.shard_folders().end()) {}

absl::StatusOr<bool> UnpackedCheckpoint::IsOwn() {
  if (attempt_folders_.empty()) return true;
  ASSIGN_OR_RETURN(const std::vector<ListedObject> claims, store_->List(writers_));
  // A claim is an attempt's folder with a hyphen for the slash, or the part of that up to the job.
  return std::ranges::any_of(claims, [&](const ListedObject& claim) {
    return std::ranges::any_of(attempt_folders_, [&](std::string folder) {
      std::ranges::replace(folder, '/', '-');
      return !claim.key.empty() && (folder + "-").starts_with(claim.key + "-");
    });
  });
}

absl::Status UnpackedCheckpoint::Claim(const std::string& writer) {
  const absl::Status taken = absl::AlreadyExistsError(
      "the bucket has another checkpoint of that name; give each a new UUID");
  // The files are listed first, since a peer's claim is there before any of its files.
  ASSIGN_OR_RETURN(const std::vector<ListedObject> files, store_->List(files_));
  ASSIGN_OR_RETURN(std::vector<ListedObject> claims, store_->List(writers_));
  const auto has_rival = [&] {
    return std::ranges::any_of(claims, [&](const ListedObject& claim) {
      return !claim.key.empty() && claim.key != writer;
    });
  };
  if (has_rival() || (claims.empty() && !files.empty())) return taken;
  if (!claims.empty()) return absl::OkStatus();
  // Listings are consistent with writes, so the later of two rivals sees the earlier one.
  RETURN_IF_ERROR(store_->Put(writers_ + writer, ""));
  ASSIGN_OR_RETURN(claims, store_->List(writers_));
  if (!has_rival()) return absl::OkStatus();
  store_->Remove(writers_ + writer).IgnoreError();
  return taken;
}

absl::Status UnpackedCheckpoint::Upload(const Fd& folder, bool replaces) {
  std::set<std::pair<std::string, mode_t>> uploaded;
  TreeFilter uploader([&](const TreeEntry& entry) -> absl::StatusOr<bool> {
    if (!IsText(entry.path)) return Invalid(Quote(entry.path), " is not UTF-8, as keys must be");
    if (replaces) uploaded.emplace(entry.path, entry.mode & S_IFMT);
    if (entry.is_file()) {
      RETURN_IF_ERROR(UploadFile(*store_, files_ + entry.path, folder, entry));
    } else if (!entry.is_folder()) {
      RETURN_IF_ERROR(store_->Put(links_ + entry.path, entry.target));
    } else {
      ASSIGN_OR_RETURN(const Fd opened, OpenFolderBeneath(folder, entry.path));
      ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(opened));
      if (names.empty()) RETURN_IF_ERROR(store_->Put(files_ + entry.path + "/", ""));
    }
    return entry.is_folder();
  });
  if (replaces) {
    // A link and a file of one path would hide each other from the listing.
    RETURN_IF_ERROR(RemoveIf([](const TreeEntry& entry) { return S_ISLNK(entry.mode); }));
  }
  RETURN_IF_ERROR(WalkFolder(folder, uploader));
  if (!replaces) return absl::OkStatus();
  return RemoveIf([&](const TreeEntry& entry) {
    return !uploaded.contains({entry.path, entry.mode & S_IFMT});
  });
}

absl::StatusOr<std::map<std::string, UnpackedCheckpoint::Stored>> UnpackedCheckpoint::List() {
  ASSIGN_OR_RETURN(const bool is_own, IsOwn());
  if (!is_own) return std::map<std::string, Stored>();
  std::map<std::string, Stored> found;
  const absl::Time now = absl::Now();
  for (const std::string* prefix : {&files_, &links_}) {
    ASSIGN_OR_RETURN(const std::vector<ListedObject> objects, store_->List(*prefix));
    for (const ListedObject& object : objects) {
      absl::string_view rest = object.key;
      const bool is_folder = absl::ConsumeSuffix(&rest, "/");
      // Some tools mark the checkpoint's own folder too.
      if (object.key.empty()) continue;
      if (!IsPlainPath(rest) || rest.size() >= PATH_MAX || object.size < 0)
        return Invalid("the checkpoint has the object ", Quote(object.key),
                       ", which cannot be a file; delete it from the bucket");
      const std::string path(rest);
      const mode_t mode = is_folder           ? S_IFDIR | 0755
                          : prefix == &links_ ? S_IFLNK | 0777
                                              : S_IFREG | 0644;
      found.try_emplace(path, Stored{{.path = path,
                                      .mode = mode,
                                      .size = S_ISREG(mode) ? object.size : 0,
                                      .modified = now},
                                     *prefix + object.key});
      for (fs::path parent = fs::path(path).parent_path(); !parent.empty();
           parent = parent.parent_path())
        found.try_emplace(parent,
                          Stored{{.path = parent, .mode = S_IFDIR | 0755, .modified = now}});
    }
  }
  return found;
}

absl::Status UnpackedCheckpoint::Download(const Stored& stored, const ByteSink& sink) {
  const ByteSource source = store_->Read(stored.key);
  const int64_t limit = stored.entry.is_file() ? stored.entry.size : PATH_MAX;
  for (int64_t done = 0;;) {
    const absl::StatusOr<absl::string_view> read = source();
    if (absl::IsNotFound(read.status()))
      return absl::AbortedError(Quote(stored.entry.path) + " vanished while it was read");
    ASSIGN_OR_RETURN(const absl::string_view piece, read);
    done += std::ssize(piece);
    if (done > limit || (piece.empty() && done < stored.entry.size))
      return absl::AbortedError(Quote(stored.entry.path) + " changed while it was read");
    if (piece.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(sink(piece));
  }
}

absl::Status UnpackedCheckpoint::Walk(TreeSink& sink) {
  ASSIGN_OR_RETURN(auto all, List());
  if (all.empty()) return absl::NotFoundError("the bucket has none of the checkpoint's files");
  for (auto& item : all) {
    Stored& stored = item.second;
    if (S_ISLNK(stored.entry.mode)) {
      RETURN_IF_ERROR(Download(stored, [&](absl::string_view piece) {
        absl::StrAppend(&stored.entry.target, piece);
        return absl::OkStatus();
      }));
    }
    ASSIGN_OR_RETURN(const bool wanted, sink.Add(stored.entry));
    if (wanted && stored.entry.size > 0)
      RETURN_IF_ERROR(Download(stored, [&](absl::string_view piece) { return sink.Write(piece); }));
  }
  return absl::OkStatus();
}

absl::Status UnpackedCheckpoint::RemoveIf(
    const std::function<bool(const TreeEntry&)>& is_unwanted) {
  ASSIGN_OR_RETURN(const auto all, List());
  // Where folders are real, one must be empty before it can go.
  for (auto item = all.rbegin(); item != all.rend(); ++item) {
    if (!item->second.key.empty() && is_unwanted(item->second.entry))
      RETURN_IF_ERROR(store_->Remove(item->second.key));
  }
  return absl::OkStatus();
}

absl::Status UnpackedCheckpoint::Remove() {
  ASSIGN_OR_RETURN(const bool is_own, IsOwn());
  if (!is_own) return absl::OkStatus();
  for (const std::string* prefix : {&files_, &links_, &writers_}) {
    ASSIGN_OR_RETURN(const std::vector<ListedObject> objects, store_->List(*prefix));
    for (auto object = objects.rbegin(); object != objects.rend(); ++object)
      RETURN_IF_ERROR(store_->Remove(*prefix + object->key));
  }
  return absl::OkStatus();
}

}  // namespace drover::agent
