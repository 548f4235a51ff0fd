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
void ForEachClass(const State& state, Visit visit) {
  for (const LiveObject* each : state.objects.List("priorityclass"))
    visit(each->record.key(), each->record.priority_class());
}

// Jobs keep their priority, so a class keeps its own, and a new one goes between its neighbours.
int ChoosePriority(const State& state, const std::string& key, int64_t value, Warnings& warnings) {
  // No class is worth 0, and has the usual default priority.
  constexpr int kUsual = 42;
  int most_urgent = value < 0 ? kUsual + 1 : 1;
  int least_urgent = value > 0 ? kUsual - 1 : 99;
  std::optional<int> same = value == 0 ? std::optional(kUsual) : std::nullopt;
  ForEachClass(state, [&](const std::string& /*key*/, const v1::PriorityClass& other) {
    if (other.value() == value) same = other.priority();
    if (other.value() > value) most_urgent = std::max(most_urgent, other.priority() + 1);
    if (other.value() < value) least_urgent = std::min(least_urgent, other.priority() - 1);
  });
  if (same) return *same;
  if (most_urgent > least_urgent) {
    warnings.Add("warning: " + key +
                 ": there is no priority left between its neighbours, so it ties with one");
    return std::min(most_urgent, 99);
  }
  // Four steps for each power of ten.
  const int steps =
      static_cast<int>(std::ceil(4 * std::log10(1 + std::abs(static_cast<double>(value)))));
  return std::clamp(kUsual + (value > 0 ? -steps : steps), most_urgent, least_urgent);
}

absl::Status CheckChange(const v1::Object& before, const v1::Object& given) {
  if (before.entries().immutable())
    return absl::FailedPreconditionError(given.key() + " is immutable; delete it first");
  if (before.priority_class().value() != given.priority_class().value())
    return absl::FailedPreconditionError("the value of " + given.key() +
                                         " cannot change; delete it first");
  return absl::OkStatus();
}

absl::Status NoVolumeRoot(const std::string& what) {
  return absl::FailedPreconditionError(
      what + " needs volume_root in the master's settings: a folder that all agents share");
}

}  // namespace

absl::StatusOr<std::optional<v1::Object>> NextRecord(State& state, v1::Object given,
                                                     const std::string& owner, Warnings& warnings) {
  if (given.revision().empty()) {
    // What has no effect, such as a label, makes no new revision.
    std::string manifest = std::exchange(*given.mutable_manifest_json(), {});
    given.set_revision(DigestOf(given));
    given.set_manifest_json(std::move(manifest));
  }
  const LiveObject* known = state.objects.Find(given.key());
  if (known != nullptr && known->record.revision() == given.revision()) return std::nullopt;
  if (known != nullptr) RETURN_IF_ERROR(CheckChange(known->record, given));
  // A cron's jobs run as whoever wrote them.
  given.set_owner(known != nullptr && !given.has_cron() ? known->record.owner() : owner);
  *given.mutable_create_time() =
      known != nullptr ? known->record.create_time() : ToProto(state.now);
  if (given.has_claim()) {
    if (state.settings.volume_root.empty()) return NoVolumeRoot(given.key());
    ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(given.key()));
    given.mutable_claim()->set_host_path(
        absl::StrCat(state.settings.volume_root, "/", key.workspace, "/", key.name));
  }
  if (given.has_priority_class()) {
    std::string rival;
    ForEachClass(state, [&](const std::string& key, const v1::PriorityClass& other) {
      if (other.global_default() && key != given.key()) rival = key;
    });
    if (given.priority_class().global_default() && !rival.empty())
      return absl::FailedPreconditionError(given.key() + ": " + rival +
                                           " is the global default already");
    given.mutable_priority_class()->set_priority(
        ChoosePriority(state, given.key(), given.priority_class().value(), warnings));
  }
  if (given.has_cron()) {
    if (known != nullptr) *given.mutable_cron_status() = known->record.cron_status();
    PassOverFirings(given, state.now);
  }
  return given;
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
  state.objects.SetWakeTime(object, record.has_cron() ? PlanFiring(object.record, state.now)
                                    : record.job().has_expire_time()
                                        ? FromProto(record.job().expire_time())
                                        : absl::InfiniteFuture());
}

void FireObjectTimers(State& state) {
  while (const auto key = state.objects.timers().FirstDue(state.now)) {
    LiveObject& object = state.objects.at(*key);
    object.record.has_cron() ? Fire(state, object) : FreeName(state, object, "its name expired");
  }
}

absl::Status DeleteObject(State& state, const std::string& key, const std::string& user) {
  LiveObject* object = state.objects.Find(key);
  if (object == nullptr) return absl::NotFoundError("there is no " + key);
  if (const std::vector<JobId> users = state.jobs.UsersOf(key, 1); !users.empty())
    return absl::FailedPreconditionError(key + " is in use by " +
                                         Reference(users.front()).ToString());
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
        return NoVolumeRoot("the claim " + volume.own_claim());
    }
  }
  if (spec.has_origin() && spec.priority_class().empty()) {
    ForEachClass(state, [&](const std::string& key, const v1::PriorityClass& each) {
      if (each.global_default()) spec.set_priority_class(key);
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
  for (const LiveObject* each : state.objects.List(kind, after, limit, scope)) {
    v1::Object& object = objects.emplace_back(each->record);
    object.clear_manifest_json();
    if (object.has_runtime_json()) object.set_runtime_json("{}");
    if (object.has_cron()) object.mutable_cron()->clear_job();
    if (!object.has_entries()) continue;
    for (auto& entry : *object.mutable_entries()->mutable_values()) entry.second = {};
  }
  return objects;
}

}  // namespace drover::core
