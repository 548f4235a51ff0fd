#include "master/service/cluster_service.h"

#include <absl/algorithm/container.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "master/service/requests.h"
#include "master/store/history.h"
#include "master/store/instances.h"

namespace drover::service {
namespace {

template <typename Request>
Request WithDefaultPool(Request request, const config::MasterConfig& config) {
  if (request.pool().empty()) request.set_pool(config.compute_pool);
  return request;
}

}  // namespace

ClusterService::ClusterService(Router& router, const Reloadable<config::MasterConfig>& config,
                               std::string cluster_id, std::string fallback_certificate,
                               store::Database& database, const auth::Directory& directory,
                               engine::Engine& engine, telemetry::MetricsExporter& metrics,
                               const authz::Authorizer& authorizer, authz::StorageQuota& quota)
    : config_(config),
      cluster_id_(std::move(cluster_id)),
      fallback_certificate_(std::move(fallback_certificate)),
      database_(database),
      directory_(directory),
      engine_(engine),
      metrics_(metrics),
      authorizer_(authorizer),
      quota_(quota) {
  router.Add(*this, &ClusterService::GetCluster);
  router.Add(*this, &ClusterService::ListPools);
  router.Add(*this, &ClusterService::ListAgents);
  router.Add(*this, &ClusterService::ListInstances);
  router.Add(*this, &ClusterService::ListWaiting);
  router.Add(*this, &ClusterService::SetQueue);
  router.Add(*this, &ClusterService::DeleteQueue);
  router.Add(*this, &ClusterService::ListQueues);
  router.Add(*this, &ClusterService::SetAvailability);
  router.Add(*this, &ClusterService::GetUsage);
}

absl::StatusOr<v1::Cluster> ClusterService::GetCluster(const Caller& caller,
                                                       const v1::GetClusterRequest& /*request*/) {
  v1::Cluster cluster;
  cluster.set_id(cluster_id_);
  const auto config = config_.Get();
  cluster.set_name(config->cluster_name);
  cluster.set_admin(caller.rights->admin());
  cluster.set_authorization(config->rbac ? "rbac" : "basic");
  cluster.set_rbac_ui_enabled(config->At("/security/authz").value("rbac_ui_enabled", config->rbac));
  for (const std::string word : config->At("/feature_switches")) cluster.add_feature_switches(word);
  cluster.set_logout_uri(config->At("/__internal/external_sessions").value("logout_uri", ""));
  *cluster.mutable_time() = ToProto(absl::Now());
  cluster.set_version(DROVER_VERSION);
  cluster.set_user(caller.name);
  cluster.set_http_port(config->http_port);
  if (config->tls.certificate.empty()) cluster.set_fallback_certificate(fallback_certificate_);
  const v1::Announcement announcement = directory_.Get("cluster/settings").announcement();
  if (const absl::Time now = absl::Now();
      !announcement.text().empty() &&
      (!announcement.has_end_time() || FromProto(announcement.end_time()) > now) &&
      (cluster.admin() || FromProto(announcement.start_time()) <= now))
    *cluster.mutable_announcement() = announcement;
  return cluster;
}

absl::StatusOr<v1::ListPoolsResponse> ClusterService::ListPools(
    const Caller& caller, const v1::ListPoolsRequest& /*request*/) {
  return engine_.Call<v1::ListPoolsResponse>(
      [config = config_.Get(), is_visible = authorizer_.VisiblePools(caller)](core::Core& core) {
        v1::ListPoolsResponse response;
        for (v1::Pool& pool : core.Pools()) {
          if (!is_visible(pool.name())) continue;
          pool.set_default_compute(pool.name() == config->compute_pool);
          pool.set_default_aux(pool.name() == config->aux_pool);
          *response.add_pools() = std::move(pool);
        }
        return response;
      });
}

absl::StatusOr<v1::ListAgentsResponse> ClusterService::ListAgents(
    const Caller& caller, const v1::ListAgentsRequest& request) {
  ASSIGN_OR_RETURN(const int size, PageSize(request.page()));
  ASSIGN_OR_RETURN(
      std::vector<v1::Agent> agents,
      engine_.Call<std::vector<v1::Agent>>(
          [request, size,
           visible_workspaces =
               request.details() ? authz::VisibleWorkspaces(caller) : nullptr](core::Core& core) {
            return core.Agents(request.pool(), request.page().token(), size, visible_workspaces);
          }));
  v1::ListAgentsResponse response;
  if (std::ssize(agents) == size) response.set_next_page_token(agents.back().info().name());
  const core::KeyFilter is_visible = authorizer_.VisiblePools(caller);
  for (v1::Agent& agent : agents) {
    if (is_visible(agent.info().pool())) *response.add_agents() = std::move(agent);
  }
  if (request.details()) metrics_.AddReadings(response);
  return response;
}

absl::StatusOr<v1::ListInstancesResponse> ClusterService::ListInstances(
    const Caller& caller, const v1::ListInstancesRequest& request) {
  ASSIGN_OR_RETURN(const v1::ListInstancesResponse all,
                   store::ListInstances(database_, request.pool(), absl::Now()));
  const core::KeyFilter is_visible = authorizer_.VisiblePools(caller);
  v1::ListInstancesResponse response;
  for (const v1::Instance& instance : all.instances()) {
    if (is_visible(instance.pool())) *response.add_instances() = instance;
  }
  for (const auto& cost : all.recent_costs()) {
    if (is_visible(cost.first)) response.mutable_recent_costs()->insert(cost);
  }
  return response;
}

absl::StatusOr<v1::ListWaitingResponse> ClusterService::ListWaiting(
    const Caller& caller, const v1::ListWaitingRequest& request) {
  RETURN_IF_ERROR(authorizer_.CheckSeesPool(caller, request.pool()));
  v1::ListJobsRequest listing;

  listing.mutable_filter()->add_phases(v1::PHASE_QUEUED);
  listing.mutable_filter()->set_pool(request.pool());
  listing.mutable_filter()->set_queue(request.queue());
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                   store::ListJobs(database_, listing, caller.rights->Scope(), {.limit = 1000}));
  std::vector<JobId> queued;
  queued.reserve(jobs.size());
  for (const v1::Job& job : jobs) queued.push_back(JobId{job.id()});
  return engine_.Call<v1::ListWaitingResponse>(
      [request, queued, visible_workspaces = authz::VisibleWorkspaces(caller)](core::Core& core) {
        return core.Waiting(request, queued, visible_workspaces);
      });
}

