#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "common/model/object_key.h"
#include "master/auth/rights.h"
#include "master/engine/engine.h"
#include "master/telemetry/feed.h"

namespace drover::telemetry {

// Knows in which commit each named object last changed. A change to a job counts as one to its
// name. Watchers are told on a thread of the index's own, so their number does not delay commits.
// Thread-safe.
class ObjectIndex {
 public:
  // The engine must not have been started.
  explicit ObjectIndex(engine::Engine& engine);

  // These two cover only what the caller may see.
  absl::StatusOr<v1::ObjectVersions> List(const auth::Caller& caller,
                                          const v1::ObjectFilter& filter) const;
  std::unique_ptr<Feed<v1::ObjectVersions>> Watch(const auth::Caller& caller,
                                                  const v1::ObjectFilter& filter, Wake wake);

 private:
  class Watcher;

  struct Entry {
    ObjectKey key;
    std::string owner;
    int64_t job = 0;
    int64_t version = 0;
    int64_t create_version = 0;
    bool deleted = false;
  };

  static bool Matches(const auth::Caller& caller, const v1::ObjectFilter& filter,
                      const ObjectKey& key);
  static v1::ObjectVersion VersionFor(const auth::Caller& caller, const std::string& key,
                                      const Entry& entry);
  // An empty record means that the object has been deleted. Needs `mutex_`.
  void Record(const std::string& key, const v1::Object& object);
  void Publish(const core::Records& changes, int64_t commit);
  void TellWatchers();

  mutable std::mutex mutex_;
  bool loaded_ = false;
  const int64_t first_version_;
  int64_t version_;
  std::map<std::string, Entry> entries_;
  absl::flat_hash_map<int64_t, std::string> keys_by_job_;
  // By kind and workspace.
  std::map<std::pair<std::string, std::string>, int64_t> deletions_;
  // What the watchers have yet to be told.
  std::map<std::string, Entry> untold_;

  // Guards the watchers, and what each has yet to read.
  std::mutex watchers_mutex_;
  std::set<Watcher*> watchers_;
  std::jthread thread_;
};

}  // namespace drover::telemetry
