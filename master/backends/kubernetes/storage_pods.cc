#include "master/backends/kubernetes/storage_pods.h"

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "common/base/digest.h"
#include "common/base/time.h"
#include "master/backends/kubernetes/informer.h"

namespace drover::kubernetes {
namespace {

constexpr absl::Duration kIdleTimeout = absl::Seconds(30);

}  // namespace

void Helpers::Ask(const PodAssignment& assignment, const NodeView& node,
                  v1::MasterMessage request) {
  v1::CheckpointLocation& location = *request.mutable_storage()->mutable_checkpoint();
  const std::string path = location.has_bucket() ? "" : location.host_path();
  location.set_host_path(kHostRoot + path);
  const std::string purpose = absl::StrCat(assignment.pool, " ", assignment.node, " ", path);
  auto found = std::ranges::find_if(
      helpers_, [&](const auto& entry) { return entry.second.purpose == purpose; });
  if (found == helpers_.end()) {
    const std::string name = cluster_.PodName("storage-" + RandomHex(4));
    found = helpers_
                .emplace(name,
                         Helper{ManagedPod::Create(
                                    cluster_, assignment,
                                    StoragePod(cluster_.PlanOf(name, assignment, node), path), {}),
                                purpose})
                .first;
  }
  found->second.requests.insert(request.storage().id());
  found->second.unsent.push_back(std::move(request));
  Reconcile(found->second);
}

void Helpers::Observe(const PodView& view) {
  const std::string name = NameOf(view.key);
  if (ManagedPod* pod = Find(name)) {
    if (pod->key() == view.key) pod->Observe(view);
  } else if (view.assignment && view.assignment->attempt == 0) {
    helpers_[name].pod = ManagedPod::Adopt(cluster_, view);
  }
}

void Helpers::Join(const std::string& pod, SessionId session) {
  Helper& helper = helpers_.at(pod);
  helper.pod->Welcome(session);
  Reconcile(helper);
}

void Helpers::Reconcile(Helper& helper) {
  helper.pod->Reconcile();
  if (helper.pod->session()) {
    for (v1::MasterMessage& request : std::exchange(helper.unsent, {}))
      helper.pod->Send(std::move(request));
  }
  std::erase_if(helper.requests,
                [&](const std::string& id) { return !cluster_.master.agents.IsAwaited(id); });
  if (!helper.requests.empty()) helper.last_use = SteadyNow();
  const std::optional<v1::Exit> failure = helper.pod->Failure();
  if (!failure && SteadyNow() < helper.last_use + kIdleTimeout) return;
  for (const std::string& id : std::exchange(helper.requests, {}))
    cluster_.Answer(id, absl::UnavailableError("there is no pod to reach storage through: " +
                                               failure.value_or(v1::Exit()).message()));
  helper.purpose.clear();
  helper.pod->Dispose(/*kill=*/true);
}

void Helpers::Sweep() {
  for (auto& entry : helpers_) Reconcile(entry.second);
  std::erase_if(helpers_, [](const auto& entry) { return entry.second.pod->gone(); });
}

ManagedPod* Helpers::Find(const std::string& pod) {
  const auto found = helpers_.find(pod);
  return found == helpers_.end() ? nullptr : found->second.pod.get();
}

}  // namespace drover::kubernetes
