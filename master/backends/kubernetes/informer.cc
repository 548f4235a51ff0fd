#include "master/backends/kubernetes/informer.h"

#include <absl/container/flat_hash_set.h>
#include <absl/random/random.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/time.h"
#include "common/net/http_client.h"
#include "master/backends/kubernetes/fields.h"

namespace drover::kubernetes {
namespace {

constexpr int kPageSize = 250;
constexpr absl::Duration kMinBackoff = absl::Milliseconds(100);
constexpr absl::Duration kMaxBackoff = absl::Seconds(5);

class Informer {
 public:
  Informer(Client& client, const std::string& kind, const InformerHandlers& handlers)
      : client_(client), path_("/api/v1/" + kind), handlers_(handlers) {}

  absl::Status Step() {
    if (version_.empty()) RETURN_IF_ERROR(List());
    absl::Status ended = client_.Watch(path_ + "?resourceVersion=" + UrlEscape(version_),
                                       [this](const Json& event) { HandleEvent(event); });
    // A server that was restored from a backup, or lags behind another, calls our version too
    // large. Like a version that is too old, that needs a new list.
    if (absl::IsOutOfRange(ended) ||
        absl::StrContains(ended.message(), "Too large resource version"))
      version_.clear();
    if (ended.ok()) handlers_.on_status(ended);
    return ended;
  }

 private:
  absl::Status List() {
    absl::flat_hash_set<std::string> missing = known_;
    Json page;
    do {
      ASSIGN_OR_RETURN(
          page, client_.Call("GET", absl::StrCat(path_, "?limit=", kPageSize, "&continue=",
                                                 UrlEscape(TextAt(page, "/metadata/continue")))));
      if (TextAt(page, "/metadata/resourceVersion").empty())
        return absl::UnavailableError("the answer is not a list");
      for (const Json& object : Field(page, "/items")) {
        missing.erase(*known_.insert(KeyOf(object)).first);
        handlers_.changed(object);
      }
    } while (!TextAt(page, "/metadata/continue").empty());
    for (const std::string& key : missing) Forget(key);
    version_ = TextAt(page, "/metadata/resourceVersion");
    handlers_.on_status(absl::OkStatus());
    return absl::OkStatus();
  }

  void HandleEvent(const Json& event) {
    const Json& object = Field(event, "/object");
    const std::string type = TextAt(event, "/type");
    version_ = TextAt(object, "/metadata/resourceVersion");
    handlers_.on_status(absl::OkStatus());
    if (type == "BOOKMARK") return;
    known_.insert(KeyOf(object));
    handlers_.changed(object);
    if (type == "DELETED") Forget(KeyOf(object));
  }

  void Forget(const std::string& key) {
    known_.erase(key);
    handlers_.gone(key);
  }

  Client& client_;
  const std::string path_;
  const InformerHandlers& handlers_;
  absl::flat_hash_set<std::string> known_;
  // The resource version to watch from. Empty if the objects must be listed again.
  std::string version_;
};

}  // namespace

std::string KeyOf(const Json& object) {
  const std::string name_space = TextAt(object, "/metadata/namespace");
  return (name_space.empty() ? "" : name_space + "/") + TextAt(object, "/metadata/name");
}

void RunInformer(Client& client, const std::string& kind, const InformerHandlers& handlers) {
  Informer informer(client, kind, handlers);
  absl::BitGen random;
  for (absl::Duration backoff = kMinBackoff;;) {
    const absl::Time began = SteadyNow();
    const absl::Status ended = informer.Step();
    if (!ended.ok() && !absl::IsOutOfRange(ended)) handlers.on_status(ended);
    backoff = SteadyNow() - began > kMaxBackoff ? kMinBackoff : std::min(2 * backoff, kMaxBackoff);
    absl::SleepFor(backoff * absl::Uniform(random, 0.5, 1.0));
  }
}

}  // namespace drover::kubernetes
