// Watches, as streams of events.

#include <absl/strings/numbers.h>

#include "common/base/time.h"
#include "common/model/object_key.h"
#include "master/api/kubernetes/handlers.h"
#include "master/api/kubernetes/selection.h"

namespace drover::kubernetes_api {
namespace {

std::string EventLine(const char* type, const std::string& object) {
  return absl::StrCat(R"({"type":")", type, R"(","object":)", object, "}\n");
}

// Sends the differences between the items that a client has and the current ones.
class Watcher {
 public:
  Watcher(Exchange& x, Selection selection, absl::Time deadline)
      : x_(x.shared_from_this()),
        selection_(std::move(selection)),
        deadline_(deadline),
        since_(x.Flag("sendInitialEvents") || x.Query("resourceVersion") == "0"
                   ? ""
                   : x.Query("resourceVersion")) {}

  absl::Status Open() {
    if (!HasVersions(*x_->resource)) {
      ASSIGN_OR_RETURN(changes_, x_->requester.Open(v1::WatchChangesRequest(), x_->request.wake));
      return absl::OkStatus();
    }
    if (!since_.empty() && !absl::SimpleAtoi(since_, &since_number_))
      return Invalid("resourceVersion: must be a number");
    v1::WatchObjectsRequest request;
    *request.mutable_filter() = selection_.Filter();
    ASSIGN_OR_RETURN(objects_, x_->requester.Open(request, x_->request.wake));
    return absl::OkStatus();
  }

  // Appends what is ready, and returns whether more will follow.
  bool Poll(std::string& out) {
    const absl::StatusOr<bool> more = objects_ ? PollObjects(out) : PollUnversioned(out);
    // A caller at the limit of its calls is served at the next poll.
    if (absl::IsResourceExhausted(more.status())) return true;
    if (!more.ok())
      out += EventLine(
          "ERROR", StatusObject(more.status(), absl::IsOutOfRange(more.status()) ? 410 : 0).dump());
    return more.value_or(false) && SteadyNow() < deadline_;
  }

 private:
  // Replaces the items of one named object. `type_if_new` is the event for an item that this
  // watcher has not seen, or null if the client has it from an earlier list.
  void Update(const std::string& group, const Items& items, const char* type_if_new,
              std::string& out) {
    std::map<std::string, ItemPtr> before = std::move(sent_[group]);
    sent_.erase(group);
    for (const ItemPtr& item : items) {
      if (!selection_.Matches(*item)) continue;
      const auto known = before.extract(item->Path());
      const char* type = type_if_new;
      if (known && known.mapped()->uid != item->uid) {
        out += EventLine("DELETED", selection_.Format(known.mapped()));
        type = "ADDED";
      } else if (known) {
        type = known.mapped()->fingerprint == item->fingerprint ? nullptr : "MODIFIED";
      }
      if (type != nullptr) out += EventLine(type, selection_.Format(item));
      sent_[group][item->Path()] = item;
    }
    for (const auto& [path, item] : before) out += EventLine("DELETED", selection_.Format(item));
  }

  // Whether the client may have items that are gone, or that no longer match. Only a new list can
  // tell it which.
  bool MayHaveLostItems(const v1::ObjectVersion& object, const Rendering& now) const {
    if (object.create_version() > since_number_ || object.version() <= since_number_) return false;
    return (x_->resource->source == Resource::kPods &&
            std::ssize(now.items) < now.subject->details.job().job().tasks_size()) ||
           std::ranges::any_of(
               now.items, [&](const ItemPtr& item) { return selection_.MayHaveMatched(*item); });
  }

  void EndInitialEvents(const std::string& version, std::string& out) {
    if (std::exchange(begun_, true) || !x_->Flag("sendInitialEvents")) return;
    const Json metadata = {{"resourceVersion", version},
                           {"annotations", {{"k8s.io/initial-events-end", "true"}}}};
    out += EventLine(
        "BOOKMARK",
        Json{{"apiVersion", x_->ApiVersion()}, {"kind", x_->resource->kind}, {"metadata", metadata}}
            .dump());
  }

