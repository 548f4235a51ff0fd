#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/local/options.h"
#include "cli/output/globals.h"

// The commands of `drover`, apart from how their flags are spelled. Each returns its exit code.
namespace drover::cli {

Outcome Up(const UpOptions& options);
Outcome Down(const std::string& dir);

struct ConstraintFlag {
  const char* name;
  // The name of a ConstraintKind, without its prefix.
  const char* kind;
  bool preferred;
  const char* help;
};
inline constexpr std::array<ConstraintFlag, 8> kConstraintFlags = {{
    {"--topology", "TOPOLOGY", false,
     "All its tasks in one LEVEL: host, rack, block or another label of agents"},
    {"--prefer-topology", "TOPOLOGY", true,
     "The same if it can be had within a wait, as LEVEL[:WAIT] (default: 5m)"},
    {"--affinity", "AFFINITY", false,
     "LEVEL[:PEERS]: each task beside a peer, which is another of its tasks, a ROLE, or any job "
     "with the label KEY=VALUE"},
    {"--prefer-affinity", "AFFINITY", true, "The same where there is room"},
    {"--anti-affinity", "ANTI_AFFINITY", false, "LEVEL[:PEERS]: each task away from its peers"},
    {"--prefer-anti-affinity", "ANTI_AFFINITY", true, "The same where there is room"},
    {"--spread", "SPREAD", false,
     "LEVEL[:SKEW] or LEVEL:KEY=VALUE: equally many tasks in each, give or take SKEW (default: 1)"},
    {"--prefer-spread", "SPREAD", true, "The same where there is room"},
}};

// What run and apply have in common.
struct SchedulingOptions {
  std::string queue;
  std::optional<std::string> time_limit;
  std::string on_time_limit;
  std::optional<std::string> signal;
  std::optional<std::string> stall_timeout;
  std::optional<std::string> idle_timeout;
  std::vector<std::string> after;
  std::vector<std::string> gpu_models;
  std::vector<std::string> node_selectors;
  std::vector<std::string> preferences;
  std::vector<std::string> tolerations;
  // By the name of a flag of kConstraintFlags.
  std::map<std::string, std::vector<std::string>> constraints;
  std::vector<std::string> resources;
  std::vector<std::string> secrets;
  bool discard_files = false;
  // Each as NAME=REF.
  std::vector<std::string> inputs;
  // A file's name.
  std::string requirements;
  std::string setup;
};

struct RunOptions {
  std::vector<std::string> command;
  std::string metric;
  SchedulingOptions scheduling;
  std::optional<double> slots;
  int priority = 0;
  double weight = 0;
  int array = 0;
  int max_concurrent = 0;
  int replicas = 1;
  int nodes = 0;
  int max_restarts = 0;
  double cpus = 0;
  std::optional<double> grace;
  std::string image;
  std::string name;
  std::string pool;
  std::string workspace;
  std::string memory;
  std::string shm_size;
  std::string user;
  std::string context;
  std::vector<std::string> labels;
  std::vector<std::string> variables;
  std::vector<std::string> mounts;
  std::vector<int> ports;
  bool preemptible = false;
  bool no_requeue = false;
  bool image_entrypoint = false;
  bool detach = false;
};
Outcome Run(const Globals& globals, const RunOptions& options);

struct SweepOptions {
  RunOptions job;
  // Each as NAME=SPEC.
  std::vector<std::string> params;
  std::string metric;
  std::string metric_pattern;
  std::string searcher;
  std::optional<int64_t> trials;
  std::optional<int64_t> min_time;
  std::optional<int64_t> max_time;
  std::optional<int64_t> seed;
  std::optional<int> population;
  bool maximize = false;
  bool early_stop = false;
  bool reads_hparams = false;
  bool print = false;
  // Those of the flags that an experiment file has no key for, as they were typed.
  std::vector<std::string> apply_flags;
};
Outcome Sweep(const Globals& globals, const SweepOptions& options);

struct RerunOptions {
  std::string reference;
  RunOptions job;
  // The fields of JobSpec that the flags have set.
  std::vector<std::string> changed;
  // Each as NAME=VALUE.
  std::vector<std::string> params;
  bool only_failed = false;
};
Outcome Rerun(const Globals& globals, const RerunOptions& options);

// With `diff`, prints the uncommitted changes instead.
Outcome DownloadCode(const Globals& globals, const std::string& reference,
                     const std::string& folder, bool diff);

struct CompareOptions {
  std::vector<std::string> references;
  std::vector<std::string> metrics;
  std::vector<std::string> conditions;
  std::string sort;
  std::string curve;
  bool reverse = false;
  bool logarithmic = false;
};
Outcome Compare(const Globals& globals, const CompareOptions& options);

struct LaunchOptions {
  // "notebook", "tensorboard" or "shell".
  std::string kind;
  // `job.command` holds JupyterLab's or TensorBoard's arguments, or the command for ssh to run.
  RunOptions job;
  std::vector<std::string> sources;
  std::string idle_type;
  bool shared = false;
};
Outcome Launch(const Globals& globals, const LaunchOptions& options);

// For open, exec and port-forward.
struct AttachOptions {
  std::string reference;
  int rank = 0;
  std::optional<int> port;
  std::vector<std::string> command;
  std::string container;
  std::optional<bool> terminal;
  bool ssh_config = false;
  // Each as [LOCAL:]PORT.
  std::vector<std::string> forwards;
  bool stdio = false;
};
Outcome OpenEndpoint(const Globals& globals, const AttachOptions& options);
Outcome Exec(const Globals& globals, const AttachOptions& options);
Outcome PortForward(const Globals& globals, const AttachOptions& options);

struct ApplyOptions {
  SchedulingOptions scheduling;
  std::string file;
  std::string context;
  std::string workspace;
  bool follow = false;
  bool dry_run = false;
  bool paused = false;
  bool determined = false;
};
Outcome Apply(const Globals& globals, const ApplyOptions& options);
Outcome Validate(const std::vector<std::string>& files);

// Arena's flags, by their names without the dashes.
struct ArenaOptions {
  std::string kind;
  std::vector<std::string> command;
  std::map<std::string, std::string> values;
  std::map<std::string, int> counts;
  std::map<std::string, std::vector<std::string>> lists;
  std::map<std::string, bool> switches;
  // Print the manifests instead of submitting them.
  bool print = false;
  // `apply.file` is not used.
  ApplyOptions apply;
};
Outcome SubmitArena(const Globals& globals, const ArenaOptions& options);

Outcome Delete(const Globals& globals, const std::vector<std::string>& arguments);

struct WaitOptions {
  std::vector<std::string> references;
  std::optional<double> timeout;
  bool progress = false;
};
Outcome Wait(const Globals& globals, const WaitOptions& options);

// Selects jobs and experiments.
struct FilterOptions {
  std::vector<std::string> phases;
  std::string pool;
  std::string queue;
  std::string owner;
  std::string workspace;
  std::string label;
  std::string name;
  std::string since;
  bool mine = false;
};

struct ListOptions {
  std::string kind;
  std::string reference;
  FilterOptions filter;
  std::string sort;
  bool reverse = false;
  bool deleted = false;
};
Outcome List(const Globals& globals, const ListOptions& options);
Outcome Show(const Globals& globals, const std::string& text);
struct MetricsOptions {
  std::string reference;
  std::string group;
  std::string name;
  bool table = false;
  bool logarithmic = false;
};
Outcome Metrics(const Globals& globals, const MetricsOptions& options);
Outcome Top(const Globals& globals, const std::string& pool);

struct LogsOptions {
  std::string reference;
  bool follow = false;
  std::optional<int> rank;
  std::optional<int64_t> tail;
  std::string since;
  bool timestamps = false;
};
Outcome Logs(const Globals& globals, const LogsOptions& options);

Outcome Why(const Globals& globals, const std::string& reference);
struct ControlOptions {
  // "pause", "resume", "kill", "complete" or "restart".
  std::string verb;
  std::vector<std::string> references;
  // Instead of references.
  FilterOptions filter;
  // These limit a restart to one role, or to one of its replicas.
  std::string role;
  std::optional<int> replica;
};
Outcome Control(const Globals& globals, const ControlOptions& options);
struct SetOptions {
  std::string reference;
  std::optional<int> priority;
  std::optional<double> weight;
  std::optional<std::string> time_limit;
  std::optional<int> log_retention_days;
};
Outcome Set(const Globals& globals, const SetOptions& options);
Outcome Stacks(const Globals& globals, const std::string& reference);

Outcome Continue(const Globals& globals, const std::string& reference, const std::string& file,
                 int64_t more_trials);

struct MoveOptions {
  std::string reference;
  std::string pool;
  std::string queue;
  std::string workspace;
  std::optional<std::string> project;
  std::string before;
  std::string after;
  bool front = false;
  bool back = false;
};
Outcome Move(const Globals& globals, const MoveOptions& options);

struct QueueOptions {
  std::string name;
  std::string pool;
  std::optional<std::string> parent;
  std::optional<double> weight;
  std::optional<std::string> guarantee;
  std::optional<std::string> deserved;
  std::optional<std::string> cap;
  std::optional<bool> reclaimable;
  std::optional<bool> closed;
};
Outcome SetQueue(const Globals& globals, const QueueOptions& options);
Outcome DeleteQueue(const Globals& globals, const QueueOptions& options);

struct AvailabilityOptions {
  std::string agent;
  std::vector<int> slots;
  std::string reason;
  std::optional<std::string> by;
};
// `verb` is "drain", "disable" or "enable".
Outcome SetAvailability(const Globals& globals, const std::string& verb,
                        const AvailabilityOptions& options);

struct UsageOptions {
  // Empty for the default.
  std::vector<std::string> by;
  bool goodput = false;
  std::optional<std::string> since;
  std::optional<std::string> until;
};
Outcome Usage(const Globals& globals, const UsageOptions& options);

struct ExportOptions {
  std::string nodes;
  std::string tasks;
  std::string pool;
};
Outcome Export(const Globals& globals, const ExportOptions& options);

struct SimulateOptions {
  std::string nodes;
  std::string tasks;
  std::string config;
  std::string pool;
  std::string fit;
  std::string placements;
  // Each is a settings file, a scheduler's type, or KEY=VALUE pairs.
  std::optional<std::vector<std::string>> compare;
  bool preemptible = false;
  bool fill = false;
  std::optional<uint64_t> seed;
  double load = 1.3;
  double speed = 1;
};
Outcome Simulate(const Globals& globals, const SimulateOptions& options);

// `which` is a checkpoint's identifier or a reference.
Outcome DownloadCheckpoint(const Globals& globals, const std::string& which, std::string folder);
// `verb` is "delete", "pin" or "unpin".
Outcome ControlCheckpoints(const Globals& globals, const std::string& verb,
                           const std::vector<std::string>& ids);
// Deletes only the files that match one of the globs.
Outcome PruneCheckpoints(const Globals& globals, const std::vector<std::string>& ids,
                         const std::vector<std::string>& globs);

// `source` is REF[:PATH].
Outcome ListFiles(const Globals& globals, const std::string& source, bool recursive);
Outcome CopyFiles(const Globals& globals, const std::string& source,
                  const std::string& destination);

}  // namespace drover::cli
