#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <vector>

namespace drover::core {

// The base of the tables of jobs, attempts and experiments. It holds entries by identifier, at
// stable addresses, and tracks which have changed since the last commit. A changed entry is copied
// only once, when the effects are taken.
template <typename Id, typename Entry>
class LiveTable {
 public:
  Entry& at(Id id) { return entries_.at(id); }
  const Entry& at(Id id) const { return entries_.at(id); }
  bool contains(Id id) const { return entries_.contains(id); }
  size_t size() const { return entries_.size(); }

  // Returns null if there is no live entry with this identifier.
  Entry* Find(Id id) {
    const auto found = entries_.find(id);
    return found == entries_.end() ? nullptr : &found->second;
  }
  const Entry* Find(Id id) const { return const_cast<LiveTable*>(this)->Find(id); }

  // The hash map's own order differs from run to run, and the core must be deterministic.
  std::vector<Id> SortedIds() const {
    std::vector<Id> ids;
    ids.reserve(entries_.size());
    for (const auto& entry : entries_) ids.push_back(entry.first);
    std::ranges::sort(ids);
    return ids;
  }

  // Identifiers are never reused, so every commit stores the last one issued.
  int64_t NewId() { return ++last_id_; }
  int64_t last_id() const { return last_id_; }
  void RestoreLastId(int64_t id) { last_id_ = id; }

 protected:
  void Erase(Id id) {
    changed_.erase(id);
    entries_.erase(id);
  }

  absl::node_hash_map<Id, Entry> entries_;
  absl::btree_set<Id> changed_;

 private:
  int64_t last_id_ = 0;
};

// The base of the tables of jobs and experiments. An entry is "unsettled" from the time that an
// event affects it until it has been reconciled.
template <typename Id, typename Entry>
class WorkTable : public LiveTable<Id, Entry> {
 public:
  // Marks the entry's record as changed, so that it will be stored and reconciled.
  void Touch(Entry& entry) {
    entry.record->set_revision(entry.record->revision() + 1);
    this->changed_.insert(entry.id());
    MarkUnsettled(entry.id());
  }

  void MarkUnsettled(Id id) { unsettled_.insert(id); }
  void MarkSettled(Id id) { unsettled_.erase(id); }
  // Returns the unsettled entry with the lowest identifier, or null if all are settled.
  Entry* FirstUnsettled() { return unsettled_.empty() ? nullptr : &this->at(*unsettled_.begin()); }

 private:
  absl::btree_set<Id> unsettled_;
};

}  // namespace drover::core