  absl::StatusOr<bool> PollObjects(std::string& out) {
    std::vector<v1::ObjectVersions> messages;
    ASSIGN_OR_RETURN(const bool more, objects_->Poll(messages));
    for (const v1::ObjectVersions& message : messages) {
      if (!begun_ && !since_.empty() && since_number_ < message.deletion_version())
        return absl::OutOfRangeError("too old resource version: " + since_);
      for (const v1::ObjectVersion& object : message.objects()) unsent_[object.key()] = object;
      version_ = message.version();
    }
    if (version_ == 0) return more;
    std::vector<v1::ObjectVersion> changed;
    changed.reserve(unsent_.size());
    for (const auto& [key, object] : unsent_) changed.push_back(object);
    std::ranges::sort(changed, {}, &v1::ObjectVersion::version);
    std::vector<v1::ObjectVersion> present = changed;
    std::erase_if(present, std::mem_fn(&v1::ObjectVersion::deleted));
    ASSIGN_OR_RETURN(const auto renderings,
                     x_->cache.Get(x_->requester, x_->resource->source, present));
    for (const auto& [key, rendering] : renderings) {
      if (!begun_ && MayHaveLostItems(unsent_.at(key), *rendering))
        return absl::OutOfRangeError("too old resource version: " + since_);
    }
    for (const v1::ObjectVersion& object : changed) {
      const auto found = renderings.find(object.key());
      const char* type = begun_ || object.create_version() > since_number_ ? "ADDED"
                         : object.version() > since_number_                ? "MODIFIED"
                                                                           : nullptr;
      Update(object.key(), found != renderings.end() ? found->second->items : Items(), type, out);
    }
    unsent_.clear();
    for (const ItemPtr& item : begun_ ? Items() : BuiltInItems(*x_->resource)) {
      const std::string key = ObjectKey::Of(x_->resource->word, item->name_space, item->name);
      if (!renderings.contains(key)) Update(key, {item}, since_.empty() ? "ADDED" : nullptr, out);
    }
    EndInitialEvents(absl::StrCat(version_), out);
    return more;
  }

  absl::StatusOr<bool> PollUnversioned(std::string& out) {
    std::vector<v1::Done> signals;
    ASSIGN_OR_RETURN(const bool more, changes_->Poll(signals));
    stale_ = stale_ || !signals.empty();
    // A busy cluster changes all the time, and listing its nodes takes long.
    if (!stale_ || SteadyNow() < next_listing_) return more;
    ASSIGN_OR_RETURN(const Items items, ListUnversioned(*x_));
    stale_ = false;
    next_listing_ = SteadyNow() + absl::Milliseconds(5) * items.size();
    const std::string version = VersionOfAll(items);
    Update("", items,
           begun_ || since_.empty() ? "ADDED"
           : since_ == version      ? nullptr
                                    : "MODIFIED",
           out);
    EndInitialEvents(version, out);
    return more;
  }

  const std::shared_ptr<Exchange> x_;
  const Selection selection_;
  const absl::Time deadline_;
  // The version that the client has, or "" if it has nothing.
  const std::string since_;
  int64_t since_number_ = 0;
  bool begun_ = false;
  // By the key of their named object, and then by path.
  std::map<std::string, std::map<std::string, ItemPtr>> sent_;

  // For a resource with versions.
  std::unique_ptr<telemetry::Feed<v1::ObjectVersions>> objects_;
  std::map<std::string, v1::ObjectVersion> unsent_;
  int64_t version_ = 0;
  // For any other.
  std::unique_ptr<telemetry::Feed<v1::Done>> changes_;
  bool stale_ = false;
  absl::Time next_listing_ = absl::InfinitePast();
};

}  // namespace

absl::StatusOr<HttpResponse> Watch(Exchange& x) {
  ASSIGN_OR_RETURN(Selection selection, Selection::Of(x));
  ASSIGN_OR_RETURN(const std::optional<int64_t> timeout, x.Number("timeoutSeconds"));
  const auto watcher = std::make_shared<Watcher>(
      x, std::move(selection),
      timeout > 0 ? SteadyNow() + absl::Seconds(*timeout) : absl::InfiniteFuture());
  RETURN_IF_ERROR(watcher->Open());
  return HttpResponse{.more = [watcher](std::string& out) -> absl::StatusOr<bool> {
    try {
      return watcher->Poll(out);
    } catch (const std::exception& error) {
      return absl::InternalError(error.what());
    }
  }};
}

}  // namespace drover::kubernetes_api
