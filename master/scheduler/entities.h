#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "master/scheduler/match.h"

// The records that the stages of the scheduler share. They form a tree:
//
//   root ─> queue ─> … ─> queue ─> its own jobs [─> user] ─> lane ─> claimant ─> job
//
// A pool may have millions of jobs and claimants, so the fields that only running ones need are
// allocated separately, and small fields go into the padding of durations, with
// [[no_unique_address]].
namespace drover::scheduler {

struct Branch;
struct Claimant;
struct Job;
struct Lane;

// A sort key among siblings. The lowest is scheduled first, and the highest is evicted first.
struct Rank {
  int priority = 0;
  double level = 0;
  double turn = 0;
  int64_t serial = 0;

  auto operator<=>(const Rank&) const = default;
};

struct Usage {
  // Used by jobs that have not been asked to stop, or nominated for waiting jobs.
  Resources staying;
  // The part of `staying` that is not in use yet.
  Resources nominated;
  // Used by jobs that have been asked to stop.
  Resources leaving;
};

// Room that is kept for a waiting job.
//
// A nomination is room that stopping jobs are about to free. No other job may use it, and its job
// counts as running. A reservation is room that frees up as jobs end by themselves. It restricts
// only jobs that are not more entitled than its job, and preemptible ones may borrow it.
struct Hold {
  Job* job = nullptr;
  int64_t serial = 0;
  bool nominated = false;
  absl::btree_set<NodeId> nodes;
  Resources total;

  // The remaining fields are for reservations only.
  // The queues and account under whose caps the reservation keeps room.
  std::vector<Branch*> capped_scopes;
  // Jobs that started in the reserved room. Some may have ended since.
  absl::btree_set<JobId> borrowers;
  // Caches the latest time at which the room will be free. Unset if it must be recomputed.
  std::optional<absl::Time> start;
  // When to look for better nodes next, and the current interval between such reviews.
  absl::Time review_time;
  absl::Duration review_interval;
};

// A queue, a queue's own jobs, one user's part of those, or one user's account in the whole pool.
struct Branch {
  enum class Kind { kQueue, kUser, kAccount };

  Kind kind = Kind::kQueue;
  std::string name;
  Branch* parent = nullptr;
  int depth = 0;
  int64_t serial = 0;
  Quota quota;
  // The largest of the queue's own deserved amount, its guarantee, and what its subqueues deserve.
  Amounts deserved;
  // For each resource, how many queues in this subtree have a guarantee of it.
  Amounts guarantees;
  // The sums of `deserved` and `guarantees` over the subqueues.
  Amounts deserved_below;
  Amounts guarantees_below;
  std::vector<Branch*> subqueues;
  // The branch for jobs submitted to this queue itself, which competes with the subqueues.
  std::unique_ptr<Branch> own;
  std::map<std::string, std::unique_ptr<Branch>> users;
  Branch* account = nullptr;
  // For an account: the user's branch in each queue.
  std::vector<Branch*> groups;
  PastUsage past;

  Usage usage;
  int64_t jobs = 0;
  int64_t waiting = 0;
  double level = 0;
  // For a queue's own jobs: the weighted mean of its users' levels, as of the last aging.
  double mean_level = 0;
  double turn = 0;
  // Reservations that keep room under this branch's cap.
  std::vector<Hold*> cap_holds;

  // Children are "ready" if they have a waiting job to examine, and "evictable" if they have a
  // running job that could be preempted.
  absl::btree_map<Rank, Branch*> ready_branches;
  absl::btree_map<Rank, Lane*> ready_lanes;
  absl::btree_map<Rank, Branch*> evictable_branches;
  absl::btree_map<Rank, Claimant*> evictable_claimants;
  // This branch's keys in its parent's maps, while it is in them.
  std::optional<Rank> ready_rank;
  std::optional<Rank> evictable_rank;
};

// Waiting jobs that fit or fail alike, so that a pass examines only the first.
struct Lane {
  struct Key {
    int64_t group;
    int64_t account;
    // Set only for a job with a reservation, which gets a lane of its own.
    JobId reserved_job;
    bool preemptible;
    bool patient;
    absl::Duration time_limit;
    Demand demand;

