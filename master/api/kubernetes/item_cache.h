#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <mutex>

#include "master/api/kubernetes/item.h"
#include "master/service/requester.h"

namespace drover::kubernetes_api {

// The items of one named object, in one of its resources.
struct Rendering {
  std::shared_ptr<const Subject> subject;
  Items items;
};

// Keeps the items of each named object's latest version, so that many lists and watches read and
// convert it once. An owner's view and the view of all others are kept apart. Thread-safe.
class ItemCache {
 public:
  // `versions` must come from a call that `requester` has made, since that is what shows that it
  // may see them. Returns the items by key. An object that no longer exists is left out.
  absl::StatusOr<std::map<std::string, std::shared_ptr<const Rendering>>> Get(
      const service::Requester& requester, Resource::Source source,
      const std::vector<v1::ObjectVersion>& versions);

 private:
  using Key = std::tuple<std::string, Resource::Source, bool>;

  std::shared_ptr<const Rendering> Find(Resource::Source source, const v1::ObjectVersion& version);
  std::shared_ptr<const Rendering> Add(Resource::Source source, Subject subject);

  std::mutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<const Rendering>> entries_;
  // An estimate for all that has been added since the cache was last emptied.
  size_t bytes_ = 0;
  // All watchers of an object miss it at the same moment. One loads it, and the others wait here.
  std::array<std::mutex, 16> loading_;
};

}  // namespace drover::kubernetes_api
