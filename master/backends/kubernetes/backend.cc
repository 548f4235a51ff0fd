#include "master/backends/kubernetes/backend.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <spdlog/spdlog.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "common/base/status.h"
#include "common/base/time.h"
#include "common/model/findings.h"
#include "master/backends/kubernetes/informer.h"
#include "master/backends/kubernetes/nodes.h"
#include "master/backends/kubernetes/placeholders.h"
#include "master/backends/kubernetes/storage_pods.h"

namespace drover::kubernetes {
namespace {

constexpr absl::Duration kSweepPeriod = absl::Milliseconds(500);

class Backend : public backends::PodHost {
 public:
  Backend(const Dependencies& master, size_t index) : cluster_(master, index) {
    StartInformer(
        "nodes",
        [this](const Json& node) {
          cluster_.Post([this, view = NodeViewOf(node)] { nodes_.Observe(view); });
        },
        [this](const std::string& name) { cluster_.Post([this, name] { nodes_.Forget(name); }); });
    StartInformer(
        "pods",
        [this](const Json& pod) {
          cluster_.Post([this, view = ViewOf(pod, cluster_.master.cluster_id)] { Observe(view); });
        },
        [this](const std::string& key) { cluster_.Post([this, key] { Observe({.key = key}); }); });
    threads_.emplace_back([this] { Run(); });
  }

  bool HasPod(const std::string& pod) override {
    const std::lock_guard lock(mutex_);
    return serving_ && hosted_.contains(pod);
  }

  void Join(const std::string& pod, SessionId session, v1::Hello hello) override {
    cluster_.Post([this, pod, session, hello = std::move(hello)] {
      if (const ManagedPod* task = attempts_.Find(pod)) {
        attempts_.Join(pod, session, hello);
        nodes_.MarkDirty(task->assignment().node);
        nodes_.Flush();
      } else if (helpers_.Find(pod) != nullptr) {
        helpers_.Join(pod, session);
      } else {
        cluster_.master.agents.Close(session, absl::UnavailableError("the pod is not wanted"));
      }
    });
  }

  void Report(const std::string& pod, SessionId session, v1::Report report) override {
    cluster_.Post([this, pod, session, report = std::move(report)]() mutable {
      attempts_.Report(pod, session, std::move(report));
    });
  }

  void Leave(const std::string& pod, SessionId session) override {
    cluster_.Post([this, pod, session] {
      ManagedPod* managed = Find(pod);
      if (managed == nullptr) return;
      managed->Leave(session);
      nodes_.MarkDirty(managed->assignment().node);
    });
  }

 private:
  void StartInformer(const char* kind, std::function<void(const Json&)> changed,
                     std::function<void(const std::string&)> gone) {
    const auto on_status = [this, kind, last_status = absl::UnknownError("")](
                               const absl::Status& status) mutable {
      if (std::exchange(last_status, status) == status) return;
      status.ok() ? spdlog::info("following the {} of Kubernetes", kind)
                  : spdlog::warn("cannot follow the {} of Kubernetes: {}", kind, MessageOf(status));
      cluster_.Post([this, kind, status] {
        watch_status_[kind] = status;
        if (status.ok()) listed_.insert(kind);
      });
    };
    threads_.emplace_back(
        [this, kind, handlers = InformerHandlers{std::move(changed), std::move(gone), on_status}] {
          RunInformer(cluster_.client, kind, handlers);
        });
  }

  [[noreturn]] void Run() {
    for (absl::Time next_sweep = absl::InfinitePast();;) {
      for (const std::function<void()>& work :
           cluster_.inbox.Take(kSweepPeriod).value_or(std::deque<std::function<void()>>()))
        work();
      if (listed_.size() < 2) continue;
      nodes_.Flush();
      if (std::unique_lock lock(mutex_); !std::exchange(serving_, true))
        nodes_.ForgetRemovedNodes();
      attempts_.Flush();
      if (!cluster_.master.engine.serving()) cluster_.last_outage = SteadyNow();
      // While this master is not serving, another may be the leader and own the pods.
      if (SteadyNow() < next_sweep || !cluster_.master.engine.serving()) continue;
      next_sweep = SteadyNow() + kSweepPeriod;
      attempts_.Sweep();
      helpers_.Sweep();
      placeholders_.Sweep();
    }
  }

  ManagedPod* Find(const std::string& pod) {
    ManagedPod* task = attempts_.Find(pod);
    return task != nullptr ? task : helpers_.Find(pod);
  }

  void Observe(PodView view) {
    // The pod may belong to another resource manager that uses the same Kubernetes cluster.
    if (view.assignment && !cluster_.pools.contains(view.assignment->pool) &&
        cluster_.master.config->pod_defaults.contains(view.assignment->pool))
      view.assignment.reset();
    helpers_.Observe(view);
    placeholders_.Observe(view);
    nodes_.Observe(view, attempts_.Observe(view));
    const std::lock_guard lock(mutex_);
    const std::string name = NameOf(view.key);
    const ManagedPod* managed = Find(name);
    managed != nullptr && !managed->gone() ? void(hosted_.insert(name)) : void(hosted_.erase(name));
  }

  void HandleCommand(const PodAssignment& assignment, const NodeView& node,
                     v1::MasterMessage message) {
    if (message.has_start())
      return attempts_.Start(assignment, node, std::move(*message.mutable_start()));
    if (message.has_storage() && message.storage().files().attempt_id() == 0)
      return helpers_.Ask(assignment, node, std::move(message));
    if (!message.has_check_up()) return attempts_.HandleCommand(assignment.agent, message);
    v1::CheckUpResult result;
    *result.mutable_time() = ToProto(absl::Now());
    Checklist list(assignment.agent, *result.mutable_findings());
    for (const auto& [kind, status] : watch_status_) {
      status.ok() ? list.Pass("kubernetes", "the master follows the " + kind)
                  : list.Fail("kubernetes",
                              "the master cannot follow the " + kind + ": " + MessageOf(status),
                              "check the API server, and the master's rights there");
    }
    cluster_.Answer(message.check_up().id(), result.SerializeAsString());
  }

  Cluster cluster_;
  Attempts attempts_{cluster_, [this](const std::string& agent, v1::Report report) {
                       nodes_.Report(agent, std::move(report));
                     }};
  Helpers helpers_{cluster_};
  Placeholders placeholders_{cluster_};
  Nodes nodes_{cluster_, attempts_, std::bind_front(&Backend::HandleCommand, this)};
  // The latest status of the watch on each kind of object, and the kinds that have been listed in
  // full.
  std::map<std::string, absl::Status> watch_status_;
  std::set<std::string> listed_;

  std::mutex mutex_;
  bool serving_ = false;
  std::set<std::string> hosted_;
  std::vector<std::jthread> threads_;
};

}  // namespace

absl::Status CheckAccess(const Json& manager) {
  return ReadAccess(manager.value("kubeconfig_path", "")).status();
}

std::vector<std::unique_ptr<backends::PodHost>> StartBackends(const Dependencies& master) {
  std::vector<std::unique_ptr<backends::PodHost>> backends(master.config->clusters.size());
  for (size_t index = 0; index < backends.size(); ++index)
    backends[index] = std::make_unique<Backend>(master, index);
  return backends;
}

}  // namespace drover::kubernetes
