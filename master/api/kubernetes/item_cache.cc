#include "master/api/kubernetes/item_cache.h"

#include "common/base/limits.h"

namespace drover::kubernetes_api {
namespace {

constexpr size_t kCacheBytes = 256 * limits::kMiB;
constexpr size_t kItemBytes = 2 * limits::kKiB;
constexpr size_t kBatchSize = 200;

size_t SizeOf(const Rendering& rendering) {
  const v1::ObjectDetails& details = rendering.subject->details;
  size_t bytes = 3 * details.ByteSizeLong();
  for (const ItemPtr& item : rendering.items) bytes += kItemBytes + 2 * item->metadata_json.size();
  // Each pod may come to hold a copy of its template.
  for (const v1::Role& role : details.job().spec().roles())
    bytes += std::min(role.ByteSizeLong() * role.replicas(), kRepeatedTemplateBytes);
  return bytes;
}

}  // namespace

std::shared_ptr<const Rendering> ItemCache::Find(Resource::Source source,
                                                 const v1::ObjectVersion& version) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(Key(version.key(), source, version.own()));
  if (found == entries_.end()) return nullptr;
  const v1::ObjectVersion& cached = found->second->subject->version;
  return cached.create_version() == version.create_version() &&
                 cached.version() >= version.version()
             ? found->second
             : nullptr;
}

std::shared_ptr<const Rendering> ItemCache::Add(Resource::Source source, Subject subject) {
  const auto shared = std::make_shared<const Subject>(std::move(subject));
  auto rendering = std::make_shared<const Rendering>(
      Rendering{shared, source == Resource::kPods     ? PodItems(shared)
                        : source == Resource::kEvents ? EventItems(*shared)
                                                      : Items{ObjectItem(*shared)}});
  const std::lock_guard lock(mutex_);
  if (bytes_ > kCacheBytes) {
    entries_.clear();
    bytes_ = 0;
  }
  auto& entry = entries_[Key(shared->version.key(), source, shared->version.own())];
  bytes_ += SizeOf(*rendering) - (entry != nullptr ? SizeOf(*entry) : 0);
  return entry = std::move(rendering);
}

absl::StatusOr<std::map<std::string, std::shared_ptr<const Rendering>>> ItemCache::Get(
    const service::Requester& requester, Resource::Source source,
    const std::vector<v1::ObjectVersion>& versions) {
  std::map<std::string, std::shared_ptr<const Rendering>> found;
  const auto is_cached = [&](const v1::ObjectVersion& version) {
    std::shared_ptr<const Rendering> cached = Find(source, version);
    return cached != nullptr && found.emplace(version.key(), std::move(cached)).second;
  };
  std::vector<v1::ObjectVersion> missing;
  std::ranges::remove_copy_if(versions, std::back_inserter(missing), is_cached);
  for (size_t first = 0; first < missing.size(); first += kBatchSize) {
    const std::lock_guard lock(loading_[absl::HashOf(missing[first].key()) % loading_.size()]);
    v1::DescribeObjectsRequest request;
    std::map<std::string, v1::ObjectVersion> wanted;
    for (size_t i = first; i < std::min(first + kBatchSize, missing.size()); ++i) {
      if (is_cached(missing[i])) continue;
      request.add_keys(missing[i].key());
      wanted[missing[i].key()] = missing[i];
    }
    if (wanted.empty()) continue;
    ASSIGN_OR_RETURN(v1::DescribeObjectsResponse response, requester.Call(request));
    for (v1::ObjectDetails& details : *response.mutable_objects()) {
      const std::string key = details.object().key();
      v1::ObjectVersion& version = wanted.at(key);
      // The name may have passed to another user since its version was read.
      version.set_own(!details.object().revision().empty());
      found[key] = Add(source, {version, std::move(details)});
    }
  }
  return found;
}

}  // namespace drover::kubernetes_api
