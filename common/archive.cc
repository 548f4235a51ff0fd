#include "common/archive.h"

#include <absl/container/flat_hash_set.h>
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <memory>

#include "common/limits.h"
#include "common/quantity.h"
#include "common/status.h"
#include "common/text.h"

namespace drover {
namespace {

using Archive = std::unique_ptr<archive, decltype(&archive_free)>;

// Counts entries and bytes against the limits.
class Budget {
 public:
  explicit Budget(const ArchiveLimits& limits) : limits_(limits) {}

  absl::Status Spend(absl::string_view path, int64_t bytes) {
    if (path.size() >= PATH_MAX) return Invalid("the path ", Quote(path), " is too long");
    if (++entries_ > limits_.entries) {
      return Invalid("more than the limit of ", limits_.entries, " files, at ", Quote(path));
    }
    if (bytes < 0 || bytes > limits_.bytes - bytes_) {
      return Invalid("larger than the limit of ", FormatBytes(limits_.bytes), ", at ", Quote(path));
    }
    bytes_ += bytes;
    return absl::OkStatus();
  }

 private:
  ArchiveLimits limits_;
  int64_t bytes_ = 0;
  int64_t entries_ = 0;
};

// A callback's own failure says more than libarchive's account of it.
absl::Status Failure(archive* handle, const absl::Status& callback) {
  if (!callback.ok()) return callback;
  const char* message = archive_error_string(handle);
  return Invalid("bad tar archive: ", ToText(message == nullptr ? "it is cut short" : message));
}

// Without a sink, entries are only counted.
class Packer {
 public:
  Packer(const PackOptions& options, const ByteSink& sink)
      : options_(options), sink_(sink), budget_(options.limits) {}

  absl::Status Run(const Fd& folder) {
    if (!sink_) return AddContent(folder, "");
    archive_write_set_format_gnutar(archive_.get());
    if (options_.gzip) {
      archive_write_add_filter_gzip(archive_.get());
      // Without a timestamp, the same folder gives the same bytes, and so the same digest.
      archive_write_set_options(archive_.get(), "gzip:!timestamp,gzip:compression-level=1");
    }
    archive_write_set_bytes_per_block(archive_.get(), limits::kChunkBytes);
    archive_write_set_bytes_in_last_block(archive_.get(), 1);
    archive_write_open(archive_.get(), this, nullptr, Write, nullptr);
    // After a failure nothing more is sent, so a partial archive gets no proper end. It is still
    // closed, since libarchive would otherwise leak its buffer.
    sent_.Update(AddContent(folder, ""));
    return Check(archive_write_close(archive_.get()));
  }

 private:
  static la_ssize_t Write(archive* /*handle*/, void* self, const void* data, size_t size) {
    auto& packer = *static_cast<Packer*>(self);
    if (packer.sent_.ok()) packer.sent_ = packer.sink_({static_cast<const char*>(data), size});
    return packer.sent_.ok() ? static_cast<la_ssize_t>(size) : -1;
  }

  absl::Status Check(int64_t result) const {
    return result < ARCHIVE_WARN || !sent_.ok() ? Failure(archive_.get(), sent_) : absl::OkStatus();
  }

  absl::Status AddContent(const Fd& folder, const std::string& prefix) {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
    for (const std::string& name : names) RETURN_IF_ERROR(Add(folder, name, prefix + name));
    return absl::OkStatus();
  }

  absl::Status Add(const Fd& folder, const std::string& name, const std::string& path) {
    struct stat info {};
    if (fstatat(folder.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
      return ErrnoError("cannot read ", Quote(path));
    }
    const mode_t type = info.st_mode & S_IFMT;
    if (type != S_IFREG && type != S_IFDIR && type != S_IFLNK) return absl::OkStatus();
    if (options_.skip && options_.skip(path, type == S_IFDIR)) return absl::OkStatus();
    const int64_t size = type == S_IFREG ? info.st_size : 0;
    RETURN_IF_ERROR(budget_.Spend(path, size));
    if (sink_) RETURN_IF_ERROR(WriteHeader(folder, name, path, info));
    if (type == S_IFLNK || (type == S_IFREG && !sink_)) return absl::OkStatus();

    // The flags hold even if the entry was swapped for a link or a pipe since it was examined.
    ASSIGN_OR_RETURN(const Fd file, OpenAt(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    if (type == S_IFDIR) return AddContent(file, path + "/");
    for (int64_t done = 0; done < size;) {
      ASSIGN_OR_RETURN(const std::string piece,
                       ReadAt(file, done, std::min<size_t>(size - done, limits::kChunkBytes)));
      if (piece.empty()) return absl::AbortedError(Quote(path) + " shrank while it was read");
      RETURN_IF_ERROR(Check(archive_write_data(archive_.get(), piece.data(), piece.size())));
      done += static_cast<int64_t>(piece.size());
    }
    return absl::OkStatus();
  }

  absl::Status WriteHeader(const Fd& folder, const std::string& name, const std::string& path,
                           const struct stat& info) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), info.st_mode & (S_IFMT | 0777));
    archive_entry_set_size(entry.get(), S_ISREG(info.st_mode) ? info.st_size : 0);
    archive_entry_set_mtime(entry.get(), info.st_mtime, 0);
    if (S_ISLNK(info.st_mode)) {
      std::string target(PATH_MAX, '\0');
      if (readlinkat(folder.get(), name.c_str(), target.data(), target.size()) < 0) {
        return ErrnoError("cannot read ", Quote(path));
      }
      archive_entry_set_symlink(entry.get(), target.c_str());
    }
    return Check(archive_write_header(archive_.get(), entry.get()));
  }

