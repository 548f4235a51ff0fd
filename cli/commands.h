#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

// The commands of `drover`, apart from how their flags are spelled. Each returns its exit code.
namespace drover::cli {

using Outcome = absl::StatusOr<int>;

struct Globals {
  std::string master;
  // "table" or "json".
  std::string output = "table";

  bool json() const { return output == "json"; }
};

struct UpOptions {
  std::string dir;
  std::optional<int> agents;
  std::optional<int> slots;
  std::string config;
  bool detach = false;
};
Outcome Up(const UpOptions& options);
Outcome Down(const std::string& dir);

struct RunOptions {
  std::vector<std::string> command;
  int slots = 1;
  int priority = 0;
  double weight = 0;
  int array = 0;
  int replicas = 1;
  int max_restarts = 0;
  double cpus = 0;
  std::optional<double> grace;
  std::string image;
  std::string name;
  std::string pool;
  std::string memory;
  std::string shm_size;
  std::string user;
  std::string context;
  std::vector<std::string> labels;
  std::vector<std::string> variables;
  std::vector<std::string> mounts;
  bool preemptible = false;
  bool no_requeue = false;
  bool detach = false;
};
Outcome Run(const Globals& globals, const RunOptions& options);

struct ApplyOptions {
  std::string file;
  std::string context;
  bool follow = false;
};
Outcome Apply(const Globals& globals, const ApplyOptions& options);
Outcome Validate(const std::vector<std::string>& files);

struct WaitOptions {
  std::vector<std::string> references;
  std::optional<double> timeout;
  bool progress = false;
};
Outcome Wait(const Globals& globals, const WaitOptions& options);

struct ListOptions {
  std::string kind;
  std::string reference;
  std::vector<std::string> phases;
  std::string pool;
  std::string owner;
  std::string label;
  bool deleted = false;
};
Outcome List(const Globals& globals, const ListOptions& options);
Outcome Show(const Globals& globals, const std::string& reference);
Outcome Metrics(const Globals& globals, const std::string& reference, const std::string& group);

struct LogsOptions {
  std::string reference;
  bool follow = false;
  std::optional<int> rank;
};
Outcome Logs(const Globals& globals, const LogsOptions& options);

Outcome Why(const Globals& globals, const std::string& reference);
// `verb` is "pause", "resume" or "kill".
Outcome Control(const Globals& globals, const std::string& verb,
                const std::vector<std::string>& references);
Outcome Set(const Globals& globals, const std::string& reference, std::optional<int> priority,
            std::optional<double> weight);

// `which` is a checkpoint's identifier or a reference.
Outcome DownloadCheckpoint(const Globals& globals, const std::string& which, std::string folder);

}  // namespace drover::cli
