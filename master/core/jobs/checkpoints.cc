#include "master/core/jobs/checkpoints.h"

#include <absl/algorithm/container.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/time.h"
#include "common/model/checkpoint_location.h"
#include "common/model/storage_layout.h"
#include "master/core/jobs/files.h"
#include "master/core/jobs/lifecycle.h"

namespace drover::core {
namespace {

void NoteSaved(const State& state, LiveJob& job) {
  *job.record->mutable_checkpoint_time() = ToProto(state.now);
  job.pool->scheduler.NoteCheckpoint(job.id());
}

using ShardedEntry = v1::ShardedCheckpoints::Entry;
using Shard = v1::ShardedCheckpoints::Shard;

// How many checkpoints one task may be ahead of another.
constexpr int kMaxRecentCheckpoints = 32;
// If the other tasks run this long after a checkpoint's report without reporting it too, they are
// assumed not to write shards of it.
constexpr absl::Duration kMaxShardDelay = absl::Minutes(30);
// A task that fails this soon after its start may have failed to load its checkpoint.
constexpr absl::Duration kMaxLoadTime = absl::Minutes(10);

// Returns a version 8 UUID derived from the arguments. Reporting a name again therefore updates its
// checkpoint, so that no two checkpoints ever share a folder.
std::string CheckpointId(const State& state, int64_t attempt, const std::string& name) {
  const std::string hex = Sha256(absl::StrCat(state.cluster_id, "/", attempt, "/", name));
  return absl::StrCat(hex.substr(0, 8), "-", hex.substr(8, 4), "-8", hex.substr(13, 3), "-a",
                      hex.substr(17, 3), "-", hex.substr(20, 12));
}

// Builds the checkpoint's record from this one shard.
v1::Checkpoint CheckpointOf(const State& state, const v1::JobSpec& spec, const v1::Job& job,
                            const ShardedEntry& entry, const Shard& shard) {
  v1::Checkpoint checkpoint;
  v1::CheckpointLocation& location = *checkpoint.mutable_location() = StorageLocationOf(
      state.cluster_id, spec, job.tasks(std::min(shard.rank(), job.tasks_size() - 1)).role(),
      entry.name());
  location.set_id(CheckpointId(
      state, IsSharded(spec, job) ? job.run_first_attempt() : shard.attempt_id(), entry.name()));
  location.set_folder(CheckpointFolder(state, spec, job, shard.attempt_id()));
  if (location.has_bucket() && IsPublished(spec, entry.name())) {
    location.set_unpacked(true);
    // An agent of an older release uploads an archive to its attempt's folder instead.
    location.add_shard_folders(location.folder());
    location.clear_folder();
  }
  location.set_step(entry.step());
  checkpoint.set_job_id(job.id());
  checkpoint.set_experiment_id(job.trial().experiment_id());
  checkpoint.set_attempt_id(shard.attempt_id());
  checkpoint.set_agent(entry.agent());
  checkpoint.set_report_offset(shard.offset());
  *checkpoint.mutable_report_time() = entry.report_time();
  checkpoint.set_sequence(entry.sequence());
  checkpoint.set_bytes(shard.bytes());
  checkpoint.set_stamp(entry.stamp());
  return checkpoint;
}

Shard ShardOf(const v1::Attempt& attempt, const v1::ReportEntry& line) {
  Shard shard;
  shard.set_rank(attempt.rank());
  shard.set_attempt_id(attempt.id());
  shard.set_offset(line.offset());
  shard.set_bytes(line.bytes());
  shard.set_reported(!line.checkpoint().empty());
  return shard;
}

// Stores a checkpoint that a single task has written, and returns its location.
const v1::CheckpointLocation& RecordUnsharded(State& state, const v1::JobSpec& spec,
                                              const v1::Job& job, const v1::Attempt& attempt,
                                              const v1::ReportEntry& line, int64_t sequence) {
  ShardedEntry entry;
  entry.set_name(line.checkpoint());
  entry.set_step(line.step());
  entry.set_sequence(sequence);
  entry.set_stamp(line.stamp());
  entry.set_agent(attempt.agent());
  *entry.mutable_report_time() = ToProto(state.now);
  const v1::Checkpoint checkpoint = CheckpointOf(state, spec, job, entry, ShardOf(attempt, line));
  return (state.effects.changes.checkpoints[checkpoint.location().id()] = checkpoint).location();
}

void SendGather(State& state, const v1::Attempt& attempt, const std::string& name) {
  v1::MasterMessage message;
  message.mutable_gather()->set_attempt_id(attempt.id());
  message.mutable_gather()->set_name(name);
  state.Send(state.agents.at(attempt.agent()), std::move(message));
}

template <typename Numbers>
bool EraseNumber(Numbers& numbers, int64_t number) {
  const auto found = absl::c_find(numbers, number);
  if (found == numbers.end()) return false;
  numbers.erase(found);
  return true;
}

std::vector<int> ReportersOf(const ShardedEntry& entry) {
  std::vector<int> ranks;
  for (const Shard& shard : entry.shards()) {
    if (shard.reported()) ranks.push_back(shard.rank());
  }
  return ranks;
}

// Updates a job's record of its recent sharded checkpoints, and decides which are complete. A
// "writer" is a rank that has reported a checkpoint together with another rank.
class ShardTracker {
 public:
  ShardTracker(State& state, LiveJob& job) : state_(state), job_(job) {}

