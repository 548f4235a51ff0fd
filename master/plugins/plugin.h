#pragma once

#include <optional>

#include "drover/v1/api.pb.h"
#include "master/plugins/draft.h"

// A plugin gives a job what one framework expects. To add one, write a file in this folder with a
// function that returns it, and name that in framework.cc.
namespace drover::plugins {

struct Plugin {
  // Reports through `draft.at`. Any of them may be null.
  using Stage = void (*)(Draft& draft, const Json& options);

  // Its key in a runtime's `mlPolicy`, and in a Volcano job's `plugins` unless `volcano_name`
  // differs.
  std::string name;
  // It takes part in every job.
  bool always = false;
  // Its options in a runtime's `mlPolicy`, if it may be named there.
  std::optional<Schema> ml_policy;
  // Its flags in a Volcano job with their defaults, if it may be named there.
  Json volcano_flags;
  std::string volcano_name;
  // Other plugins that a Volcano job gets with it.
  std::vector<std::string> volcano_needs;

  // The stages, in order. Every plugin finishes one before any begins the next.
  Stage validate = nullptr;
  // How many tasks there are, and what they are told.
  Stage enforce_ml_policy = nullptr;
  // Which of them start together.
  Stage enforce_gang_policy = nullptr;
  // What they are called.
  Stage identify_network = nullptr;
  // Files, keys and further roles.
  Stage build = nullptr;
  // Adds to the spec's `uses`.
  Stage watch = nullptr;
  // Adds to a job's status, for every job from a manifest.
  void (*status)(const v1::GetJobResponse& job, Json& status) = nullptr;
};

const std::vector<Plugin>& Registry();

// Runs the stages, as far as the first that reports an error.
void RunPlugins(Draft& draft);
Json StatusOf(const v1::GetJobResponse& job);

}  // namespace drover::plugins