    auto TieWith(const Demand& some_demand) const {
      return std::tie(group, account, reserved_job, preemptible, patient, time_limit, some_demand);
    }
  };
  // Also takes the result of TieWith, which finds a lane without copying a demand.
  struct Order {
    using is_transparent = void;
    static auto Tie(const Key& key) { return key.TieWith(key.demand); }
    static const auto& Tie(const auto& tied) { return tied; }
    bool operator()(const auto& a, const auto& b) const { return Tie(a) < Tie(b); }
  };

  const Key* key = nullptr;
  int64_t serial = 0;
  Branch* group = nullptr;
  Request request;
  int64_t jobs = 0;
  // Claimants whose oldest waiting job is in this lane, and is within their `max_slots`.
  absl::btree_map<Rank, Claimant*> heads;
  std::optional<Rank> ready_rank;
  // The lane's first job did not fit, so the lane is skipped until the end of the pass.
  bool blocked = false;

  // Cached results, each with the value that a counter in State had at the time, or -1.
  // State::freed_count when no room was found.
  int64_t no_room_at = -1;
  // State::release_count when no nodes could be reserved.
  int64_t unreservable_at = -1;
  // State::config_version when `possible` was computed.
  int64_t possible_at = -1;
  bool possible = false;
};

struct Claimant {
  struct Holdings : Usage {
    int running = 0;
    int spares = 0;
    // The rate at which `service` grows, and when it next doubles the claimant's cost.
    int64_t service_rate = 0;
    absl::Time doubling_time = absl::InfiniteFuture();
    // Running jobs that could be preempted, by the time of their last checkpoint.
    absl::btree_map<std::pair<absl::Time, JobId>, Job*> evictable;
    std::optional<Rank> evictable_rank;
  };

  ClaimantId id{};
  Branch* group = nullptr;
  // The user's account. Null unless users have shares, or this user has a cap.
  Branch* account = nullptr;
  RunTimes* history = nullptr;
  ClaimantSettings settings;
  // What its jobs have used, in thousandths of a slot times time. Running jobs are counted back to
  // the epoch, so that it does not change while they run.
  [[no_unique_address]] absl::Duration service;
  int32_t jobs = 0;
  double turn = 0;
  absl::btree_map<JobId, Job*> waiting;
  std::unique_ptr<Holdings> holdings;
  // The lane whose `heads` has this claimant, if any, and its key there.
  Lane* ready_lane = nullptr;
  Rank ready_rank;
};

struct Job {
  struct Run {
    Resources used;
    // One for each grant.
    absl::InlinedVector<NodeId, 4> nodes;
    absl::Time start;
    // The time of the last checkpoint, or else of the start.
    absl::Time saved;
    // The jobs whose reservations it has borrowed from.
    absl::InlinedVector<JobId, 1> lenders;
  };

  bool nominated() const { return hold && hold->nominated; }
  absl::Time end() const { return run->start + time_limit; }
  // When a waiting job would have had to begin all its waits, to have them in one stretch.
  absl::Time waiting_since() const { return queue_time + time_run; }

  JobId id{};
  Claimant* claimant = nullptr;
  // Set while the job has a demand.
  Lane* lane = nullptr;
  std::unique_ptr<Run> run;
  std::unique_ptr<Hold> hold;
  [[no_unique_address]] absl::Duration time_limit;
  // The most that it has held or asked for.
  int32_t slot_millis = 0;
  // This and `queue_time` are as in JobProperties.
  [[no_unique_address]] absl::Duration time_run;
  // How many times in a row the job was evicted soon after its start.
  int8_t short_runs = 0;
  DemandKind demand_kind = DemandKind::kStart;
  bool preemptible = false;
  bool spare = false;
  absl::Time queue_time;
  // From this time on the job is senior: a lower level is no longer enough for another job to
  // overtake its reservation. Infinite until the job has a reservation.
  absl::Time senior_at = absl::InfiniteFuture();
  // The job preempts no other before this time.
  absl::Time backoff_until = absl::InfinitePast();
  // The job had to compete for its room or was evicted before, which makes it harder to evict for
  // fair share. See entitlement.h.
  bool shielded = false;
  // It still waits for its preferred topology.
  bool patient = false;
  // It has been moved out of another job's way.
  bool moved = false;
  // Its tasks have been asked to stop.
  bool leaving = false;
};

}  // namespace drover::scheduler
