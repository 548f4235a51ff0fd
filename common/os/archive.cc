#include "common/os/archive.h"

#include <absl/container/flat_hash_set.h>
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <memory>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"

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

// Prefers the callback's error, which says more than libarchive's message about it.
absl::Status ArchiveError(archive* handle, const absl::Status& callback) {
  if (!callback.ok()) return callback;
  const char* message = archive_error_string(handle);
  return Invalid("bad tar archive: ", ToText(message == nullptr ? "it is cut short" : message));
}

class TarWriter : public TreeSink {
 public:
  TarWriter(const ByteSink& sink, bool gzip) : sink_(sink) {
    archive_write_set_format_gnutar(archive_.get());
    if (gzip) {
      archive_write_add_filter_gzip(archive_.get());
      // Without a timestamp, the same folder gives the same bytes, and so the same digest.
      archive_write_set_options(archive_.get(), "gzip:!timestamp,gzip:compression-level=1");
    }
    archive_write_set_bytes_per_block(archive_.get(), limits::kChunkBytes);
    archive_write_set_bytes_in_last_block(archive_.get(), 1);
    archive_write_open(archive_.get(), this, nullptr, Send, nullptr);
  }

  absl::StatusOr<bool> Add(const TreeEntry& tree_entry) override {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), tree_entry.path.c_str());
    archive_entry_set_mode(entry.get(), tree_entry.mode);
    archive_entry_set_size(entry.get(), tree_entry.size);
    archive_entry_set_mtime(entry.get(), absl::ToTimeT(tree_entry.modified), 0);
    if (S_ISLNK(tree_entry.mode)) archive_entry_set_symlink(entry.get(), tree_entry.target.c_str());
    RETURN_IF_ERROR(Check(archive_write_header(archive_.get(), entry.get())));
    return true;
  }

  absl::Status Write(absl::string_view data) override {
    return Check(archive_write_data(archive_.get(), data.data(), data.size()));
  }

  // After a failure nothing more is sent. The archive is still closed, since libarchive would
  // otherwise leak its buffer.
  absl::Status Close(const absl::Status& outcome) {
    sink_status_.Update(outcome);
    return Check(archive_write_close(archive_.get()));
  }

 private:
  static la_ssize_t Send(archive* /*handle*/, void* self, const void* data, size_t size) {
    auto& writer = *static_cast<TarWriter*>(self);
    if (writer.sink_status_.ok())
      writer.sink_status_ = writer.sink_({static_cast<const char*>(data), size});
    return writer.sink_status_.ok() ? static_cast<la_ssize_t>(size) : -1;
  }

  absl::Status Check(int64_t result) const {
    return result < ARCHIVE_WARN || !sink_status_.ok() ? ArchiveError(archive_.get(), sink_status_)
                                                       : absl::OkStatus();
  }

  const ByteSink& sink_;
  absl::Status sink_status_;
  Archive archive_{archive_write_new(), archive_free};
};

class TarReader {
 public:
  TarReader(const ByteSource& source, TreeSink& sink, const ArchiveLimits& limits,
            const std::function<void(int64_t)>& skip)
      : source_(source), skip_(skip), sink_(sink), budget_(limits) {}

  absl::Status Run() {
    archive_read_support_format_tar(archive_.get());
    archive_read_support_filter_gzip(archive_.get());
    int result =
        archive_read_open2(archive_.get(), this, nullptr, Read, skip_ ? Skip : nullptr, nullptr);
    while (result >= ARCHIVE_WARN) {
      archive_entry* entry = nullptr;
      result = archive_read_next_header(archive_.get(), &entry);
      if (result == ARCHIVE_EOF) return source_status_;
      if (result >= ARCHIVE_WARN) RETURN_IF_ERROR(ReadEntry(entry));
    }
    return ArchiveError(archive_.get(), source_status_);
  }

 private:
  static la_ssize_t Read(archive* /*handle*/, void* self, const void** data) {
    auto& reader = *static_cast<TarReader*>(self);
    const absl::StatusOr<absl::string_view> piece = reader.source_();
    reader.source_status_.Update(piece.status());
    if (!piece.ok()) return -1;
    *data = piece->data();
    return static_cast<la_ssize_t>(piece->size());
  }

  static la_int64_t Skip(archive* /*handle*/, void* self, la_int64_t bytes) {
    static_cast<TarReader*>(self)->skip_(bytes);
    return bytes;
  }

