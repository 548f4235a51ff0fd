#pragma once

#include <absl/container/btree_map.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "common/model/reference.h"
#include "drover/v1/access.pb.h"
#include "drover/v1/agent.pb.h"
#include "drover/v1/api.pb.h"
#include "master/core/packed.h"
#include "master/scheduler/types.h"

// What goes into the core, and what comes out.
namespace drover::core {

struct PoolSettings {
  std::string name;
  std::string description;
  scheduler::Options scheduler;
  int default_priority = 42;
  int64_t max_aux_per_agent = 100;
  absl::Duration reconnect_wait = absl::Minutes(5);
  // The largest part of its agents that may be held back automatically. Zero holds none.
  double quarantine_limit = 0.34;
  // Parents come first.
  std::vector<v1::Queue> queues;
  // The provider's type, or empty if the pool has none, and its maximum number of instances.
  std::string provider;
  int max_instances = 0;
  // Something outside Drover adds nodes for the jobs that wait.
  bool autoscaled = false;
  // The pool is no longer in the master's settings, and accepts no new work.
  bool retired = false;
};

struct Settings {
  std::vector<PoolSettings> pools;
  // If true, a job that no agent of its pool could ever run is refused. Otherwise it is queued with
  // a warning.
  bool launch_error = true;
  // The shared folder in which volume claims are created. Empty if none is configured.
  std::string volume_root;
  // The master's checkpoint storage, if that is a folder.
  std::string shared_storage;
  std::set<int> reserved_ports;
  // The private network of a job that has several tasks in plain containers, not pods.
  v1::TaskNetwork task_network;
};

struct UserLimit {
  bool operator==(const UserLimit&) const = default;

  size_t max_unfinished_jobs = 0;
  // Why the user may store nothing more, or empty.
  std::string storage_problem;
};
using UserLimits = std::map<std::string, UserLimit>;

struct AgentCounts {
  int64_t connected = 0;
  int64_t disconnected = 0;
  int64_t lost = 0;
  int64_t closed_slots = 0;
  int64_t quarantined = 0;
};

// A running job that is stalled or idle.
struct TroubledJob {
  JobId id;
  std::string pool;
  std::string owner;
  bool stalled = false;
  double idle_slots = 0;
};

// What a pool's provider reports to the core.
struct ProviderState {
  // What the agent on a new instance would offer, once that is known.
  std::optional<v1::AgentInfo> node_spec;
  // Text that is added to the explanation of why a job waits.
  std::string status;
};

// What a provider needs to know in order to scale its pool.
struct PoolDemand {
  struct Member {
    v1::Agent agent;
    // Unset while the agent has attempts.
    std::optional<absl::Time> idle_since;
  };
  // By name, the pool's instances whose agent has ever joined.
  std::map<std::string, Member> members;
  // How many empty instances the waiting jobs could use.
  int wanted = 0;
};

// The last identifier issued of each kind.
struct Counters {
  int64_t job = 0;
  int64_t experiment = 0;
  int64_t attempt = 0;
};

// Returns whether a key, such as a workspace's name, is included. A null filter includes every key.
using KeyFilter = std::function<bool(const std::string&)>;

// The workspaces to look in. Unset means all.
using Scope = std::optional<std::vector<std::string>>;

using NamePair = std::pair<std::string, std::string>;

// Files in storage, or on a node, that an agent is to delete.
struct Trash {
  int64_t job = 0;
  // The job's attempts with identifiers in this range may have been told to restore the files.
  int64_t first_reader = 0;
  int64_t last_reader = 0;
  // The agent that wrote the files.
  std::string agent;
  v1::StorageRequest request;
};

// A set of stored records. When it is committed, each record replaces the stored one with the same
// key.
struct Records {
  Counters counters;
  std::map<JobId, v1::Job> jobs;
  std::map<AttemptId, v1::Attempt> attempts;
  std::map<ExperimentId, v1::Experiment> experiments;
  // An empty record deletes the agent.
  std::map<std::string, v1::Agent> agents;
  std::map<std::string, v1::Checkpoint> checkpoints;
  // By digest. Null deletes the spec, unless a job still refers to it.
  std::map<std::string, std::shared_ptr<const v1::JobSpec>> job_specs;
  std::map<ExperimentId, std::shared_ptr<const v1::ExperimentSpec>> experiment_specs;
  // What a submission returned, by owner and idempotency key.
  std::map<NamePair, v1::SubmitResponse> receipts;
  // By pool, and the name of the queue or the user.
  std::map<NamePair, v1::Queue> queues;
  std::map<NamePair, v1::PastUsage> past_usage;
  // By key. An empty record deletes the object.
  std::map<std::string, v1::Object> objects;

