#include "master/core/jobs/job_table.h"

namespace drover::core {

v1::Job LiveJob::FullRecord(v1::Job copy) const {
  copy.set_name(spec().name());
  copy.set_owner(*owner);
  copy.set_workspace(spec().workspace());
  copy.set_pool(pool->settings.name);
  copy.set_queue(queue->name());
  copy.set_spec_digest(shared_spec->digest);
  return copy;
}

LiveJob& JobTable::Add(v1::Job record, SharedSpec& spec, const std::string& owner) {
  LiveJob& job = entries_[JobId{record.id()}];
  job.job_id = JobId{record.id()};
  job.record = std::move(record);
  job.owner = &AddOwner(owner);
  ++count_by_owner_[owner];
  AttachSpec(job, spec);
  MarkUnsettled(job.id());
  return job;
}

void JobTable::Remove(LiveJob& job) {
  const JobId id = job.id();
  --count_by_owner_[*job.owner];
  SetWakeTime(job, absl::InfiniteFuture());
  UnindexObjects(job);
  MarkSettled(id);
  stale_pods_.erase(id);
  heartbeats_.erase(id);
  changes_.jobs[id] = job.FullRecord(std::move(*job.record));
  specs_.Release(*job.shared_spec);
  Erase(id);
}

void JobTable::SetSpec(LiveJob& job, SharedSpec& spec) {
  SharedSpec& old_spec = *job.shared_spec;
  UnindexObjects(job);
  AttachSpec(job, spec);
  specs_.Release(old_spec);
  Touch(job);
}

void JobTable::PackIfWaiting(JobId id) {
  if (LiveJob* job = Find(id);
      job != nullptr && job->attempts == 0 && !job->record->has_start_time())
    job->record.Pack();
}

void JobTable::FlushChanges() {
  for (const JobId id : std::exchange(changed_, {})) {
    const LiveJob& job = at(id);
    changes_.jobs.emplace_hint(changes_.jobs.end(), id, job.FullRecord(job.record.Copy()));
  }
}

size_t JobTable::CountOwnedBy(const std::string& owner) const {
  const auto found = count_by_owner_.find(owner);
  return found == count_by_owner_.end() ? 0 : found->second;
}

std::vector<JobId> JobTable::UsersOf(const std::string& key, size_t max_jobs) const {
  std::vector<JobId> jobs;
  for (auto user = object_users_.lower_bound({key, JobId{}});
       user != object_users_.end() && user->first == key && jobs.size() < max_jobs; ++user)
    jobs.push_back(user->second);
  return jobs;
}

void JobTable::AttachSpec(LiveJob& job, SharedSpec& spec) {
  job.shared_spec = SpecTable::Retain(spec);
  for (const std::string& key : job.spec().uses()) object_users_.emplace(key, job.id());
}

void JobTable::UnindexObjects(const LiveJob& job) {
  for (const std::string& key : job.spec().uses()) object_users_.erase({key, job.id()});
}

}  // namespace drover::core
