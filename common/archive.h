#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <functional>
#include <limits>
#include <optional>

#include "common/file.h"

// Tar archives of files, folders and symbolic links. Both directions stream in bounded memory
// and never follow a link.
namespace drover {

using ByteSink = std::function<absl::Status(absl::string_view)>;
// Returns the next piece, which stays valid until the next call, or an empty one at the end.
using ByteSource = std::function<absl::StatusOr<absl::string_view>()>;

// Bounds on an archive's unpacked content.
struct ArchiveLimits {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  int64_t entries = std::numeric_limits<int64_t>::max();
};

ArchiveLimits ContextLimits();

struct PackOptions {
  bool gzip = false;
  ArchiveLimits limits;
  // Given a relative path and whether it is a folder, says whether to leave it out.
  std::function<bool(const std::string&, bool)> skip;
};

// Packs the content of `folder`, in sorted order. Sockets, pipes and devices are left out.
absl::Status Pack(const Fd& folder, const PackOptions& options, const ByteSink& sink);

// Reports whether Pack would find the folder beyond the limits, without reading any file.
absl::Status CheckFolder(const Fd& folder, const ArchiveLimits& limits);

// Unpacks into `folder`, giving what it makes to `owner` if there is one. An entry that would
// land outside the folder, by its path or through a link, is an error.
absl::Status Unpack(const ByteSource& source, const Fd& folder, const ArchiveLimits& limits,
                    std::optional<Owner> owner = std::nullopt);

// Reports what Unpack would refuse in an archive, without writing anything.
absl::Status CheckArchive(absl::string_view archive, const ArchiveLimits& limits);

}  // namespace drover
