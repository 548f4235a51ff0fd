#pragma once

#include "master/core/timer_queue.h"
#include "master/core/types.h"

namespace drover::core {

struct LiveObject {
  v1::Object record;
  absl::Time wake_time = absl::InfiniteFuture();
};

// The objects, by key. A query for one kind or workspace does not scan the objects of others.
class ObjectTable {
 public:
  explicit ObjectTable(Records& changes) : changes_(changes) {}

  // Returns the object with this key. If it is new, the caller must fill in its record, and then
  // call either Touch or Discard.
  LiveObject& FindOrAdd(const std::string& key);
  // Adds the object's record to the changes.
  void Touch(const LiveObject& object) { changes_.objects[object.record.key()] = object.record; }
  // Undoes FindOrAdd for an object that was never touched.
  void Discard(const std::string& key);
  // Removes the object from memory and from the store.
  void Remove(LiveObject& object);

  LiveObject& at(const std::string& key) { return objects_.at(key); }
  // Returns null if there is no such object.
  LiveObject* Find(const std::string& key);
  size_t size() const { return objects_.size(); }

  // Returns up to `limit` objects whose keys sort after `after`, in order. An empty `kind` means
  // all kinds. Objects that belong to no workspace are in every scope.
  std::vector<const LiveObject*> List(const std::string& kind, const std::string& after = "",
                                      size_t limit = SIZE_MAX, const Scope& scope = {}) const;
  std::vector<LiveObject*> Crons();
  bool HasAnyIn(const std::string& workspace) const;

  void SetWakeTime(LiveObject& object, absl::Time time) {
    timers_.Set(object.record.key(), object.wake_time, time);
  }
  const TimerQueue<std::string>& timers() const { return timers_; }

 private:
  Records& changes_;
  std::map<std::string, LiveObject, std::less<>> objects_;
  // A workspace, which is empty for a global object, and a view of a key of `objects_`.
  absl::btree_set<std::pair<std::string_view, std::string_view>> by_workspace_;
  TimerQueue<std::string> timers_;
};

}  // namespace drover::core
