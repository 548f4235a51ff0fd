#include "master/core/jobs/checkpoints.h"

#include <absl/algorithm/container.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/time.h"
#include "common/model/storage_layout.h"
#include "master/core/jobs/files.h"
#include "master/core/jobs/lifecycle.h"

namespace drover::core {
namespace {

using ShardedEntry = v1::ShardedCheckpoints::Entry;
using Shard = v1::ShardedCheckpoints::Shard;

// How many checkpoints one task may be ahead of another.
constexpr int kRecentCheckpoints = 32;
// If the other tasks have run this long after a report and have not joined it, they never will.
constexpr absl::Duration kLongestShardDelay = absl::Minutes(30);
// A task that fails this soon after its start may have failed to load its checkpoint.
constexpr absl::Duration kLongestLoad = absl::Minutes(10);

// A version 8 UUID. Reporting a name again therefore updates its checkpoint, so that no two
// checkpoints ever share a folder.
std::string CheckpointId(const State& state, int64_t attempt, const std::string& name) {
  const std::string hex = Sha256(absl::StrCat(state.cluster_id, "/", attempt, "/", name));
  return absl::StrCat(hex.substr(0, 8), "-", hex.substr(8, 4), "-8", hex.substr(13, 3), "-a",
                      hex.substr(17, 3), "-", hex.substr(20, 12));
}

// With only the shard that is given.
v1::Checkpoint CheckpointOf(const State& state, const v1::JobSpec& spec, const v1::Job& job,
                            const ShardedEntry& entry, const Shard& shard) {
  v1::Checkpoint checkpoint;
  v1::CheckpointLocation& location = *checkpoint.mutable_location() =
      PlaceInStorage(state.cluster_id, spec,
                     job.tasks(std::min(shard.rank(), job.tasks_size() - 1)).role(), entry.name());
  location.set_id(CheckpointId(
      state, IsSharded(spec, job) ? job.run_first_attempt() : shard.attempt_id(), entry.name()));
  location.set_folder(CheckpointFolder(state, spec, job, shard.attempt_id()));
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

// Returns where it is.
const v1::CheckpointLocation& RecordWhole(State& state, const v1::JobSpec& spec, const v1::Job& job,
                                          const v1::Attempt& attempt, const v1::ReportEntry& line,
                                          int64_t sequence) {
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

class ShardKeeper {
 public:
  ShardKeeper(State& state, LiveJob& job) : state_(state), job_(job) {}

  void Take(const v1::Attempt& attempt, const v1::ReportEntry& line) {
    const bool reported = !line.checkpoint().empty();
    const std::string& name = reported ? line.checkpoint() : line.shard();
    auto found =
        absl::c_find_if(recent_, [&](const ShardedEntry& each) { return each.name() == name; });
    if (found == recent_.end() && !line.has_bytes() && !reported) return;
    ShardedEntry* entry = found == recent_.end() ? &Open(name) : &*found;
    if (reported) {
      // A slow task is still at the one that this has replaced.
      if (entry->rewritten() && line.step() < entry->step() &&
          !absl::c_linear_search(ReportersOf(*entry), attempt.rank()))
        return;
      entry = &NoteReport(*entry, attempt, line.step());
      if (line.tasks() > 0) entry->set_tasks(line.tasks());
    }
    EraseNumber(*entry->mutable_asked(), attempt.id());
    if (line.lost()) entry->set_broken(true);
    if (reported || line.has_bytes()) AddShard(*entry, attempt, line);
    Review(entry);
  }

  void Close(const v1::Attempt& attempt) {
    // One that was merely stopped has sent all that it had.
    const v1::ExitReason reason = attempt.exit().reason();
    const bool lost = reason == v1::EXIT_REASON_LOST || reason == v1::EXIT_REASON_AGENT_LOST;
    for (ShardedEntry& entry : recent_) {
      if (EraseNumber(*entry.mutable_asked(), attempt.id()) && lost) entry.set_broken(true);
    }
    Review(nullptr);
  }

 private:
  ShardedEntry& Open(const std::string& name) {
    if (recent_.empty()) {
      all_.clear_fallback();
      if (job_.record.has_latest_checkpoint())
        *all_.mutable_fallback() = job_.record.latest_checkpoint();
    }
    if (recent_.size() == kRecentCheckpoints) {
      if (recent_[0].complete()) *all_.mutable_fallback() = Describe(recent_[0]).location();
      recent_.DeleteSubrange(0, 1);
    }
    ShardedEntry& entry = *recent_.Add();
    entry.set_name(name);
    return entry;
  }

  // Returns the entry, which is the last if this is its first report.
  ShardedEntry& NoteReport(ShardedEntry& entry, const v1::Attempt& attempt, int64_t step) {
    const std::vector<int> earlier = ReportersOf(entry);
    const bool again = absl::c_linear_search(earlier, attempt.rank());
    if (!earlier.empty() && (!again || step == entry.step())) {
      if (again && earlier.size() == 1) entry.set_sequence(job_.record.revision());
      if (again) return entry;
      AddWriter(earlier.front());
      AddWriter(attempt.rank());
      return entry;
    }
    if (again) {
      // In a bucket they stay listed, so that they are deleted with it.
      for (Shard& shard : *entry.mutable_shards()) shard.clear_reported();
      entry.set_rewritten(true);
      entry.clear_broken();
    }
    entry.set_step(step);
    entry.set_sequence(job_.record.revision());
    if (job_.spec().checkpoint_storage().has_bucket()) AskPeers(entry, attempt);
    const auto at =
        absl::c_find_if(recent_, [&](const ShardedEntry& each) { return &each == &entry; });
    for (auto index = static_cast<int>(at - recent_.begin()); index + 1 < recent_.size(); ++index)
      recent_.SwapElements(index, index + 1);
    return entry;
  }

  void AddWriter(int rank) {
    auto& writers = *all_.mutable_writers();
    if (absl::c_binary_search(writers, rank)) return;
    writers.Add(rank);
    absl::c_sort(writers);
  }

  // The others may have written their part without a word, as when only the first task reports.
  void AskPeers(ShardedEntry& entry, const v1::Attempt& reporter) {
    const v1::Job& record = job_.record;
    if (record.phase() == v1::PHASE_RESTARTING &&
        FromProto(record.troubles().loss_time()) >= FromProto(record.run_start_time()))
      entry.set_broken(true);
    entry.clear_asked();
    const bool among_writers = absl::c_binary_search(all_.writers(), reporter.rank());
    for (int rank = 0; rank < record.tasks_size(); ++rank) {
      auto* peer = state_.attempts.Find(AttemptId{record.tasks(rank).attempt_id()});
      if (rank == reporter.rank() || peer == nullptr ||
          (among_writers && absl::c_binary_search(all_.writers(), rank)))
        continue;
      entry.add_asked(peer->id());
      SendGather(state_, *peer, entry.name());
    }
  }

  void AddShard(ShardedEntry& entry, const v1::Attempt& attempt,
                const v1::ReportEntry& line) const {
    auto& shards = *entry.mutable_shards();
    int at = 0;
    while (at < shards.size() && shards[at].rank() < attempt.rank()) ++at;
    if (at == shards.size() || shards[at].rank() != attempt.rank()) {
      shards.Add();
      for (int index = shards.size() - 1; index > at; --index)
        shards.SwapElements(index, index - 1);
    }
    // Its own report says more than an answer that comes after it.
    if (line.checkpoint().empty() && shards[at].reported()) return;
    shards[at] = ShardOf(attempt, line);
    entry.set_stamp(std::max(entry.stamp(), line.stamp()));
    if (at == 0) entry.set_agent(attempt.agent());
    *entry.mutable_report_time() = ToProto(state_.now);
  }

  v1::Checkpoint Describe(const ShardedEntry& entry) const {
    const auto reporter =
        absl::c_find_if(entry.shards(), [](const Shard& each) { return each.reported(); });
    const Shard& first = reporter != entry.shards().end() ? *reporter : entry.shards(0);
    v1::Checkpoint checkpoint = CheckpointOf(state_, job_.spec(), job_.record, entry, first);
    if (!entry.complete()) checkpoint.set_state(v1::CHECKPOINT_STATE_INCOMPLETE);
    for (const Shard& shard : entry.shards()) {
      if (&shard == &first) continue;
      if (!checkpoint.location().has_bucket()) {
        // Each has measured the one folder.
        checkpoint.set_bytes(std::max(checkpoint.bytes(), shard.bytes()));
        continue;
      }
      checkpoint.set_bytes(checkpoint.bytes() + shard.bytes());
      checkpoint.mutable_location()->add_shard_folders(
          CheckpointFolder(state_, job_.spec(), job_.record, shard.attempt_id()));
    }
    return checkpoint;
  }

  // The index of the last entry that no writer owes a shard to. A task owes none to those before
  // the last that it has reported, and none at all once it has succeeded.
  int LastOneWritten() {
    const auto& tasks = job_.record.tasks();
    std::vector<int> reached(tasks.size(), -1);
    int first_shared = recent_.size();
    for (int index = 0; index < recent_.size(); ++index) {
      const std::vector<int> reporters = ReportersOf(recent_[index]);
      for (const int rank : reporters) reached[rank] = index;
      if (reporters.size() > 1) first_shared = std::min(first_shared, index);
    }
    const auto reach_of = [&](int rank) {
      const bool runs = rank < tasks.size() && !tasks[rank].succeeded() &&
                        tasks[rank].state() != v1::TASK_STATE_REMOVED &&
                        tasks[rank].attempt_id() >= job_.record.run_first_attempt();
      return runs ? reached[rank] : recent_.size();
    };
    int last = recent_.size();
    absl::btree_set<int> roles;
    for (const int rank : all_.writers()) {
      last = std::min(last, reach_of(rank));
      if (rank < tasks.size()) roles.insert(tasks[rank].role());
    }
    // Until the writers are past their first, the rest of their roles may only be slower.
    if (last > first_shared) all_.set_writers_known(true);
    for (int rank = 0; rank < tasks.size() && !all_.writers_known(); ++rank) {
      if (roles.contains(tasks[rank].role())) last = std::min(last, reach_of(rank));
    }
    return last;
  }

  void NoteIfUnconfirmed(const ShardedEntry* latest) {
    all_.clear_unconfirmed();
    if (latest == nullptr || latest->tasks() > 0 || latest->rewritten() || all_.has_fallback() ||
        !all_.writers().empty() ||
        state_.now - FromProto(latest->report_time()) > kLongestShardDelay ||
        absl::c_count_if(recent_, [](const ShardedEntry& entry) { return entry.complete(); }) > 1)
      return;
    const v1::Checkpoint checkpoint = Describe(*latest);
    all_.mutable_unconfirmed()->set_checkpoint_id(checkpoint.location().id());
    all_.mutable_unconfirmed()->set_attempt_id(checkpoint.attempt_id());
    all_.mutable_unconfirmed()->set_rank(ReportersOf(*latest).front());
  }

  // Stores `touched`, and each that has become complete or has turned out not to be.
  void Review(const ShardedEntry* touched) {
    const int written = LastOneWritten();
    const ShardedEntry* latest = nullptr;
    for (int index = 0; index < recent_.size(); ++index) {
      ShardedEntry& entry = recent_[index];
      const std::vector<int> reporters = ReportersOf(entry);
      const bool complete =
          !reporters.empty() && !entry.broken() && entry.asked().empty() &&
          (entry.tasks() > 0
               ? std::ssize(reporters) >= entry.tasks()
               : index <= written || !absl::c_binary_search(all_.writers(), reporters.front()));
      const bool changed = complete != entry.complete();
      entry.set_complete(complete);
      if (complete) latest = &entry;
      if (changed && complete) job_.pool->scheduler.NoteCheckpoint(job_.id());
      if ((!changed && &entry != touched) || entry.shards().empty()) continue;
      const v1::Checkpoint checkpoint = Describe(entry);
      state_.effects.changes.checkpoints[checkpoint.location().id()] = checkpoint;
    }
    if (latest != nullptr || !all_.has_fallback()) NoteIfUnconfirmed(latest);
    job_.record.clear_latest_checkpoint();
    if (latest != nullptr || all_.has_fallback())
      *job_.record.mutable_latest_checkpoint() =
          latest != nullptr ? Describe(*latest).location() : all_.fallback();
  }

  State& state_;
  LiveJob& job_;
  v1::ShardedCheckpoints& all_ = *job_.record.mutable_sharded_checkpoints();
  google::protobuf::RepeatedPtrField<ShardedEntry>& recent_ = *all_.mutable_recent();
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
  if (IsSharded(job.spec(), job.record)) return ShardKeeper(state, job).Take(attempt, entry);
  if (entry.checkpoint().empty()) return;
  *job.record.mutable_latest_checkpoint() =
      RecordWhole(state, job.spec(), job.record, attempt, entry, job.record.revision());
  job.pool->scheduler.NoteCheckpoint(job.id());
}

void RecordOldCheckpoint(State& state, const StoredAttempt& past, const v1::ReportEntry& entry) {
  RecordWhole(state, past.spec, past.job, past.attempt, entry, /*sequence=*/0);
}

void CloseShards(State& state, LiveJob& job, const v1::Attempt& attempt) {
  if (IsSharded(job.spec(), job.record) && !job.record.sharded_checkpoints().recent().empty())
    ShardKeeper(state, job).Close(attempt);
}

bool AbandonUnconfirmedCheckpoint(State& state, LiveJob& job, const v1::Attempt& failed) {
  const auto& unconfirmed = job.record.sharded_checkpoints().unconfirmed();
  if (unconfirmed.checkpoint_id().empty() ||
      unconfirmed.checkpoint_id() != job.record.latest_checkpoint().id() ||
      unconfirmed.attempt_id() >= job.record.run_first_attempt() ||
      unconfirmed.rank() == failed.rank() || failed.exit().reason() != v1::EXIT_REASON_EXITED ||
      FromProto(failed.end_time()) - FromProto(failed.start_time()) > kLongestLoad)
    return false;
  job.record.clear_latest_checkpoint();
  job.record.mutable_sharded_checkpoints()->clear_fallback();
  job.record.mutable_sharded_checkpoints()->clear_unconfirmed();
  state.Touch(job);
  return true;
}

void RepeatGathers(State& state, const LiveJob& job, const v1::Attempt& attempt) {
  for (const ShardedEntry& entry : job.record.sharded_checkpoints().recent()) {
    if (absl::c_linear_search(entry.asked(), attempt.id()))
      SendGather(state, attempt, entry.name());
  }
}

}  // namespace drover::core
