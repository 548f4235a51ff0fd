#pragma once

#include <absl/container/btree_set.h>

#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "common/model/reference.h"
#include "master/engine/engine.h"
#include "master/telemetry/feed.h"

namespace drover::telemetry {

// Tells watchers that something has changed, but not what. A watcher costs the same however busy
// the cluster is, since it hears at most once in each period. Thread-safe.
class ChangeNotifier {
 public:
  // Follows the engine's commits.
  explicit ChangeNotifier(engine::Engine& engine);

  // Reaches only those who watch this subject.
  void NotifyOnly(Reference subject);
  // Reaches the watchers of the whole cluster too.
  void Notify(const std::vector<Reference>& changed);
  // Reaches every watcher.
  void NotifyAll();

  // Without a subject, it watches the whole cluster.
  std::unique_ptr<Feed<v1::Done>> Open(std::optional<Reference> subject, Wake wake);

 private:
  class Watcher;

  void Flush();

  std::mutex mutex_;
  std::set<Watcher*> watchers_;
  // What has changed in this period.
  absl::btree_set<Reference> changed_;
  bool any_changed_ = false;
  bool all_changed_ = false;
  std::jthread thread_;
};

}  // namespace drover::telemetry
