#include "master/kubernetes/mirror.h"

#include <absl/container/flat_hash_set.h>
#include <absl/random/random.h>
#include <absl/strings/match.h>
#include <absl/time/clock.h>

#include "common/status.h"
#include "common/time.h"
#include "master/kubernetes/fields.h"

namespace drover::kubernetes {
namespace {

constexpr int kPageSize = 250;
constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(5);

class Follower {
 public:
  Follower(Client& client, const std::string& kind, const Reflection& reflection)
      : client_(client), path_("/api/v1/" + kind), reflection_(reflection) {}

  absl::Status Step() {
    if (version_.empty()) RETURN_IF_ERROR(List());
    absl::Status ended = client_.Watch(path_ + "?resourceVersion=" + UrlEscape(version_),
                                       [this](const Json& event) { Take(event); });
    // A server that was restored, or is behind another, does not have a later version either.
    if (absl::IsOutOfRange(ended) ||
        absl::StrContains(ended.message(), "Too large resource version"))
      version_.clear();
    if (ended.ok()) reflection_.current(ended);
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
        reflection_.changed(object);
      }
    } while (!TextAt(page, "/metadata/continue").empty());
    for (const std::string& key : missing) Forget(key);
    version_ = TextAt(page, "/metadata/resourceVersion");
    reflection_.current(absl::OkStatus());
    return absl::OkStatus();
  }

  void Take(const Json& event) {
    const Json& object = Field(event, "/object");
    const std::string type = TextAt(event, "/type");
    version_ = TextAt(object, "/metadata/resourceVersion");
    reflection_.current(absl::OkStatus());
    if (type == "BOOKMARK") return;
    known_.insert(KeyOf(object));
    reflection_.changed(object);
    if (type == "DELETED") Forget(KeyOf(object));
  }

  void Forget(const std::string& key) {
    known_.erase(key);
    reflection_.gone(key);
  }

  Client& client_;
  const std::string path_;
  const Reflection& reflection_;
  absl::flat_hash_set<std::string> known_;
  // Empty if it must list again.
  std::string version_;
};

}  // namespace

std::string KeyOf(const Json& object) {
  const std::string name_space = TextAt(object, "/metadata/namespace");
  return (name_space.empty() ? "" : name_space + "/") + TextAt(object, "/metadata/name");
}

void Mirror(Client& client, const std::string& kind, const Reflection& reflection) {
  Follower follower(client, kind, reflection);
  absl::BitGen random;
  for (absl::Duration pause = kFirstPause;;) {
    const absl::Time began = SteadyNow();
    const absl::Status ended = follower.Step();
    if (!ended.ok() && !absl::IsOutOfRange(ended)) reflection.current(ended);
    pause = SteadyNow() - began > kLongestPause ? kFirstPause : std::min(2 * pause, kLongestPause);
    absl::SleepFor(pause * absl::Uniform(random, 0.5, 1.0));
  }
}

}  // namespace drover::kubernetes