  // These three are appended to their tables.
  std::vector<Trash> trash;
  std::vector<v1::AuditEntry> audit;
  std::vector<v1::Alert> alerts;

  bool empty() const {
    return jobs.empty() && attempts.empty() && experiments.empty() && agents.empty() &&
           checkpoints.empty() && job_specs.empty() && receipts.empty() && queues.empty() &&
           past_usage.empty() && objects.empty() && audit.empty() && alerts.empty();
  }
};

// What a core starts from: every agent, queue and object, all unfinished work with its specs, and
// the finished trials of unfinished experiments.
struct Snapshot {
  std::string cluster_id;
  // Its `jobs` is empty, since these take far less memory.
  Records records;
  absl::btree_map<JobId, Packed<v1::Job>> jobs;
  // How far this master's clock is ahead of the previous leader's.
  absl::Duration clock_jump;
};

struct Command {
  SessionId session;
  v1::MasterMessage message;
};

// A report about an attempt that is no longer live. It is answered by Core::ReportLate.
struct LateReport {
  SessionId session;
  v1::Report report;
};

// The committed state of an attempt that is no longer live, with its job and spec.
struct StoredAttempt {
  v1::Attempt attempt;
  v1::Job job;
  v1::JobSpec spec;
};

// The commands may be sent only once the changes are committed.
struct Effects {
  Records changes;
  std::vector<Command> commands;
  std::vector<LateReport> late_reports;
};

// Whether an array has any job of each kind.
struct ArrayOutcome {
  void Add(const ArrayOutcome& other) {
    failed = failed || other.failed;
    canceled = canceled || other.canceled;
  }

  bool unfinished = false;
  bool failed = false;
  bool canceled = false;
};

// Work that is accepted whole or not at all. Its specs are valid, with their defaults filled in.
struct Submission {
  struct Jobs {
    v1::JobSpec spec;
    // Zero for a single job that is not an array.
    int array_size = 0;
    // If set, the DROVER_ARRAY_INDEX and the DROVER_SEED of each job.
    std::vector<int> array_indexes;
    std::vector<uint32_t> seeds;
  };
  using Item = std::variant<Jobs, v1::ExperimentSpec, v1::Object, v1::SetQueueRequest>;

  // Returns the item's job spec: its own, its trials' or its cron's. Null if the item has none.
  static v1::JobSpec* SpecOf(Item& item) {
    if (auto* jobs = std::get_if<Jobs>(&item)) return &jobs->spec;
    if (auto* experiment = std::get_if<v1::ExperimentSpec>(&item))
      return experiment->mutable_trial();
    auto* object = std::get_if<v1::Object>(&item);
    return object != nullptr && object->has_cron() ? object->mutable_cron()->mutable_job()
                                                   : nullptr;
  }

  std::string owner;
  std::string idempotency_key;
  std::vector<Item> items;
  // Warnings from before the core. The response has them together with the core's own.
  std::vector<std::string> warnings;
  // The final phase of each `after` dependency that has already finished.
  std::map<Reference, v1::Phase> finished;
  // The committed state of each array among those dependencies.
  std::map<JobId, ArrayOutcome> arrays;
  bool dry_run = false;
  // If true, none of its objects or jobs' names may exist yet.
  bool must_be_new = false;
  // If true, the submission may not change objects that another user owns.
  bool own_only = false;
  // If true, the submission may use contexts that its owner has not uploaded.
  bool any_context = false;
  // The most unfinished jobs that the owner may have. Zero means no limit.
  size_t max_unfinished_jobs = 0;
  // Committed together with the submission. Its detail is set to the references that the submission
  // returns.
  std::optional<v1::AuditEntry> audit;
};

// What a finished experiment or trial needs to be live again.
struct Reopening {
  v1::Experiment experiment;
  v1::ExperimentSpec spec;
  // Both are finished trials. Those in `kept` stay finished and only inform the searcher. Those in
  // `again` run again.
  std::vector<v1::Job> kept;
  std::vector<v1::Job> again;
  std::string reason;
};

}  // namespace drover::core
