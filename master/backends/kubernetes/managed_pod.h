#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/base/ids.h"
#include "common/base/time.h"
#include "master/backends/kubernetes/cluster.h"

namespace drover::kubernetes {

// A pod that Drover manages, from its creation until it is gone. Calls to the API server are
// retried until they succeed.
class ManagedPod : public std::enable_shared_from_this<ManagedPod> {
 public:
  // Creates the pod and its secret. `start` has the registry logins for its images.
  static std::shared_ptr<ManagedPod> Create(Cluster& cluster, const PodAssignment& assignment,
                                            Json pod, const v1::Start& start);
  // Takes over a pod that already exists.
  static std::shared_ptr<ManagedPod> Adopt(Cluster& cluster, const PodView& view);

  const PodAssignment& assignment() const { return assignment_; }
  const std::string& key() const { return key_; }
  const PodView& view() const { return view_; }
  bool gone() const { return gone_; }
  // Returns why the pod will never do its work, or nothing while it still may.
  std::optional<v1::Exit> Failure() const;

  // Takes the pod's latest state. A view without an assignment means that the pod is gone, or
  // marked as finished.
  void Observe(const PodView& view);
  // Makes the next call to the API server, if one is due.
  void Reconcile();
  // Deletes the pod. With leave_kubernetes_resources and without `kill`, a scheduled pod is only
  // marked as finished.
  void Dispose(bool kill);

  // The session of the agent in the pod. Send drops messages while there is none.
  const std::optional<SessionId>& session() const { return session_; }
  void Welcome(SessionId session);
  void Leave(SessionId session);
  void Send(v1::MasterMessage message) const;

 private:
  enum class Disposition { kKeep, kMarkFinished, kDelete };

  ManagedPod(Cluster& cluster, PodAssignment assignment, std::string key);
  void Call(const char* method, const std::string& path, Json body,
            std::function<void(const absl::StatusOr<Json>&)> then);
  void CreateNextObject();
  void Remove();
  std::string PathOf(const char* kind) const;

  Cluster& cluster_;
  const PodAssignment assignment_;
  const std::string key_;
  const absl::Duration timeout_;
  const absl::Time create_time_ = SteadyNow();
  PodView view_;
  std::optional<SessionId> session_;
  // The objects to create. Each is null once it has been created.
  Json pod_;
  Json secret_;
  absl::Status create_error_;
  absl::Time stalled_since_ = absl::InfiniteFuture();
  // Whether the pod's agent has connected to this master, or may have to an earlier one.
  bool has_connected_ = false;
  // Since when the pod's agent should have been connected, and has not been.
  absl::Time disconnected_since_ = absl::InfiniteFuture();
  Disposition disposition_ = Disposition::kKeep;
  bool gone_ = false;
  bool call_in_progress_ = false;
  absl::Time next_call_ = absl::InfinitePast();
};

}  // namespace drover::kubernetes
