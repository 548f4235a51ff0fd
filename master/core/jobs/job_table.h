#pragma once

#include <absl/container/flat_hash_map.h>

#include "master/core/jobs/spec_table.h"
#include "master/core/live_table.h"
#include "master/core/queues/pool_table.h"
#include "master/core/timer_queue.h"

namespace drover::core {

struct LiveExperiment;

struct LiveJob {
  JobId id() const { return job_id; }
  const v1::JobSpec& spec() const { return *shared_spec->spec; }
  const v1::Role& RoleOf(int rank) const { return spec().roles(record->tasks(rank).role()); }

  // Returns `copy`, a copy of `record`, with the omitted fields filled in.
  v1::Job FullRecord(v1::Job copy) const;

  JobId job_id{};
  // Omits the name, owner, workspace, pool, queue and spec digest. It is packed while the job waits
  // for its first start, since millions may.
  Packed<v1::Job> record;
  SharedSpec* shared_spec = nullptr;
  Pool* pool = nullptr;
  const v1::Queue* queue = nullptr;
  const std::string* owner = nullptr;
  LiveExperiment* experiment = nullptr;
  // Attempts that have not ended, and how many of them have been asked to stop.
  int attempts = 0;
  int stopping = 0;
  // The rank of the spare task that the scheduler has been asked for, or -1.
  int next_spare = -1;
  // It neither runs nor asks for room, as when it is paused. That does not count as waiting.
  bool held_back = false;
  // The latest end time of any of its attempts, and when the master last learnt of an end.
  absl::Time last_end = absl::InfinitePast();
  int64_t last_end_report_nanos = INT64_MIN;
  absl::Time wake_time = absl::InfiniteFuture();
};

// The live jobs, with their timers, their counts by owner and an index of the objects that they
// use.
class JobTable : public WorkTable<JobId, LiveJob> {
 public:
  JobTable(SpecTable& specs, Records& changes) : specs_(specs), changes_(changes) {}

  // Adds a job, which starts unsettled. The caller must put it into a queue.
  LiveJob& Add(v1::Job record, SharedSpec& spec, const std::string& owner);
  // Adds the job's final record to the changes, and removes the job from memory. It must have left
  // its scheduler.
  void Remove(LiveJob& job);
  void SetSpec(LiveJob& job, SharedSpec& spec);
  // Packs the job's record, if there is such a job and it has never started. No reference to that
  // record may be in use.
  void PackIfWaiting(JobId id);
  // Adds the jobs that were touched to the changes.
  void FlushChanges();

  size_t CountOwnedBy(const std::string& owner) const;
  // Everyone who has had a job since this master started, or has past usage.
  const std::set<std::string>& owners() const { return owners_; }
  const std::string& AddOwner(const std::string& owner) { return *owners_.insert(owner).first; }
  // Returns up to `max_jobs` of the jobs whose specs refer to this object.
  std::vector<JobId> UsersOf(const std::string& key, size_t max_jobs) const;

  void SetWakeTime(LiveJob& job, absl::Time time) { timers_.Set(job.id(), job.wake_time, time); }
  const TimerQueue<JobId>& timers() const { return timers_; }

  // Returns when a job of this owner last completed at its first attempt.
  absl::Time LastCleanRun(const std::string& owner) const {
    const auto found = clean_runs_.find(owner);
    return found == clean_runs_.end() ? absl::InfinitePast() : found->second;
  }
  void NoteCleanRun(const std::string& owner, absl::Time now) { clean_runs_[owner] = now; }

  // Marks a job whose pods must be sent their peers and files again.
  void MarkPodsStale(JobId id) { stale_pods_.insert(id); }
  absl::btree_set<JobId> TakeStalePods() { return std::exchange(stale_pods_, {}); }

  // Returns the time of an unmanaged trial's last heartbeat, which the caller may update. It is
  // initially `now`.
  absl::Time& LastHeartbeat(JobId id, absl::Time now) {
    return heartbeats_.try_emplace(id, now).first->second;
  }
  void ForgetHeartbeat(JobId id) { heartbeats_.erase(id); }
  void ForgetHeartbeats() { heartbeats_.clear(); }

 private:
  void AttachSpec(LiveJob& job, SharedSpec& spec);
  void UnindexObjects(const LiveJob& job);

  SpecTable& specs_;
  Records& changes_;
  std::set<std::string> owners_;
  absl::flat_hash_map<std::string, size_t> count_by_owner_;
  // An object's key, and a job that uses it.
  absl::btree_set<std::pair<std::string, JobId>> object_users_;
  TimerQueue<JobId> timers_;
  absl::btree_set<JobId> stale_pods_;
  absl::flat_hash_map<std::string, absl::Time> clean_runs_;
  absl::flat_hash_map<JobId, absl::Time> heartbeats_;
};

}  // namespace drover::core
