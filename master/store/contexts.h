#pragma once

#include <map>
#include <set>
#include <string>

#include "common/os/archive.h"
#include "master/store/audit.h"
#include "master/store/database.h"

// Context archives, stored once each under their SHA-256.
namespace drover::store {

// Stores an archive under `digest`, its SHA-256. It is kept for a day, and after that for as long
// as any work refers to it.
absl::Status WriteContext(Database& database, const std::string& digest, absl::string_view archive,
                          const std::string& owner, const AuditHandle& audit = nullptr);

// The users who have uploaded each context, by digest. A context that is not stored has no entry.
using Uploaders = std::map<std::string, std::set<std::string>>;
absl::StatusOr<Uploaders> ReadUploaders(Database& database, const std::set<std::string>& digests);

// Streams the archive into `sink`. Returns NOT_FOUND if there is no such context.
absl::Status ReadContext(Database& database, const std::string& digest, const ByteSink& sink);

// Keeps contexts from being deleted while an upload or a submission is about to refer to them.
// Thread-safe.
class ContextPins {
 public:
  // The context is pinned for as long as the result lives.
  std::shared_ptr<void> Pin(const std::string& digest);

  // Deletes the context, unless it is pinned, was uploaded recently, or is referred to by any work.
  absl::Status DropIfUnused(Database& database, const std::string& digest);

 private:
  std::mutex mutex_;
  std::multiset<std::string> pinned_;
};

}  // namespace drover::store
