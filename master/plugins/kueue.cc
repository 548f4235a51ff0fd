// Kueue: a job in one of its queues is suspended only until it is admitted.

#include <algorithm>
#include <string>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

// Manifests for Kueue set `suspend`, and leave it to Kueue to clear it. Here, the job waits in its
// queue instead.
void LeaveAdmissionToQueue(Draft& draft, const Json& /*options*/) {
  const auto& labels = draft.spec.labels();
  if (!draft.spec.start_paused() ||
      std::none_of(labels.begin(), labels.end(), [](const std::string& label) {
        return label.starts_with("kueue.x-k8s.io/queue-name=");
      }))
    return;
  draft.spec.clear_start_paused();
  (draft.at["suspend"].present() ? draft.at : draft.at["runPolicy"])["suspend"].Warn(
      "has no effect beside kueue.x-k8s.io/queue-name: the job starts when its queue has room; to "
      "hold it, run drover pause");
}

}  // namespace

Plugin KueuePlugin() {
  return {.name = "kueue", .always = true, .enforce_gang_policy = LeaveAdmissionToQueue};
}

}  // namespace drover::plugins
