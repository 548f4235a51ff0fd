#pragma once

#include <string>

#include "master/core/types.h"

// Short ways to build the core's inputs. Each throws if its argument is not valid.
namespace drover::test {

// From protobuf's text format. The pool, commands, grace period and storage are filled in.
v1::JobSpec Job(const std::string& text);
// From an experiment file without its entrypoint.
v1::ExperimentSpec Experiment(const std::string& yaml);

// A manifest of a kind's usual version. In its spec, <NAME> stands for a pod template with one GPU
// in a container of that name, and <NAME KEYS> adds keys to the pod.
std::string Manifest(const std::string& kind, const std::string& name, const std::string& spec);
std::vector<core::Submission::Item> Items(const std::string& manifests);

// An agent of the default pool with CPU slots, 8 CPUs and 8 GiB.
v1::AgentInfo Agent(const std::string& name, int slots);

v1::Exit Exit(v1::ExitReason reason, int code);

v1::ControlRequest ControlRequestOf(v1::Action action);

}  // namespace drover::test
