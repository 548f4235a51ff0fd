#include "master/core/objects/object_table.h"

#include <algorithm>

#include "common/model/object_key.h"

namespace drover::core {
namespace {

// Returns a view into `key`, or of a constant. ObjectKey::Parse is too slow for a million objects.
std::string_view WorkspaceOfKey(std::string_view key) {
  const size_t first = key.find('/');
  const size_t last = key.rfind('/');
  if (first != last) return key.substr(first + 1, last - first - 1);
  return ObjectKey{std::string(key.substr(0, first))}.is_global() ? "" : kDefaultWorkspace;
}

}  // namespace

LiveObject& ObjectTable::FindOrAdd(const std::string& key) {
  const auto [entry, added] = objects_.try_emplace(key);
  if (added) by_workspace_.emplace(WorkspaceOfKey(entry->first), entry->first);
  return entry->second;
}

void ObjectTable::Discard(const std::string& key) {
  by_workspace_.erase({WorkspaceOfKey(key), key});
  objects_.erase(key);
}

void ObjectTable::Remove(LiveObject& object) {
  const std::string key = object.record.key();
  SetWakeTime(object, absl::InfiniteFuture());
  changes_.objects[key].Clear();
  Discard(key);
}

LiveObject* ObjectTable::Find(const std::string& key) {
  const auto found = objects_.find(key);
  return found == objects_.end() ? nullptr : &found->second;
}

std::vector<const LiveObject*> ObjectTable::List(const std::string& kind, const std::string& after,
                                                 size_t limit, const Scope& scope) const {
  const std::string prefix = kind.empty() ? "" : kind + "/";
  const std::string& start = std::max(prefix, after);
  std::vector<const LiveObject*> found;
  if (!scope) {
    for (auto position = objects_.upper_bound(start);
         position != objects_.end() && position->first.starts_with(prefix) && found.size() < limit;
         ++position)
      found.push_back(&position->second);
    return found;
  }

  // The first `limit` of all workspaces are among the first `limit` of each.
  std::set<std::string_view> workspaces(scope->begin(), scope->end());
  workspaces.insert("");
  std::set<std::string_view> keys;
  for (const std::string_view workspace : workspaces) {
    for (auto position = by_workspace_.upper_bound({workspace, start});
         position != by_workspace_.end() && position->first == workspace &&
         position->second.starts_with(prefix);
         ++position) {
      keys.insert(position->second);
      if (keys.size() > limit && keys.extract(std::prev(keys.end())).value() == position->second)
        break;
    }
  }
  for (const std::string_view key : keys) found.push_back(&objects_.find(key)->second);
  return found;
}

std::vector<LiveObject*> ObjectTable::Crons() {
  std::vector<LiveObject*> crons;
  for (const char* kind : {"batchcronjob", "cron", "cronjob"}) {
    for (const LiveObject* cron : List(kind)) crons.push_back(&at(cron->record.key()));
  }
  return crons;
}

bool ObjectTable::HasAnyIn(const std::string& workspace) const {
  const auto first = by_workspace_.lower_bound({workspace, ""});
  return first != by_workspace_.end() && first->first == workspace;
}

}  // namespace drover::core
