#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/config/schema.h"
#include "common/model/pod.h"

namespace drover::plugins {

// The operator whose conventions a job follows, for host names, variables and files.
enum class Dialect { kTfV1beta2, kKubeflow, kMpiV2, kVolcano, kTrainer };

// Placeholders for the replica's index and the job's name. They are expanded when a task starts.
inline constexpr char kReplica[] = "$(DROVER_REPLICA)";
inline constexpr char kJobName[] = "$(DROVER_JOB_NAME)";

// The rendezvous port on a TrainJob's first node.
inline constexpr int kTrainerPort = 29500;

// A job that is being translated from a manifest to a spec.
struct Draft {
  // Returns the role of that name, or null.
  v1::Role* Find(const std::string& role);
  // The role that a TrainJob's `trainer` is for. Null for other kinds.
  v1::Role* Trainer() { return Find(trainer.value("role", "")); }
  // Returns the host name by which the job's other tasks reach a replica.
  std::string Host(const v1::Role& role, int replica) const;
  std::vector<std::string> Hosts(const v1::Role& role) const;

  // The manifest's `spec`, through which errors and warnings are reported.
  Cursor at;
  // The job's name, for deriving other names. Under a cron it is the placeholder kJobName, and
  // `spec.name()` is a stand-in as long as a real firing's name, so that length checks hold.
  std::string name;
  v1::JobSpec spec;
  Dialect dialect = Dialect::kKubeflow;
  // The chosen plugins by name, with their options. Plugins with `always` run without being listed.
  std::map<std::string, Json> plugins;
  // Each role's port, where the manifest's kind defines one.
  std::map<std::string, int> ports;
  // The roles so far of each group that Kueue keeps in one domain.
  std::map<std::string, std::vector<std::string>> pod_sets;
  // A TrainJob's `trainer` section, with these keys added: `role`, `runtime` (the runtime's object
  // key) and `runtime_command`.
  Json trainer = Json::object();
};

// Add a variable after the container's own, so that it overrides them.
void SetVariable(v1::Container& container, const std::string& name, const absl::AlphaNum& text);
void SetVariableToReplica(v1::Container& container, const std::string& name, int plus = 0);
// Returns the role's containers other than init containers and sidecars.
std::vector<v1::Container*> WorkContainersOf(v1::Role& role);
// Whether the container's own `env` sets the variable.
bool HasVariable(const v1::Container& container, const std::string& name);
// Reports an error for each of these names that a TrainJob's `trainer.env` sets.
void RejectReservedVariables(const Draft& draft, const std::vector<std::string>& names);

v1::File TextFile(const std::string& path, const std::string& text, uint32_t mode = 0644);
// Adds a volume of files, and mounts it in the role's main container or in all its containers.
void MountFiles(v1::Role& role, const std::string& volume, const std::string& path,
                const std::vector<v1::File>& files, bool all_containers);
// Adds text files to the volume of that name in every pod.
void AddCommonFiles(Draft& draft, const std::string& volume, const std::vector<v1::File>& files);
// Returns the files of the job's SSH key pair, with the modes that a folder mounted at `path`
// needs.
std::vector<v1::File> SshKeyFiles(const std::string& path);

v1::Policy& AddPolicy(google::protobuf::RepeatedPtrField<v1::Policy>& policies, v1::Event event,
                      v1::Action action);

}  // namespace drover::plugins
