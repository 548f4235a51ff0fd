#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/config/schema.h"
#include "drover/v1/api.pb.h"
#include "master/plugins/draft.h"

// A plugin gives a job what one framework expects. To add one, write a file in this folder with a
// function that returns the Plugin, and list the function in framework.cc.
namespace drover::plugins {

struct Plugin {
  // A stage changes the draft, and reports errors through `draft.at`. Any stage may be null.
  using Stage = void (*)(Draft& draft, const Json& options);

  // The plugin's key in a runtime's `mlPolicy`, and in a Volcano job's `plugins` unless
  // `volcano_name` is set.
  std::string name;
  // Whether the plugin runs for every job.
  bool always = false;
  // The schema of the plugin's options in a runtime's `mlPolicy`. Unset if it cannot be named
  // there.
  std::optional<Schema> ml_policy;
  // The plugin's flags in a Volcano job, with their defaults. Null if it cannot be named there.
  Json volcano_flags;
  std::string volcano_name;
  // Other plugins that are enabled when a Volcano job names this one.
  std::vector<std::string> volcano_needs;

  // The stages, in order. Every plugin finishes one before any begins the next.
  Stage validate = nullptr;
  // Sets the number of tasks, and the variables and commands that the framework needs.
  Stage enforce_ml_policy = nullptr;
  // Decides which tasks start together.
  Stage enforce_gang_policy = nullptr;
  // Sets and checks the tasks' host names.
  Stage identify_network = nullptr;
  // Adds files, keys and further roles.
  Stage build = nullptr;
  // Adds the objects that the job depends on to the spec's `uses`.
  Stage watch = nullptr;
  // Adds to a job's status, for every job from a manifest.
  void (*status)(const v1::GetJobResponse& job, Json& status) = nullptr;
};

// All plugins, in the order in which they run within a stage.
const std::vector<Plugin>& Registry();

// Runs the stages in order, and stops after the first that reports an error.
void RunPlugins(Draft& draft);
// Returns the job's `status` as its manifest's kind would report it.
Json StatusOf(const v1::GetJobResponse& job);

}  // namespace drover::plugins