  const PackOptions& options_;
  const ByteSink& sink_;
  Budget budget_;
  absl::Status sent_;
  Archive archive_{archive_write_new(), archive_free};
};

class Unpacker {
 public:
  // Without a folder, entries are only checked.
  Unpacker(const ByteSource& source, const Fd* folder, const ArchiveLimits& limits,
           std::optional<Owner> owner)
      : source_(source), folder_(folder), owner_(owner), budget_(limits) {}

  absl::Status Run() {
    archive_read_support_format_tar(archive_.get());
    archive_read_support_filter_gzip(archive_.get());
    int result = archive_read_open(archive_.get(), this, nullptr, Read, nullptr);
    while (result >= ARCHIVE_WARN) {
      archive_entry* entry = nullptr;
      result = archive_read_next_header(archive_.get(), &entry);
      if (result == ARCHIVE_EOF) return received_;
      if (result >= ARCHIVE_WARN) RETURN_IF_ERROR(Take(entry));
    }
    return Failure(archive_.get(), received_);
  }

 private:
  static la_ssize_t Read(archive* /*handle*/, void* self, const void** data) {
    auto& unpacker = *static_cast<Unpacker*>(self);
    const absl::StatusOr<absl::string_view> piece = unpacker.source_();
    unpacker.received_.Update(piece.status());
    if (!piece.ok()) return -1;
    *data = piece->data();
    return static_cast<la_ssize_t>(piece->size());
  }

  absl::Status Take(archive_entry* entry) {
    const char* raw = archive_entry_pathname(entry);
    const std::string name = raw == nullptr ? "" : raw;
    RETURN_IF_ERROR(budget_.Spend(name, archive_entry_size(entry)));
    const mode_t type = archive_entry_filetype(entry);
    const bool allowed = S_ISREG(type) || S_ISDIR(type) ||
                         (S_ISLNK(type) && archive_entry_symlink(entry) != nullptr);
    if (!allowed || archive_entry_hardlink(entry) != nullptr) {
      return Invalid(Quote(name), " is not a file, a folder or a symbolic link");
    }
    fs::path path;
    for (const fs::path& part : fs::path(name)) {
      if (part == ".." || part == "/") return Invalid(Quote(name), " leads outside the folder");
      if (part == "." || part.empty()) continue;
      path /= part;
      if (links_.contains(path.native())) return Invalid(Quote(name), " leads through a link");
    }
    if (S_ISLNK(type)) links_.insert(path.native());
    return folder_ == nullptr ? absl::OkStatus() : Create(entry, path);
  }

  absl::Status Create(archive_entry* entry, const fs::path& path) {
    const mode_t type = archive_entry_filetype(entry);
    ASSIGN_OR_RETURN(
        const Fd parent,
        OpenFolderBeneath(*folder_, S_ISDIR(type) ? path : path.parent_path(), true, owner_));
    if (S_ISDIR(type)) return absl::OkStatus();
    const fs::path name = path.filename();
    if (S_ISLNK(type)) {
      if (symlinkat(archive_entry_symlink(entry), parent.get(), name.c_str()) != 0) {
        return ErrnoError("cannot create ", Quote(path.native()));
      }
    } else {
      ASSIGN_OR_RETURN(const Fd file,
                       OpenAt(parent, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW,
                              (archive_entry_perm(entry) & 0777) | 0600));
      if (archive_read_data_into_fd(archive_.get(), file.get()) < ARCHIVE_WARN) {
        return Failure(archive_.get(), received_);
      }
    }
    if (owner_ &&
        fchownat(parent.get(), name.c_str(), owner_->uid, owner_->gid, AT_SYMLINK_NOFOLLOW) != 0) {
      return ErrnoError("cannot change the owner of ", Quote(path.native()));
    }
    return absl::OkStatus();
  }

  const ByteSource& source_;
  const Fd* folder_;
  std::optional<Owner> owner_;
  Budget budget_;
  absl::Status received_;
  absl::flat_hash_set<std::string> links_;
  Archive archive_{archive_read_new(), archive_free};
};

}  // namespace

ArchiveLimits ContextLimits() { return {limits::kContextBytes, limits::kContextEntries}; }

absl::Status Pack(const Fd& folder, const PackOptions& options, const ByteSink& sink) {
  return Packer(options, sink).Run(folder);
}

absl::Status CheckFolder(const Fd& folder, const ArchiveLimits& limits) {
  return Pack(folder, {.limits = limits}, nullptr);
}

absl::Status Unpack(const ByteSource& source, const Fd& folder, const ArchiveLimits& limits,
                    std::optional<Owner> owner) {
  return Unpacker(source, &folder, limits, owner).Run();
}

absl::Status CheckArchive(absl::string_view archive, const ArchiveLimits& limits) {
  const ByteSource once = [&archive] { return std::exchange(archive, {}); };
  return Unpacker(once, nullptr, limits, std::nullopt).Run();
}

}  // namespace drover
