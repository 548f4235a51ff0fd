#include "master/core/objects/objects.h"

#include <absl/strings/str_cat.h>

#include <cmath>
#include <set>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/core/jobs/pods.h"
#include "master/core/objects/crons.h"
#include "master/core/objects/names.h"

namespace drover::core {
namespace {

template <typename Visit>
void ForEachPriorityClass(const State& state, Visit visit) {
  for (const LiveObject* object : state.objects.List("priorityclass"))
    visit(object->record.key(), object->record.priority_class());
}

// Maps the value of a priority class to a priority from 1 to 99. Jobs keep the priority that they
// were given, so existing classes are never renumbered, and a new class goes between its
// neighbours.
int ChoosePriority(const State& state, const std::string& key, int64_t value, Warnings& warnings) {
  // A job without a class has the value 0, which maps to the usual default priority.
  constexpr int kDefaultPriority = 42;
  int most_urgent = value < 0 ? kDefaultPriority + 1 : 1;
  int least_urgent = value > 0 ? kDefaultPriority - 1 : 99;
  std::optional<int> tied_priority = value == 0 ? std::optional(kDefaultPriority) : std::nullopt;
  ForEachPriorityClass(state, [&](const std::string& /*key*/, const v1::PriorityClass& other) {
    if (other.value() == value) tied_priority = other.priority();
    if (other.value() > value) most_urgent = std::max(most_urgent, other.priority() + 1);
    if (other.value() < value) least_urgent = std::min(least_urgent, other.priority() - 1);
  });
  if (tied_priority) return *tied_priority;
  if (most_urgent > least_urgent) {
    warnings.Add("warning: " + key +
                 ": there is no priority left between its neighbours, so it ties with one");
    return std::min(most_urgent, 99);
  }
  // Four steps for each power of ten.
  const int steps =
      static_cast<int>(std::ceil(4 * std::log10(1 + std::abs(static_cast<double>(value)))));
  return std::clamp(kDefaultPriority + (value > 0 ? -steps : steps), most_urgent, least_urgent);
}

absl::Status CheckChange(const v1::Object& before, const v1::Object& applied) {
  if (before.entries().immutable())
    return absl::FailedPreconditionError(applied.key() + " is immutable; delete it first");
  if (before.priority_class().value() != applied.priority_class().value())
    return absl::FailedPreconditionError("the value of " + applied.key() +
                                         " cannot change; delete it first");
  return absl::OkStatus();
}

absl::Status NoVolumeRootError(const std::string& what) {
  return absl::FailedPreconditionError(
      what + " needs volume_root in the master's settings: a folder that all agents share");
}

}  // namespace

absl::StatusOr<std::optional<v1::Object>> NextRecord(State& state, v1::Object applied,
                                                     const std::string& owner, Warnings& warnings) {
  if (applied.revision().empty()) {
    // Manifests are left out of the digest, so that a change without effect, such as to a label,
    // makes no new revision.
    v1::Object effective = applied;
    effective.clear_manifest_json();
    if (effective.has_cron())
      effective.mutable_cron()->mutable_job()->mutable_origin()->clear_manifest_json();
    applied.set_revision(DigestOf(effective));
  }
  const LiveObject* existing = state.objects.Find(applied.key());
  if (existing != nullptr && existing->record.revision() == applied.revision()) {
    // An object without a stored manifest gives no sign that another user has changed anything.
    const v1::Object& stored = existing->record;
    if (stored.manifest_json() == applied.manifest_json() ||
        (stored.manifest_json().empty() && stored.owner() != owner))
      return std::nullopt;
    v1::Object relabeled = stored;
    relabeled.set_manifest_json(applied.manifest_json());
    return relabeled;
  }
  if (existing != nullptr) RETURN_IF_ERROR(CheckChange(existing->record, applied));
  // A cron's jobs run as the user who last applied the cron.
  applied.set_owner(existing != nullptr && !applied.has_cron() ? existing->record.owner() : owner);
  *applied.mutable_create_time() =
      existing != nullptr ? existing->record.create_time() : ToProto(state.now);
  if (applied.has_claim()) {
    if (state.settings.volume_root.empty()) return NoVolumeRootError(applied.key());
    ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(applied.key()));
    applied.mutable_claim()->set_host_path(
        absl::StrCat(state.settings.volume_root, "/", key.workspace, "/", key.name));
  }
  if (applied.has_priority_class()) {
    std::string other_default;
    ForEachPriorityClass(state, [&](const std::string& key, const v1::PriorityClass& other) {
      if (other.global_default() && key != applied.key()) other_default = key;
    });
    if (applied.priority_class().global_default() && !other_default.empty())
      return absl::FailedPreconditionError(applied.key() + ": " + other_default +
                                           " is the global default already");
    applied.mutable_priority_class()->set_priority(
        ChoosePriority(state, applied.key(), applied.priority_class().value(), warnings));
  }
  if (applied.has_cron()) {
    if (existing != nullptr) *applied.mutable_cron_status() = existing->record.cron_status();
    SkipDueFirings(applied, state.now);
  }
  return applied;
}

