// Checks that a job's tasks can find each other.

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void CountPods(Draft& draft, const Json& /*options*/) {
  int tasks = 0;
  for (const v1::Role& role : draft.spec.roles()) tasks += role.replicas();
  if (tasks > limits::kPodsPerJob)
    draft.at.Error(
        absl::StrCat("a job may have ", limits::kPodsPerJob, " pods at most, not ", tasks));
}

void CheckNames(Draft& draft, const Json& options) {
  CountPods(draft, options);
  for (const v1::Role& role : draft.spec.roles()) {
    const Environment longest = {
        {"DROVER_JOB_NAME", draft.spec.name()},
        {"DROVER_REPLICA", absl::StrCat(std::max(role.replicas() - 1, 0))}};
    if (const std::string host = Expand(role.pod().hostname(), longest, limits::kNameBytes);
        !IsDnsLabel(host))
      draft.at.Error("the host name " + Quote(host) +
                     " is longer than 63 characters, or has a dot; shorten the job's name");
    if (role.pod().host_network() != draft.spec.roles(0).pod().host_network())
      return draft.at.Error(
          "hostNetwork must be the same in all of a job's pods, or they could not reach each "
          "other");
  }
}

}  // namespace

Plugin NetworkPlugin() {
  return {.name = "network", .always = true, .validate = CountPods, .identify_network = CheckNames};
}

}  // namespace drover::plugins