  absl::Status ReadEntry(archive_entry* header) {
    const char* raw = archive_entry_pathname(header);
    const std::string name = raw == nullptr ? "" : raw;
    RETURN_IF_ERROR(budget_.Spend(name, archive_entry_size(header)));
    const mode_t type = archive_entry_filetype(header);
    const bool allowed = S_ISREG(type) || S_ISDIR(type) ||
                         (S_ISLNK(type) && archive_entry_symlink(header) != nullptr);
    if (!allowed || archive_entry_hardlink(header) != nullptr) {
      return Invalid(Quote(name), " is not a file, a folder or a symbolic link");
    }
    fs::path path;
    for (const fs::path& part : fs::path(name)) {
      if (part == ".." || part == "/") return Invalid(Quote(name), " leads outside the folder");
      if (part == "." || part.empty()) continue;
      path /= part;
      if (links_.contains(path.native())) return Invalid(Quote(name), " leads through a link");
    }
    if (path.empty()) return S_ISDIR(type) ? absl::OkStatus() : Invalid("an entry has no name");
    if (S_ISLNK(type)) links_.insert(path.native());
    const TreeEntry entry = {.path = path,
                             .mode = type | (archive_entry_perm(header) & 0777),
                             .size = S_ISREG(type) ? archive_entry_size(header) : 0,
                             .modified = absl::FromTimeT(archive_entry_mtime(header)),
                             .target = S_ISLNK(type) ? archive_entry_symlink(header) : ""};
    ASSIGN_OR_RETURN(const bool wanted, sink_.Add(entry));
    for (int64_t left = wanted ? entry.size : 0; left > 0;) {
      piece_.assign(std::min<size_t>(left, limits::kChunkBytes), '\0');
      // libarchive returns no data for a hole at the end of a sparse file, so the zeros are written
      // instead.
      const la_ssize_t size = archive_read_data(archive_.get(), piece_.data(), piece_.size());
      if (size < 0) return ArchiveError(archive_.get(), source_status_);
      if (size > 0) piece_.resize(size);
      RETURN_IF_ERROR(sink_.Write(piece_));
      left -= std::ssize(piece_);
    }
    return absl::OkStatus();
  }

  const ByteSource& source_;
  const std::function<void(int64_t)>& skip_;
  TreeSink& sink_;
  Budget budget_;
  absl::Status source_status_;
  std::string piece_;
  absl::flat_hash_set<std::string> links_;
  Archive archive_{archive_read_new(), archive_free};
};

}  // namespace

ArchiveLimits ContextLimits() { return {limits::kContextBytes, limits::kContextEntries}; }

absl::Status WriteTar(const std::function<absl::Status(TreeSink&)>& fill, const ByteSink& sink,
                      bool gzip) {
  TarWriter writer(sink, gzip);
  return writer.Close(fill(writer));
}

absl::Status WalkTar(const ByteSource& source, TreeSink& sink, const ArchiveLimits& limits,
                     const std::function<void(int64_t)>& skip) {
  return TarReader(source, sink, limits, skip).Run();
}

absl::Status Pack(const Fd& folder, const PackOptions& options, const ByteSink& sink) {
  Budget budget(options.limits);
  const auto fill = [&](TreeSink& tar) {
    TreeFilter filter(
        [&](const TreeEntry& entry) -> absl::StatusOr<bool> {
          if (options.skip && options.skip(entry)) return false;
          RETURN_IF_ERROR(budget.Spend(entry.path, entry.size));
          return tar.Add(entry);
        },
        &tar);
    return WalkFolder(folder, filter);
  };
  return WriteTar(fill, sink, options.gzip);
}

absl::Status CheckFolder(const Fd& folder, const ArchiveLimits& limits) {
  Budget budget(limits);
  TreeFilter counter([&](const TreeEntry& entry) -> absl::StatusOr<bool> {
    RETURN_IF_ERROR(budget.Spend(entry.path, entry.size));
    return entry.is_folder();
  });
  return WalkFolder(folder, counter);
}

absl::Status Unpack(const ByteSource& source, const Fd& folder, const ArchiveLimits& limits,
                    std::optional<Owner> owner) {
  FolderWriter writer(folder, {.owner = owner});
  return WalkTar(source, writer, limits);
}

absl::Status CheckArchive(absl::string_view archive, const ArchiveLimits& limits) {
  TreeFilter discard([](const TreeEntry& /*entry*/) { return false; });
  return WalkTar([&archive] { return std::exchange(archive, {}); }, discard, limits);
}

}  // namespace drover
