// Turns a minimum for the whole job into one for each role.

#include <vector>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void DivideMinimum(Draft& draft, const Json& options) {
  auto& roles = *draft.spec.mutable_roles();
  std::vector<int> role_minimums;
  int missing = options["minAvailable"];
  for (v1::Role& role : roles) {
    role_minimums.push_back(role.has_min_replicas() ? role.min_replicas() : role.replicas());
    role.set_min_replicas(0);
  }
  // The minimum is handed out round-robin: first up to each role's own minimum, then up to its
  // replicas.
  for (const bool above_role_minimum : {false, true}) {
    for (int before = 0; missing != before;) {
      before = missing;
      for (int i = 0; i < roles.size() && missing > 0; ++i) {
        if (roles[i].min_replicas() >=
            (above_role_minimum ? roles[i].replicas() : role_minimums[i]))
          continue;
        roles[i].set_min_replicas(roles[i].min_replicas() + 1);
        --missing;
      }
    }
  }
  if (missing > 0)
    draft.at.Error("minAvailable must not be greater than the total of the replicas");
}

}  // namespace

Plugin GangPlugin() { return {.name = "gang", .enforce_gang_policy = DivideMinimum}; }

}  // namespace drover::plugins
