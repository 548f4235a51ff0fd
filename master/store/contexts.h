#pragma once

#include <map>
#include <set>
#include <string>

#include "common/os/archive.h"
#include "master/store/audit.h"
#include "master/store/database.h"

// Context archives, stored once each under their SHA-256.
namespace drover::store {

// `digest` is the archive's. It stays for a day, and then for as long as any work has it.
absl::Status WriteContext(Database& database, const std::string& digest, absl::string_view archive,
                          const std::string& owner, const AuditHandle& audit = nullptr);

// For those of these contexts that are stored: who has uploaded each.
using Uploaders = std::map<std::string, std::set<std::string>>;
absl::StatusOr<Uploaders> ReadUploaders(Database& database, const std::set<std::string>& digests);

// NOT_FOUND if there is none.
absl::Status ReadContext(Database& database, const std::string& digest, const ByteSink& sink);

// Keeps contexts from being deleted while an upload or a submission is about to refer to them.
// Thread-safe.
class ContextPins {
 public:
  // The context is pinned for as long as the result lives.
  std::shared_ptr<void> Pin(const std::string& digest);

  // Does nothing while it is pinned, or if any work has it.
  absl::Status DropIfUnused(Database& database, const std::string& digest);

 private:
  std::mutex mutex_;
  std::multiset<std::string> pinned_;
};

}  // namespace drover::store
