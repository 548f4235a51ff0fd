#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <functional>
#include <limits>
#include <optional>

#include "common/os/file.h"
#include "common/os/file_tree.h"

// Tar archives of files, folders and symbolic links. Both directions stream in bounded memory
// and never follow a link.
namespace drover {

// Bounds on an archive's unpacked content.
struct ArchiveLimits {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  int64_t entries = std::numeric_limits<int64_t>::max();
};

ArchiveLimits ContextLimits();

// Writes to `sink` an archive of the entries that `fill` adds. After a failure the archive gets no
// end marker.
absl::Status WriteTar(const std::function<absl::Status(TreeSink&)>& fill, const ByteSink& sink,
                      bool gzip = false);

// Passes the entries of a plain or gzipped archive to `sink`. An entry that leads outside the
// archive's root, by its path or through a link, is an error. `skip`, if set, is called to advance
// the source by that many bytes, past content that the sink does not want.
absl::Status WalkTar(const ByteSource& source, TreeSink& sink, const ArchiveLimits& limits = {},
                     const std::function<void(int64_t)>& skip = nullptr);

struct PackOptions {
  bool gzip = false;
  ArchiveLimits limits;
  // Returns true for an entry to leave out.
  std::function<bool(const TreeEntry&)> skip;
};

// Packs the content of `folder`, in sorted order. Sockets, pipes and devices are left out.
absl::Status Pack(const Fd& folder, const PackOptions& options, const ByteSink& sink);

// Returns the error that Pack would give for exceeding the limits, without reading any file.
absl::Status CheckFolder(const Fd& folder, const ArchiveLimits& limits);

// Unpacks into `folder`. New files belong to `owner`, if that is set. An entry that would land
// outside the folder, by its path or through a link, is an error.
absl::Status Unpack(const ByteSource& source, const Fd& folder, const ArchiveLimits& limits,
                    std::optional<Owner> owner = std::nullopt);

// Returns the error that Unpack would give for this archive, without writing anything.
absl::Status CheckArchive(absl::string_view archive, const ArchiveLimits& limits);

}  // namespace drover