  void HandleReportEntry(const v1::Attempt& attempt, const v1::ReportEntry& line) {
    const bool reported = !line.checkpoint().empty();
    const std::string& name = reported ? line.checkpoint() : line.shard();
    auto found = absl::c_find_if(
        recent_, [&](const ShardedEntry& candidate) { return candidate.name() == name; });
    if (found == recent_.end() && !line.has_bytes() && !reported) return;
    ShardedEntry* entry = found == recent_.end() ? &AddEntry(name) : &*found;
    if (reported) {
      // Ignore a slow task's report of an earlier checkpoint that had the same name.
      if (entry->rewritten() && line.step() < entry->step() &&
          !absl::c_linear_search(ReportersOf(*entry), attempt.rank()))
        return;
      entry = &RecordReporter(*entry, attempt, line.step());
      if (line.tasks() > 0) entry->set_tasks(std::min(line.tasks(), job_.record->tasks_size()));
    }
    EraseNumber(*entry->mutable_asked(), attempt.id());
    if (line.lost()) entry->set_broken(true);
    if (reported || line.has_bytes()) AddShard(*entry, attempt, line);
    UpdateCompleteness(entry);
  }

  void HandleAttemptEnded(const v1::Attempt& attempt) {
    // Only a lost attempt may have failed to send a shard. A stopped one has sent all that it had.
    const v1::ExitReason reason = attempt.exit().reason();
    const bool lost = reason == v1::EXIT_REASON_LOST || reason == v1::EXIT_REASON_AGENT_LOST;
    for (ShardedEntry& entry : recent_) {
      if (EraseNumber(*entry.mutable_asked(), attempt.id()) && lost) entry.set_broken(true);
    }
    UpdateCompleteness(nullptr);
  }

 private:
  ShardedEntry& AddEntry(const std::string& name) {
    if (recent_.empty()) {
      sharded_.clear_fallback();
      if (job_.record->has_latest_checkpoint())
        *sharded_.mutable_fallback() = job_.record->latest_checkpoint();
    }
    if (recent_.size() == kMaxRecentCheckpoints) {
      if (recent_[0].complete()) *sharded_.mutable_fallback() = ToCheckpoint(recent_[0]).location();
      recent_.DeleteSubrange(0, 1);
    }
    ShardedEntry& entry = *recent_.Add();
    entry.set_name(name);
    return entry;
  }