void ObjectChanged(State& state, LiveObject& object) {
  ScheduleObject(state, object);
  state.Touch(object);
  if (!object.record.has_entries()) return;
  for (const JobId id : state.jobs.UsersOf(object.record.key(), limits::kLiveJobs))
    MarkPodsStale(state, state.jobs.at(id));
}

void ScheduleObject(State& state, LiveObject& object) {
  const v1::Object& record = object.record;
  state.objects.SetWakeTime(object, record.has_cron() ? ScheduleNextFiring(object.record, state.now)
                                    : record.job().has_expire_time()
                                        ? FromProto(record.job().expire_time())
                                        : absl::InfiniteFuture());
}

void FireObjectTimers(State& state) {
  while (const auto key = state.objects.timers().FirstDue(state.now)) {
    LiveObject& object = state.objects.at(*key);
    object.record.has_cron() ? FireCron(state, object)
                             : FreeName(state, object, "its name expired");
  }
}

absl::Status CheckDeletable(State& state, const std::string& key, bool even_if_used) {
  if (state.objects.Find(key) == nullptr) return absl::NotFoundError("there is no " + key);
  if (const std::vector<JobId> users = state.jobs.UsersOf(key, 1); !users.empty() && !even_if_used)
    return absl::FailedPreconditionError(key + " is in use by " +
                                         Reference(users.front()).ToString());
  return absl::OkStatus();
}

absl::Status DeleteObject(State& state, const std::string& key, const std::string& user,
                          bool even_if_used) {
  RETURN_IF_ERROR(CheckDeletable(state, key, even_if_used));
  LiveObject* object = state.objects.Find(key);
  const std::string reason = key + " was deleted by " + user;
  for (const v1::Firing& firing : object->record.cron_status().firings())
    FreeNameOf(state, firing, reason);
  object->record.has_job() ? FreeName(state, *object, reason) : state.objects.Remove(*object);
  return absl::OkStatus();
}

absl::Status ResolveObjects(State& state, v1::JobSpec& spec, Warnings& warnings) {
  std::set<std::string> absent;
  for (const v1::Source& source : SourcesOf(spec)) {
    const LiveObject* object = state.objects.Find(source.object());
    if (object == nullptr && source.optional()) absent.insert(source.object());
    if (source.optional()) continue;
    if (object == nullptr)
      return absl::FailedPreconditionError("there is no " + source.object() +
                                           "; apply it first, or in the same file");
    if (!source.key().empty() && !object->record.entries().values().contains(source.key()))
      return absl::FailedPreconditionError(source.object() + " has no key " + Quote(source.key()));
  }
  for (const std::string& key : absent)
    warnings.Add("warning: there is no " + key + ", so it runs without");
  for (const v1::Role& role : spec.roles()) {
    for (const v1::Volume& volume : role.pod().volumes()) {
      if (volume.has_own_claim() && state.settings.volume_root.empty())
        return NoVolumeRootError("the claim " + volume.own_claim());
    }
  }
  if (spec.has_origin() && spec.priority_class().empty()) {
    ForEachPriorityClass(state,
                         [&](const std::string& key, const v1::PriorityClass& priority_class) {
                           if (priority_class.global_default()) spec.set_priority_class(key);
                         });
  }
  if (spec.priority_class().empty()) return absl::OkStatus();
  const LiveObject* found = state.objects.Find(spec.priority_class());
  if (found == nullptr || !found->record.has_priority_class())
    return absl::FailedPreconditionError("there is no " + spec.priority_class());
  spec.set_priority(found->record.priority_class().priority());
  return absl::OkStatus();
}

absl::StatusOr<v1::Object> DescribeObject(State& state, const std::string& key) {
  const LiveObject* object = state.objects.Find(key);
  if (object == nullptr) return absl::NotFoundError("there is no " + key);
  v1::Object record = object->record;
  for (const JobId id : state.jobs.UsersOf(key, 100)) record.add_used_by(Reference(id).ToString());
  return record;
}

std::vector<v1::Object> ListObjects(const State& state, const std::string& kind,
                                    const std::string& after, int limit, const Scope& scope) {
  std::vector<v1::Object> objects;
  for (const LiveObject* live : state.objects.List(kind, after, limit, scope)) {
    v1::Object& object = objects.emplace_back(live->record);
    object.clear_manifest_json();
    if (object.has_runtime_json()) object.set_runtime_json("{}");
    if (object.has_cron()) object.mutable_cron()->clear_job();
    if (!object.has_entries()) continue;
    for (auto& entry : *object.mutable_entries()->mutable_values()) entry.second = {};
  }
  return objects;
}

}  // namespace drover::core
