#include "master/telemetry/object_index.h"

#include <absl/algorithm/container.h>

#include "common/base/time.h"

namespace drover::telemetry {

class ObjectIndex::Watcher : public Feed<v1::ObjectVersions> {
 public:
  Watcher(ObjectIndex& index, auth::Caller caller, v1::ObjectFilter filter, Wake wake)
      : index_(index),
        caller_(std::move(caller)),
        filter_(std::move(filter)),
        wake_(std::move(wake)) {
    const std::lock_guard lock(index_.watchers_mutex_);
    index_.watchers_.insert(this);
  }
  ~Watcher() override {
    const std::lock_guard lock(index_.watchers_mutex_);
    index_.watchers_.erase(this);
  }

  absl::StatusOr<bool> Poll(std::vector<v1::ObjectVersions>& out) override {
    if (!first_version_) {
      ASSIGN_OR_RETURN(out.emplace_back(), index_.List(caller_, filter_));
      first_version_ = out[0].version();
      return true;
    }
    v1::ObjectVersions changes;
    const std::lock_guard lock(index_.watchers_mutex_);
    for (auto& [key, object] : std::exchange(unread_, {})) {
      if (object.version() > *first_version_) *changes.add_objects() = std::move(object);
    }
    changes.set_version(unread_version_);
    if (!changes.objects().empty()) out.push_back(std::move(changes));
    return true;
  }

  void Tell(const std::map<std::string, Entry>& changes, int64_t version) {
    for (const auto& [key, entry] : changes) {
      if (Matches(caller_, filter_, entry.key)) unread_[key] = VersionFor(caller_, key, entry);
    }
    unread_version_ = version;
    if (!unread_.empty()) wake_();
  }

 private:
  ObjectIndex& index_;
  const auth::Caller caller_;
  const v1::ObjectFilter filter_;
  const Wake wake_;
  std::optional<int64_t> first_version_;
  std::map<std::string, v1::ObjectVersion> unread_;
  int64_t unread_version_ = 0;
};

ObjectIndex::ObjectIndex(engine::Engine& engine)
    // Zero is no version in Kubernetes, so versions are one above the numbers of commits.
    : first_version_(engine.last_commit() + 1),
      version_(first_version_),
      thread_([this](const std::stop_token& stop) {
        while (SleepUnlessStopped(stop, absl::Milliseconds(200))) TellWatchers();
      }) {
  engine.Post([this](core::Core& core) {
    const std::vector<v1::Object> objects = core.Objects("", "", INT32_MAX);
    const std::lock_guard lock(mutex_);
    for (const v1::Object& object : objects) Record(object.key(), object);
    loaded_ = true;
  });
  engine.Subscribe([this, &engine](core::Effects& effects) {
    Publish(effects.changes, engine.last_commit() + 1);
  });
}

bool ObjectIndex::Matches(const auth::Caller& caller, const v1::ObjectFilter& filter,
                          const ObjectKey& key) {
  if (!filter.kinds().empty() && !absl::c_linear_search(filter.kinds(), key.kind)) return false;
  if (!filter.name().empty() &&
      (filter.name_continues() ? !filter.name().starts_with(key.name) : filter.name() != key.name))
    return false;
  return key.is_global() || ((filter.workspace().empty() || filter.workspace() == key.workspace) &&
                             caller.rights->May(config::kView, key.workspace));
}

v1::ObjectVersion ObjectIndex::VersionFor(const auth::Caller& caller, const std::string& key,
                                          const Entry& entry) {
  v1::ObjectVersion object;
  object.set_key(key);
  object.set_version(entry.version);
  object.set_create_version(entry.create_version);
  object.set_deleted(entry.deleted);
  object.set_own(caller.rights->admin() || caller.name == entry.owner);
  return object;
}

void ObjectIndex::Record(const std::string& key, const v1::Object& object) {
  const auto [found, is_new] = entries_.try_emplace(key);
  Entry& entry = found->second;
  if (is_new) entry.key = ObjectKey::Parse(key).value_or(ObjectKey());
  // One commit can free a name and give it to another job.
  const bool replaced = !is_new && entry.job != object.job().job_id();
  entry.deleted = object.key().empty();
  if (entry.deleted || replaced) {
    deletions_[{entry.key.kind, entry.key.workspace}] = version_;
    keys_by_job_.erase(entry.job);
  }
  if (is_new || replaced) entry.create_version = version_;
  entry.version = version_;
  entry.owner = object.owner();
  entry.job = object.job().job_id();
  if (entry.job != 0) keys_by_job_[entry.job] = key;
  if (loaded_) untold_[key] = entry;
  if (entry.deleted) entries_.erase(found);
}

void ObjectIndex::Publish(const core::Records& changes, int64_t commit) {
  const std::lock_guard lock(mutex_);
  version_ = commit;
  for (const auto& [key, object] : changes.objects) Record(key, object);
  if (keys_by_job_.empty()) return;
  const auto touch = [&](int64_t job) {
    const auto key = keys_by_job_.find(job);
    if (key == keys_by_job_.end()) return;
    Entry& entry = entries_.at(key->second);
    if (std::exchange(entry.version, commit) != commit) untold_[key->second] = entry;
  };
  for (const auto& [id, job] : changes.jobs) touch(Raw(id));
  for (const auto& [id, attempt] : changes.attempts) touch(attempt.job_id());
}

void ObjectIndex::TellWatchers() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Entry> changes = std::exchange(untold_, {});
  const int64_t version = version_;
  lock.unlock();
  if (changes.empty()) return;
  const std::lock_guard watchers_lock(watchers_mutex_);
  for (Watcher* watcher : watchers_) watcher->Tell(changes, version);
}

absl::StatusOr<v1::ObjectVersions> ObjectIndex::List(const auth::Caller& caller,
                                                     const v1::ObjectFilter& filter) const {
  const std::lock_guard lock(mutex_);
  if (!loaded_) return absl::UnavailableError("the master is starting");
  v1::ObjectVersions found;
  found.set_version(version_);
  found.set_deletion_version(first_version_);
  v1::ObjectFilter any_name = filter;
  any_name.clear_name();
  for (const auto& [scope, version] : deletions_) {
    if (Matches(caller, any_name, {scope.first, scope.second}))
      found.set_deletion_version(std::max(found.deletion_version(), version));
  }
  for (const std::string& kind : ObjectKey::Kinds()) {
    if (!filter.kinds().empty() && !absl::c_linear_search(filter.kinds(), kind)) continue;
    for (auto at = entries_.lower_bound(kind + "/");
         at != entries_.end() && at->second.key.kind == kind; ++at) {
      if (Matches(caller, filter, at->second.key))
        *found.add_objects() = VersionFor(caller, at->first, at->second);
    }
  }
  return found;
}

std::unique_ptr<Feed<v1::ObjectVersions>> ObjectIndex::Watch(const auth::Caller& caller,
                                                             const v1::ObjectFilter& filter,
                                                             Wake wake) {
  return std::make_unique<Watcher>(*this, caller, filter, std::move(wake));
}

}  // namespace drover::telemetry