  // Records that the attempt has reported the checkpoint, and returns `entry`. A new or rewritten
  // checkpoint moves to the end of `recent_`.
  ShardedEntry& RecordReporter(ShardedEntry& entry, const v1::Attempt& attempt, int64_t step) {
    const std::vector<int> reporters = ReportersOf(entry);
    const bool reported_before = absl::c_linear_search(reporters, attempt.rank());
    if (!reporters.empty() && (!reported_before || step == entry.step())) {
      entry.clear_changed_after_report();
      if (reported_before && reporters.size() == 1) entry.set_sequence(job_.record->revision());
      if (reported_before) return entry;
      AddWriter(reporters.front());
      AddWriter(attempt.rank());
      return entry;
    }
    if (reported_before) {
      // The old shards stay listed, so that in a bucket they are deleted with the checkpoint.
      for (Shard& shard : *entry.mutable_shards()) shard.clear_reported();
      entry.set_rewritten(true);
      entry.clear_broken();
      entry.clear_changed_after_report();
    }
    entry.set_step(step);
    entry.set_sequence(job_.record->revision());
    if (job_.spec().checkpoint_storage().has_bucket()) GatherFromPeers(entry, attempt);
    const auto at = absl::c_find_if(
        recent_, [&](const ShardedEntry& candidate) { return &candidate == &entry; });
    for (auto index = static_cast<int>(at - recent_.begin()); index + 1 < recent_.size(); ++index)
      recent_.SwapElements(index, index + 1);
    return entry;
  }

  void AddWriter(int rank) {
    auto& writers = *sharded_.mutable_writers();
    if (absl::c_binary_search(writers, rank)) return;
    writers.Add(rank);
    absl::c_sort(writers);
  }

  // Asks the other tasks whether they have files of the checkpoint. They may have written their
  // shards without reporting, as when only the first task reports.
  void GatherFromPeers(ShardedEntry& entry, const v1::Attempt& reporter) {
    const v1::Job& record = *job_.record;
    if (record.phase() == v1::PHASE_RESTARTING &&
        FromProto(record.troubles().loss_time()) >= FromProto(record.run_start_time()))
      entry.set_broken(true);
    entry.clear_asked();
    const bool among_writers = absl::c_binary_search(sharded_.writers(), reporter.rank());
    for (int rank = 0; rank < record.tasks_size(); ++rank) {
      auto* peer = state_.attempts.Find(AttemptId{record.tasks(rank).attempt_id()});
      if (rank == reporter.rank() || peer == nullptr ||
          (among_writers && absl::c_binary_search(sharded_.writers(), rank)))
        continue;
      entry.add_asked(peer->id());
      SendGather(state_, *peer, entry.name());
    }
  }

  void AddShard(ShardedEntry& entry, const v1::Attempt& attempt,
                const v1::ReportEntry& line) const {
    auto& shards = *entry.mutable_shards();
    int position = 0;
    while (position < shards.size() && shards[position].rank() < attempt.rank()) ++position;
    if (position == shards.size() || shards[position].rank() != attempt.rank()) {
      shards.Add();
      for (int index = shards.size() - 1; index > position; --index)
        shards.SwapElements(index, index - 1);
    }
    // A later answer to a Gather must not replace the task's own report.
    if (line.checkpoint().empty() && shards[position].reported()) return;
    shards[position] = ShardOf(attempt, line);
    entry.set_stamp(std::max(entry.stamp(), line.stamp()));
    if (position == 0) entry.set_agent(attempt.agent());
    *entry.mutable_report_time() = ToProto(state_.now);
  }

  v1::Checkpoint ToCheckpoint(const ShardedEntry& entry) const {
    const auto reporter = absl::c_find_if(
        entry.shards(), [](const Shard& candidate) { return candidate.reported(); });
    const Shard& first = reporter != entry.shards().end() ? *reporter : entry.shards(0);
    v1::Checkpoint checkpoint = CheckpointOf(state_, job_.spec(), *job_.record, entry, first);
    if (!entry.complete()) checkpoint.set_state(v1::CHECKPOINT_STATE_INCOMPLETE);
    for (const Shard& shard : entry.shards()) {
      if (&shard == &first) continue;
      if (!checkpoint.location().has_bucket()) {
        // On a shared file system, every task reports the size of the same folder.
        checkpoint.set_bytes(std::max(checkpoint.bytes(), shard.bytes()));
        continue;
      }
      checkpoint.set_bytes(checkpoint.bytes() + shard.bytes());
      checkpoint.mutable_location()->add_shard_folders(
          CheckpointFolder(state_, job_.spec(), *job_.record, shard.attempt_id()));
    }
    return checkpoint;
  }

