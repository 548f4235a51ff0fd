#include "master/engine/engine.h"

#include <latch>

#include "common/base/limits.h"
#include "master/telemetry/watch_broadcaster.h"
#include "tests/support/catch.h"
#include "tests/support/memory_store.h"
#include "tests/support/specs.h"

namespace drover::engine {
namespace {

TEST_CASE("with the core behind, users are refused and agents are not", "[master/engine]") {
  std::latch stalled(1);
  std::latch released(1);
  std::latch committed(limits::kQueuedEvents + 1);
  size_t applied = 0;
  Engine engine({{{.name = "default"}}}, test::MemoryStore().Read(),
                {.commit = [](const core::Records&, const auto&) { return absl::OkStatus(); },
                 .probe = absl::OkStatus});
  engine.Start();
  engine.Post([&](core::Core&) {
    stalled.count_down();
    released.wait();
  });
  stalled.wait();

  const auto apply = [&](core::Core&) { ++applied; };
  const auto on_commit = [&](const absl::Status& = {}) { committed.count_down(); };
  size_t accepted = 0;
  while (accepted <= limits::kQueuedEvents && engine.TryPost(apply, on_commit).ok()) ++accepted;
  CHECK(absl::IsResourceExhausted(engine.TryPost(apply, on_commit)));
  engine.Post(apply, on_commit);
  released.count_down();

  // One place in the queue may have gone to the engine's own event for a finished commit.
  REQUIRE((accepted == limits::kQueuedEvents || accepted == limits::kQueuedEvents - 1));
  committed.count_down(static_cast<ptrdiff_t>(limits::kQueuedEvents - accepted));
  committed.wait();
  CHECK(applied == accepted + 1);
}

TEST_CASE("a long commit is no outage for as long as its statements return", "[master/engine]") {
  std::promise<Engine*> engine_created;
  const std::shared_future<Engine*> engine_future = engine_created.get_future();
  std::promise<bool> revived;
  std::future<bool> is_revived = revived.get_future();
  std::once_flag once;
  const auto commit = [&](const core::Records&, const std::function<void()>& progress) {
    std::call_once(once, [&] {
      while (engine_future.get()->serving())
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      progress();
      revived.set_value(engine_future.get()->serving());
    });
    return absl::OkStatus();
  };
  Engine engine({{{.name = "default"}}}, test::MemoryStore().Read(), {commit, absl::OkStatus});
  engine.Start();
  engine_created.set_value(&engine);
  v1::Hello hello;
  *hello.mutable_info() = test::Agent("node", 1);
  engine.Post([hello](core::Core& core) { core.Connect(SessionId{1}, hello).IgnoreError(); });
  CHECK(is_revived.get());
}

TEST_CASE("a leader shows that it is alive while a subscriber takes long", "[master/engine]") {
  BlockingQueue<bool> probes;
  const auto probe = [&] {
    probes.Put(true);
    return absl::OkStatus();
  };
  Engine engine({{{.name = "default"}}}, test::MemoryStore().Read(),
                {.commit = [](const core::Records&, const auto&) { return absl::OkStatus(); },
                 .probe = probe});
  size_t seen = 0;
  engine.Subscribe([&](core::Effects&) {
    probes.Take(absl::ZeroDuration());
    seen = probes.Take(absl::Minutes(1)).value_or(std::deque<bool>()).size();
  });
  engine.Start();
  std::latch done(1);
  engine.Post(nullptr, [&] { done.count_down(); });
  done.wait();
  engine.Stop();
  CHECK(seen > 0);
}

TEST_CASE("a watcher that falls too far behind is told so, and the others miss nothing",
          "[master/engine]") {
  Engine engine({}, {}, {.probe = absl::OkStatus});
  telemetry::WatchBroadcaster broadcaster(engine);
  telemetry::WatchBroadcaster::Subscription slow(broadcaster, {}, [] {});
  telemetry::WatchBroadcaster::Subscription quick(broadcaster, {}, [] {});
  const auto publish = [&](int64_t first, int64_t last) {
    core::Records changes;
    for (int64_t id = first; id <= last; ++id) changes.jobs[JobId{id}].set_id(id);
    broadcaster.Publish(changes, last);
  };
  publish(1, limits::kUnreadChanges);
  const telemetry::WatchBroadcaster::WatchEvents events = quick.Take();
  CHECK(events.jobs.size() == limits::kUnreadChanges);
  CHECK_FALSE(events.overflowed);

  publish(limits::kUnreadChanges + 1, limits::kUnreadChanges + 1);
  CHECK(slow.Take().overflowed);
  CHECK(quick.Take().jobs.size() == 1);
}

}  // namespace
}  // namespace drover::engine