absl::StatusOr<v1::Queue> ClusterService::SetQueue(const Caller& caller,
                                                   const v1::SetQueueRequest& request) {
  return engine_.Change<v1::Queue>(
      caller.audit, [with_pool = WithDefaultPool(request, *config_.Get())](core::Core& core) {
        return core.SetQueue(with_pool);
      });
}

absl::StatusOr<v1::DeleteQueueResponse> ClusterService::DeleteQueue(
    const Caller& caller, const v1::DeleteQueueRequest& request) {
  return engine_.Change<v1::DeleteQueueResponse>(
      caller.audit,
      [with_pool = WithDefaultPool(request, *config_.Get())](
          core::Core& core) -> absl::StatusOr<v1::DeleteQueueResponse> {
        RETURN_IF_ERROR(core.DeleteQueue(with_pool));
        return v1::DeleteQueueResponse();
      });
}

absl::StatusOr<v1::ListQueuesResponse> ClusterService::ListQueues(
    const Caller& caller, const v1::ListQueuesRequest& request) {
  return engine_.Call<v1::ListQueuesResponse>(
      [request, is_visible = authorizer_.VisiblePools(caller)](core::Core& core) {
        v1::ListQueuesResponse response;
        for (v1::Queue& queue : core.Queues(request.pool())) {
          if (is_visible(queue.pool())) *response.add_queues() = std::move(queue);
        }
        return response;
      });
}

absl::StatusOr<v1::Agent> ClusterService::SetAvailability(
    const Caller& caller, const v1::SetAvailabilityRequest& request) {
  if (!v1::Availability_IsValid(request.availability()))
    return Invalid("availability: unknown value");
  if (request.reason().size() > limits::kNameBytes || !IsText(request.reason())) {
    return Invalid("reason: must be text of at most ", limits::kNameBytes, " bytes");
  }
  return engine_.Change<v1::Agent>(caller.audit, [request, user = caller.name](core::Core& core) {
    return core.SetAvailability(request, user);
  });
}

absl::StatusOr<v1::GetUsageResponse> ClusterService::GetUsage(const Caller& caller,
                                                              const v1::GetUsageRequest& request) {
  for (const std::string& key : request.group_by()) {
    if (key != "user" && key != "queue" && key != "pool" && key != "job" && key != "agent")
      return Invalid("group_by: must be user, queue, pool, job or agent, not ", Quote(key));
  }
  const absl::Time until =
      request.has_until() ? FromProto(request.until()) : absl::InfiniteFuture();
  if (until < FromProto(request.since())) return Invalid("until: must not be before since");
  v1::GetUsageRequest period = request;
  *period.mutable_since() =
      ToProto(std::clamp(FromProto(request.since()), absl::UnixEpoch(), absl::Now()));
  *period.mutable_until() = ToProto(std::clamp(until, absl::UnixEpoch(), absl::Now()));
  ASSIGN_OR_RETURN(v1::GetUsageResponse response,
                   store::ReadUsage(database_, period, caller.rights->Scope()));
  if (!absl::c_linear_search(request.group_by(), "user")) return response;
  RETURN_IF_ERROR(quota_.Recount(/*factor=*/20));
  for (const auto& [user, stored] : quota_.All()) {
    if (user == caller.name || caller.rights->May(config::kView)) *response.add_stored() = stored;
  }
  return response;
}

}  // namespace drover::service