  // Returns the index of the last entry for which no writer's shard is outstanding. A task is done
  // with the entries up to the last that it has reported, and with all of them once it has
  // succeeded.
  int LastWrittenIndex() {
    const auto& tasks = job_.record->tasks();
    std::vector<int> last_reported(tasks.size(), -1);
    int first_shared = recent_.size();
    for (int index = 0; index < recent_.size(); ++index) {
      const std::vector<int> reporters = ReportersOf(recent_[index]);
      for (const int rank : reporters) last_reported[rank] = index;
      if (reporters.size() > 1) first_shared = std::min(first_shared, index);
    }
    const auto last_done_by = [&](int rank) {
      const bool runs = rank < tasks.size() && !tasks[rank].succeeded() &&
                        tasks[rank].state() != v1::TASK_STATE_REMOVED &&
                        tasks[rank].attempt_id() >= job_.record->run_first_attempt();
      return runs ? last_reported[rank] : recent_.size();
    };
    int last = recent_.size();
    absl::btree_set<int> roles;
    for (const int rank : sharded_.writers()) {
      last = std::min(last, last_done_by(rank));
      if (rank < tasks.size()) roles.insert(tasks[rank].role());
    }
    // Until the known writers are past their first shared checkpoint, the other tasks of their
    // roles may be slower writers, so they are waited for too.
    if (last > first_shared) sharded_.set_writers_known(true);
    for (int rank = 0; rank < tasks.size() && !sharded_.writers_known(); ++rank) {
      if (roles.contains(tasks[rank].role())) last = std::min(last, last_done_by(rank));
    }
    return last;
  }

  // Marks `latest` as unconfirmed if it is the job's first checkpoint and may lack shards. See
  // AbandonUnconfirmedCheckpoint.
  void UpdateUnconfirmed(const ShardedEntry* latest) {
    sharded_.clear_unconfirmed();
    if (latest == nullptr || latest->tasks() > 0 || latest->rewritten() ||
        sharded_.has_fallback() || !sharded_.writers().empty() ||
        state_.now - FromProto(latest->report_time()) > kMaxShardDelay ||
        absl::c_count_if(recent_, [](const ShardedEntry& entry) { return entry.complete(); }) > 1)
      return;
    const v1::Checkpoint checkpoint = ToCheckpoint(*latest);
    sharded_.mutable_unconfirmed()->set_checkpoint_id(checkpoint.location().id());
    sharded_.mutable_unconfirmed()->set_attempt_id(checkpoint.attempt_id());
    sharded_.mutable_unconfirmed()->set_rank(ReportersOf(*latest).front());
  }

  // Recomputes which entries are complete, and the job's latest checkpoint. Stores `touched`, and
  // each entry whose completeness has changed.
  void UpdateCompleteness(const ShardedEntry* touched) {
    const int written = LastWrittenIndex();
    const ShardedEntry* latest = nullptr;
    for (int index = 0; index < recent_.size(); ++index) {
      ShardedEntry& entry = recent_[index];
      const std::vector<int> reporters = ReportersOf(entry);
      const bool complete =
          !reporters.empty() && !entry.broken() && !entry.changed_after_report() &&
          entry.asked().empty() &&
          (entry.tasks() > 0
               ? std::ssize(reporters) >= entry.tasks()
               : index <= written || !absl::c_binary_search(sharded_.writers(), reporters.front()));
      const bool changed = complete != entry.complete();
      entry.set_complete(complete);
      if (complete) latest = &entry;
      if (changed && complete) NoteSaved(state_, job_);
      if ((!changed && &entry != touched) || entry.shards().empty()) continue;
      const v1::Checkpoint checkpoint = ToCheckpoint(entry);
      state_.effects.changes.checkpoints[checkpoint.location().id()] = checkpoint;
    }
    if (latest != nullptr || !sharded_.has_fallback()) UpdateUnconfirmed(latest);
    job_.record->clear_latest_checkpoint();
    if (latest != nullptr || sharded_.has_fallback())
      *job_.record->mutable_latest_checkpoint() =
          latest != nullptr ? ToCheckpoint(*latest).location() : sharded_.fallback();
  }

