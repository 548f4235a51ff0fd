#include "master/core/objects/names.h"

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/model/manifest_key.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/pods.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"
#include "master/core/objects/crons.h"
#include "master/core/queues/reordering.h"

namespace drover::core {
namespace {

// The roles and their resources must stay the same, since the scheduler accounts for running tasks
// by them. The number of ranks is limited, since a task's rank determines its address.
bool CanRescale(const LiveJob& job, const v1::JobSpec& spec) {
  if (spec.roles_size() != job.spec().roles_size()) return false;
  std::vector<int> ranks(spec.roles_size());
  for (const v1::Task& task : job.record->tasks()) ++ranks[task.role()];
  int tasks = 0;
  for (int i = 0; i < spec.roles_size(); ++i) {
    const v1::Role& role = job.spec().roles(i);
    if (role.name() != spec.roles(i).name() ||
        DigestOf(role.resources()) != DigestOf(spec.roles(i).resources()))
      return false;
    tasks += std::max(ranks[i], spec.roles(i).replicas());
  }
  return tasks <= limits::kPodsPerJob;
}

}  // namespace

std::string KeyOf(const v1::JobSpec& spec) { return ManifestKey(spec); }

absl::StatusOr<std::optional<NameHolder>> FindNameHolder(State& state, const v1::JobSpec& spec) {
  const LiveObject* name = spec.has_origin() ? state.objects.Find(KeyOf(spec)) : nullptr;
  if (name == nullptr) return std::nullopt;
  const JobId id{name->record.job().job_id()};
  if (name->record.revision() == spec.origin().revision()) return NameHolder{id, false};
  LiveJob* job = state.jobs.Find(id);
  const bool live = job != nullptr && !IsEnding(job->record->phase());
  if (live && name->record.job().identity() == spec.origin().identity() &&
      (!spec.origin().scalable() || CanRescale(*job, spec)))
    return NameHolder{id, true};
  return absl::AlreadyExistsError(
      absl::StrCat(KeyOf(spec), " is ", Reference(id).ToString(),
                   live ? ", and this changes more than a live job can" : ", which has finished",
                   "; give it another name, or run: drover delete ", KeyOf(spec)));
}

void Revise(State& state, LiveJob& job, const v1::JobSpec& spec, const std::string& user) {
  const std::shared_ptr<const v1::JobSpec> old_spec = job.shared_spec->spec;
  v1::JobSpec new_spec = spec.origin().scalable() ? spec : *old_spec;
  *new_spec.mutable_network() = old_spec->network();
  new_spec.mutable_origin()->set_revision(spec.origin().revision());
  new_spec.mutable_origin()->set_manifest_json(spec.origin().manifest_json());
  new_spec.set_start_paused(spec.start_paused());
  state.jobs.SetSpec(job, state.specs.Share(new_spec));
  LiveObject& name = state.objects.at(KeyOf(spec));
  name.record.set_revision(spec.origin().revision());
  state.Touch(name);

  if (new_spec.priority_class() != old_spec->priority_class())
    ChangePriority(state, job.id(), new_spec.priority(), std::nullopt).IgnoreError();
  if (!std::equal(
          new_spec.roles().begin(), new_spec.roles().end(), old_spec->roles().begin(),
          [](const v1::Role& a, const v1::Role& b) { return a.replicas() == b.replicas(); })) {
    job.record->set_reason("rescaled by " + user);
    MatchReplicas(state, job);
    MarkPodsStale(state, job);
    RaiseEvent(state, job, {v1::EVENT_RESCALED, job.record->reason()});
  }
  if (new_spec.start_paused() != old_spec->start_paused()) {
    Advance(state, job, new_spec.start_paused() ? Trigger::kPause : Trigger::kResume,
            (new_spec.start_paused() ? "paused by " : "resumed by ") + user);
  }
}

void ReserveName(State& state, const LiveJob& job) {
  LiveObject& name = state.objects.FindOrAdd(KeyOf(job.spec()));
  name.record.set_key(KeyOf(job.spec()));
  name.record.set_owner(*job.owner);
  *name.record.mutable_create_time() = ToProto(state.now);
  name.record.set_revision(job.spec().origin().revision());
  name.record.mutable_job()->set_job_id(job.record->id());
  name.record.mutable_job()->set_identity(job.spec().origin().identity());
  state.Touch(name);
}

void NamedJobFinished(State& state, const LiveJob& job) {
  const v1::Origin& origin = job.spec().origin();
  LiveObject* name = state.objects.Find(KeyOf(job.spec()));
  if (origin.has_name_ttl() && name != nullptr && name->record.job().job_id() == job.record->id()) {
    *name->record.mutable_job()->mutable_expire_time() =
        ToProto(state.now + FromProto(origin.name_ttl()));
    ObjectChanged(state, *name);
  }
  if (LiveObject* cron = state.objects.Find(origin.cron())) FiringFinished(state, *cron, job);
}

void FreeName(State& state, LiveObject& name, const std::string& reason) {
  LiveJob* job = state.jobs.Find(JobId{name.record.job().job_id()});
  state.objects.Remove(name);
  if (job != nullptr) Advance(state, *job, Trigger::kCancel, reason);
}

void FreeNameOf(State& state, const v1::Firing& firing, const std::string& reason) {
  LiveObject* name = state.objects.Find(firing.key());
  if (name != nullptr && name->record.job().job_id() == firing.job_id())
    FreeName(state, *name, reason);
}

}  // namespace drover::core
