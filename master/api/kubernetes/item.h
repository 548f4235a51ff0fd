#pragma once

#include <absl/time/time.h>

#include <functional>
#include <memory>
#include <mutex>
#include <variant>

#include "common/base/limits.h"
#include "drover/v1/api.pb.h"
#include "master/api/kubernetes/resources.h"
#include "master/api/kubernetes/wire/selector.h"

namespace drover::kubernetes_api {

// One Kubernetes object, ready to be selected and sent. Once it is made, it is thread-safe.
struct Item {
  using Cell = std::variant<Json, absl::Time>;

  // Takes the name, the labels and the rest from the object's `metadata`.
  explicit Item(const Json& metadata);

  // The order of lists.
  std::string Path() const { return name_space + "/" + name; }
  // Returns the whole object as JSON.
  std::string Text(const Resource& resource, const std::string& api_version) const;

  std::string name;
  std::string name_space;
  std::string uid;
  std::string version;
  std::string metadata_json;
  Labels labels;
  // For field selectors.
  Labels fields;
  // One for each of its resource's columns.
  std::vector<Cell> cells;
  // It changes whenever anything but the version does.
  size_t fingerprint = 0;
  // Makes the object without its kind and metadata. Tables, which most lists are, do not need it.
  std::function<std::string()> make_body;

  // Set for a pod.
  int64_t job = 0;
  int rank = 0;
  // The key of the named object that it comes from, if any.
  std::string key;

 private:
  mutable std::once_flag body_made_;
  mutable std::string body_;
};
using ItemPtr = std::shared_ptr<const Item>;
using Items = std::vector<ItemPtr>;

std::shared_ptr<Item> MakeItem(const Resource& resource, Json object);

// How much the copies of a role's template may take, in all of its pods together.
inline constexpr size_t kRepeatedTemplateBytes = 16 * limits::kMiB;

// The annotation with a secret's keys.
inline constexpr char kHiddenKeys[] = "drover/hidden-keys";

// What the items of one named object are made from.
struct Subject {
  v1::ObjectVersion version;
  v1::ObjectDetails details;
};

// These three are defined in objects.cc, pods.cc and events.cc.
ItemPtr ObjectItem(const Subject& subject);
Items PodItems(const std::shared_ptr<const Subject>& subject);
Items EventItems(const Subject& subject);
// Returns the event that says why a job or one of its pods waits.
ItemPtr WaitingEvent(const Json& involved, const std::string& explanation);

// Returns the manifest that would make the object again. A secret's lacks its values.
Json StoredManifest(const v1::ObjectDetails& details);
// Returns the metadata that the server adds to a named object.
Json ServerMetadata(const Subject& subject);
// Returns the object's apiVersion, kind, name, namespace and uid.
Json ReferenceTo(const Subject& subject);
std::string PodName(const v1::GetJobResponse& job, int rank);
// Whether the task waits to run again after this, its latest attempt, has ended by itself.
bool IsBackingOff(const v1::Task& task, const v1::Attempt& latest);
// A task's pod is made anew for each attempt, which counts from 1.
std::string PodUid(const v1::Job& job, int rank, int attempt);

// Returns a UUID that follows from the text.
std::string UidOf(const std::string& text);
std::string TimeText(const google::protobuf::Timestamp& time);

}  // namespace drover::kubernetes_api