  State& state_;
  LiveJob& job_;
  v1::ShardedCheckpoints& sharded_ = *job_.record->mutable_sharded_checkpoints();
  google::protobuf::RepeatedPtrField<ShardedEntry>& recent_ = *sharded_.mutable_recent();
};

}  // namespace

bool IsSharded(const v1::JobSpec& spec, const v1::Job& job) {
  return spec.shared_checkpoint_folder() && job.tasks_size() > 1;
}

std::string CheckpointFolder(const State& state, const v1::JobSpec& spec, const v1::Job& job,
                             int64_t attempt) {
  const bool shared = IsSharded(spec, job) && !spec.checkpoint_storage().has_bucket();
  return absl::StrCat(ClusterFolder(state.cluster_id), "/",
                      CheckpointsName(job.id(), shared ? job.run_first_attempt() : attempt));
}

void RecordCheckpoint(State& state, LiveJob& job, const v1::Attempt& attempt,
                      const v1::ReportEntry& entry) {
  state.Touch(job);
  if (IsSharded(job.spec(), *job.record))
    return ShardTracker(state, job).HandleReportEntry(attempt, entry);
  if (entry.checkpoint().empty()) return;
  *job.record->mutable_latest_checkpoint() =
      RecordUnsharded(state, job.spec(), *job.record, attempt, entry, job.record->revision());
  NoteSaved(state, job);
}

void RecordOldCheckpoint(State& state, const StoredAttempt& stored, const v1::ReportEntry& entry) {
  RecordUnsharded(state, stored.spec, stored.job, stored.attempt, entry, /*sequence=*/0);
}

void NoteUnsettledCheckpoints(LiveJob& job, const v1::Remains& remains) {
  if (!job.record->sharded_checkpoints().has_unconfirmed()) return;
  for (ShardedEntry& entry : *job.record->mutable_sharded_checkpoints()->mutable_recent()) {
    const auto found = remains.unsettled_checkpoints().find(entry.name());
    if (entry.complete() && found != remains.unsettled_checkpoints().end() &&
        found->second > entry.stamp())
      entry.set_changed_after_report(true);
  }
}

void CloseShards(State& state, LiveJob& job, const v1::Attempt& attempt) {
  // Another task that has run from the checkpoint for a while has found all that it needs there.
  if (const auto& unconfirmed = job.record->sharded_checkpoints().unconfirmed();
      !unconfirmed.checkpoint_id().empty() &&
      unconfirmed.checkpoint_id() == attempt.resume_from().id() &&
      unconfirmed.rank() != attempt.rank() && attempt.has_start_time() &&
      FromProto(attempt.end_time()) - FromProto(attempt.start_time()) > kMaxLoadTime)
    job.record->mutable_sharded_checkpoints()->clear_unconfirmed();
  if (IsSharded(job.spec(), *job.record) && !job.record->sharded_checkpoints().recent().empty())
    ShardTracker(state, job).HandleAttemptEnded(attempt);
}

bool AbandonUnconfirmedCheckpoint(State& state, LiveJob& job, const v1::Attempt& failed) {
  const auto& unconfirmed = job.record->sharded_checkpoints().unconfirmed();
  if (unconfirmed.checkpoint_id().empty() ||
      unconfirmed.checkpoint_id() != job.record->latest_checkpoint().id() ||
      unconfirmed.attempt_id() >= job.record->run_first_attempt() ||
      unconfirmed.rank() == failed.rank() || failed.exit().reason() != v1::EXIT_REASON_EXITED)
    return false;
  job.record->clear_latest_checkpoint();
  job.record->mutable_sharded_checkpoints()->clear_fallback();
  job.record->mutable_sharded_checkpoints()->clear_unconfirmed();
  state.Touch(job);
  return true;
}

void ResendGathers(State& state, const LiveJob& job, const v1::Attempt& attempt) {
  for (const ShardedEntry& entry : job.record->sharded_checkpoints().recent()) {
    if (absl::c_linear_search(entry.asked(), attempt.id()))
      SendGather(state, attempt, entry.name());
  }
}

}  // namespace drover::core
