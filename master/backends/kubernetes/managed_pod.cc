#include "master/backends/kubernetes/managed_pod.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/base/status.h"
#include "common/base/time.h"
#include "common/config/settings.h"
#include "master/auth/tokens.h"
#include "master/backends/kubernetes/informer.h"

namespace drover::kubernetes {
namespace {

constexpr absl::Duration kRetryAfter = absl::Seconds(2);
constexpr absl::Duration kRemoveAgainAfter = absl::Seconds(20);
// A kubelet gets this multiple of placement_timeout to mount the volumes and pull the agent's
// image.
constexpr int kStartTimeoutFactor = 10;

}  // namespace

ManagedPod::ManagedPod(Cluster& cluster, PodAssignment assignment, std::string key)
    : cluster_(cluster),
      assignment_(std::move(assignment)),
      key_(std::move(key)),
      timeout_(DurationOf(cluster.manager["placement_timeout"])) {}

std::shared_ptr<ManagedPod> ManagedPod::Create(Cluster& cluster, const PodAssignment& assignment,
                                               Json pod, const v1::Start& start) {
  std::shared_ptr<ManagedPod> managed(new ManagedPod(cluster, assignment, KeyOf(pod)));
  const std::string name = NameOf(managed->key_);
  managed->pod_ = std::move(pod);
  managed->secret_ = SecretOf(name, cluster.RouteToMaster(),
                              auth::PodToken(cluster.master.signing_key, name), start);
  managed->Reconcile();
  return managed;
}

std::shared_ptr<ManagedPod> ManagedPod::Adopt(Cluster& cluster, const PodView& view) {
  std::shared_ptr<ManagedPod> managed(
      new ManagedPod(cluster, view.assignment.value_or(PodAssignment()), view.key));
  managed->has_connected_ = true;
  managed->Observe(view);
  return managed;
}

std::optional<v1::Exit> ManagedPod::Failure() const {
  if (view_.failure) return view_.failure;
  if (gone_)
    return ExitOf(v1::EXIT_REASON_LOST,
                  view_.disruption.empty() ? "its pod was deleted" : view_.disruption);
  const absl::Time now = SteadyNow();
  if (!create_error_.ok() && (!absl::IsUnavailable(create_error_) || now - create_time_ > timeout_))
    return ExitOf(
        absl::IsUnavailable(create_error_) ? v1::EXIT_REASON_LOST : v1::EXIT_REASON_START_FAILED,
        "Kubernetes did not take its pod: " + MessageOf(create_error_));
  if (now - stalled_since_ > timeout_) return view_.stall;
  if (now - std::max(disconnected_since_, cluster_.last_outage) > timeout_)
    return ExitOf(v1::EXIT_REASON_LOST,
                  "the agent in its pod cannot reach the master at " +
                      absl::StrJoin(cluster_.RouteToMaster().addresses, ", "));
  if (!view_.init_started && now - create_time_ > kStartTimeoutFactor * timeout_)
    return ExitOf(
        v1::EXIT_REASON_START_FAILED,
        absl::StrCat("its pod did not begin within ", RoughDuration(kStartTimeoutFactor * timeout_),
                     "; see the events of ", key_));
  return std::nullopt;
}

void ManagedPod::Observe(const PodView& view) {
  if (!view.assignment) {
    gone_ = true;
    return;
  }
  if (!view.stall || view.scheduled != view_.scheduled) stalled_since_ = absl::InfiniteFuture();
  if (view.stall) stalled_since_ = std::min(stalled_since_, SteadyNow());
  // An agent is expected only once the init container has started, and again once all containers
  // have. In between, the pod has no agent while images are pulled.
  if (!session_ &&
      ((view.init_started && !view_.init_started && !has_connected_) || (view.up && !view_.up)))
    disconnected_since_ = SteadyNow();
  // Between its tries, a kubelet before 1.32 says only that it backs off, so the earlier cause is
  // kept.
  const bool known = view.stall && view_.stall &&
                     view_.stall->reason() == v1::EXIT_REASON_IMAGE_NOT_FOUND &&
                     absl::StrContains(view.stall->message(), "Back-off pulling");
  const std::optional<v1::Exit> stall = known ? view_.stall : view.stall;
  view_ = view;
  view_.stall = stall;
  pod_ = nullptr;
}

void ManagedPod::Reconcile() {
  if (call_in_progress_ || gone_ || SteadyNow() < next_call_) return;
  if (disposition_ != Disposition::kKeep) return Remove();
  if (!secret_.is_null()) CreateNextObject();
}

void ManagedPod::Dispose(bool kill) {
  const Disposition wanted =
      !kill && view_.scheduled && cluster_.manager["leave_kubernetes_resources"]
          ? Disposition::kMarkFinished
          : Disposition::kDelete;
  if (wanted > disposition_) next_call_ = absl::InfinitePast();
  disposition_ = std::max(disposition_, wanted);
  Reconcile();
}

void ManagedPod::Welcome(SessionId session) {
  session_ = session;
  has_connected_ = true;
  disconnected_since_ = absl::InfiniteFuture();
  v1::MasterMessage message;
  message.mutable_welcome()->set_cluster_id(cluster_.master.cluster_id);
  Send(std::move(message));
}

void ManagedPod::Leave(SessionId session) {
  if (session_ != session) return;
  session_.reset();
  disconnected_since_ = view_.up ? SteadyNow() : absl::InfiniteFuture();
}

void ManagedPod::Send(v1::MasterMessage message) const {
  if (session_) cluster_.master.agents.Send(*session_, std::move(message));
}

std::string ManagedPod::PathOf(const char* kind) const {
  return absl::StrCat("/api/v1/namespaces/", key_.substr(0, key_.find('/')), "/", kind);
}

void ManagedPod::Call(const char* method, const std::string& path, Json body,
                      std::function<void(const absl::StatusOr<Json>&)> then) {
  call_in_progress_ = true;
  cluster_.Call(
      method, path, std::move(body),
      [self = shared_from_this(), then = std::move(then)](const absl::StatusOr<Json>& answer) {
        self->call_in_progress_ = false;
        if (!answer.ok()) self->next_call_ = SteadyNow() + kRetryAfter;
        then(answer);
        self->Reconcile();
      });
}

// The pod is created first and owns the secret, so that Kubernetes deletes the secret with it.
void ManagedPod::CreateNextObject() {
  const bool creating_pod = !pod_.is_null();
  secret_["metadata"]["ownerReferences"] = {
      {{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", NameOf(key_)}, {"uid", view_.uid}}};
  Call("POST", PathOf(creating_pod ? "pods" : "secrets") + "?fieldValidation=Strict",
       creating_pod ? pod_ : secret_, [this, creating_pod](const absl::StatusOr<Json>& answer) {
         // ALREADY_EXISTS means that an earlier call succeeded and its answer was lost. The watch
         // will deliver the pod.
         const bool exists = absl::IsAlreadyExists(answer.status());
         create_error_ = exists ? absl::OkStatus() : answer.status();
         if (creating_pod && answer.ok()) view_.uid = TextAt(*answer, "/metadata/uid");
         if (answer.ok() || (exists && !creating_pod)) (creating_pod ? pod_ : secret_) = nullptr;
       });
}

void ManagedPod::Remove() {
  // The deadline ends any container that an override has added.
  const Json mark = {
      {"metadata", {{"labels", {{kFinishedLabel, "true"}}}}},
      {"spec",
       {{"activeDeadlineSeconds",
         std::max<int64_t>(absl::ToInt64Seconds(absl::Now() - view_.start_time), 0) + 10}}}};
  const bool mark_only = disposition_ == Disposition::kMarkFinished;
  Call(mark_only ? "PATCH" : "DELETE", PathOf("pods/") + NameOf(key_),
       mark_only ? mark : Json{{"gracePeriodSeconds", 1}},
       [this, mark_only](const absl::StatusOr<Json>& answer) {
         gone_ = gone_ || absl::IsNotFound(answer.status()) ||
                 (!pod_.is_null() && absl::IsFailedPrecondition(answer.status()));
         if (gone_ || absl::IsUnavailable(answer.status()) ||
             mark_only != (disposition_ == Disposition::kMarkFinished))
           return;
         next_call_ = SteadyNow() + kRemoveAgainAfter;
         if (answer.ok()) return;
         spdlog::warn("cannot remove the pod {}: {}", key_, MessageOf(answer.status()));
         disposition_ = Disposition::kDelete;
       });
}

}  // namespace drover::kubernetes
