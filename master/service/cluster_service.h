#pragma once

#include "common/base/reloadable.h"
#include "master/authz/authorizer.h"
#include "master/authz/storage_quota.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"
#include "master/telemetry/metrics_exporter.h"

namespace drover::service {

// Serves the cluster's pools, agents and queues, the jobs that wait in them, and usage.
class ClusterService {
 public:
  ClusterService(Router& router, const Reloadable<config::MasterConfig>& config,
                 std::string cluster_id, std::string fallback_certificate,
                 store::Database& database, const auth::Directory& directory,
                 engine::Engine& engine, telemetry::MetricsExporter& metrics,
                 const authz::Authorizer& authorizer, authz::StorageQuota& quota);

  absl::StatusOr<v1::Cluster> GetCluster(const Caller& caller,
                                         const v1::GetClusterRequest& request);
  absl::StatusOr<v1::ListPoolsResponse> ListPools(const Caller& caller,
                                                  const v1::ListPoolsRequest& request);
  absl::StatusOr<v1::ListAgentsResponse> ListAgents(const Caller& caller,
                                                    const v1::ListAgentsRequest& request);
  absl::StatusOr<v1::ListInstancesResponse> ListInstances(const Caller& caller,
                                                          const v1::ListInstancesRequest& request);
  absl::StatusOr<v1::ListWaitingResponse> ListWaiting(const Caller& caller,
                                                      const v1::ListWaitingRequest& request);
  absl::StatusOr<v1::Queue> SetQueue(const Caller& caller, const v1::SetQueueRequest& request);
  absl::StatusOr<v1::DeleteQueueResponse> DeleteQueue(const Caller& caller,
                                                      const v1::DeleteQueueRequest& request);
  absl::StatusOr<v1::ListQueuesResponse> ListQueues(const Caller& caller,
                                                    const v1::ListQueuesRequest& request);
  absl::StatusOr<v1::Agent> SetAvailability(const Caller& caller,
                                            const v1::SetAvailabilityRequest& request);
  absl::StatusOr<v1::GetUsageResponse> GetUsage(const Caller& caller,
                                                const v1::GetUsageRequest& request);

 private:
  const Reloadable<config::MasterConfig>& config_;
  const std::string cluster_id_;
  const std::string fallback_certificate_;
  store::Database& database_;
  const auth::Directory& directory_;
  engine::Engine& engine_;
  telemetry::MetricsExporter& metrics_;
  const authz::Authorizer& authorizer_;
  authz::StorageQuota& quota_;
};

}  // namespace drover::service
