#include "master/backends/kubernetes/cluster.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/net/pki.h"
#include "master/auth/invitation.h"

namespace drover::kubernetes {

Cluster::Cluster(const Dependencies& master, size_t index)
    : master(master),
      manager(master.config->clusters.at(index)),
      master_host(manager.value("determined_master_host", "")),
      client(manager.value("kubeconfig_path", "")) {
  const auto config = master.config.Get();
  for (const auto& pool : config->pod_defaults) {
    if (pool.second.cluster == index) pools.insert(pool);
  }
  if (master_host.empty() && manager.contains("master_service_name")) {
    const std::string own_namespace = OwnNamespace();
    master_host = absl::StrCat(
        manager.value("master_service_name", ""), ".",
        own_namespace.empty() ? manager.value("namespace", "") : own_namespace, ".svc");
  }
}

void Cluster::Call(const char* method, std::string path, Json body,
                   std::function<void(const absl::StatusOr<Json>&)> then) {
  callers.Run(
      [this, method, path = std::move(path), body = std::move(body), then = std::move(then)] {
        const bool is_real_pod = !Field(body, "/metadata/labels").contains(kPlaceholderLabel);
        Post([this, is_real_pod, then, answer = client.Call(method, path, body)] {
          if (is_real_pod && absl::StrContains(answer.status().message(), "exceeded quota"))
            over_quota_time = SteadyNow();
          then(answer);
        });
      });
}

void Cluster::Answer(const std::string& id, const absl::StatusOr<std::string>& result) {
  v1::StorageReply reply;
  reply.set_id(id);
  reply.set_data(result.value_or(""));
  reply.set_done(true);
  reply.set_code(static_cast<int>(result.status().code()));
  reply.set_message(MessageOf(result.status()));
  callers.Run([this, reply] { master.agents.AnswerStorage(reply); });
}

std::string Cluster::PodName(const std::string& suffix) const {
  return absl::StrCat("drover-", master.cluster_id.substr(0, 8), "-", suffix);
}

PodPlan Cluster::PlanOf(const std::string& pod, const PodAssignment& assignment,
                        const NodeView& node) const {
  return {pod, master.cluster_id, assignment, manager, pools.at(assignment.pool), node};
}

Route Cluster::RouteToMaster() const {
  const auto config = master.config.Get();
  const auto certificates = master.certificates.Get();
  Route route = {
      .addresses = SplitAddresses(master_host.empty() ? auth::AddressesOf(*config) : master_host,
                                  config->grpc_port),
      .tls = !certificates->server.certificate.empty()};
  if (!certificates->fingerprint.empty()) route.authority = certificates->authority.certificate;
  if (route.tls &&
      pki::WasIssuedBy(certificates->server.certificate, certificates->server.certificate))
    route.authority = certificates->server.certificate;
  return route;
}

std::vector<std::string> Cluster::UrlsOfMaster() const {
  const auto config = master.config.Get();
  std::vector<std::string> urls;
  const Route route = RouteToMaster();
  urls.reserve(route.addresses.size());
  for (const std::string& address : route.addresses)
    urls.push_back(
        absl::StrCat(manager.value("determined_master_scheme", route.tls ? "https" : "http"), "://",
                     address.substr(0, address.rfind(':')), ":",
                     manager.value("determined_master_port", config->http_port)));
  return urls;
}

}  // namespace drover::kubernetes
