#include "master/backends/kubernetes/placeholders.h"

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/os/supervisor_protocol.h"
#include "master/backends/kubernetes/informer.h"

namespace drover::kubernetes {
namespace {

constexpr absl::Duration kPeriod = absl::Seconds(2);
constexpr absl::Duration kQuotaPause = absl::Minutes(5);
// The limit for each pool. A pool with a longer queue grows in steps.
constexpr size_t kMaxPlaceholders = 256;
// The node size assumed for dividing a trial that may span nodes, while the pool has no node.
constexpr int kDefaultNodeSlots = 8;

// Returns the term as match expressions, without Drover's own labels `agent` and `node`, which
// nodes do not have. Returns nothing if the term names particular nodes, since no new node could
// match.
std::optional<Json> ExpressionsOf(const scheduler::Term& term) {
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  Json expressions = Json::array();
  for (const scheduler::Requirement& requirement : term) {
    if (requirement.key != "agent" && requirement.key != "node") {
      expressions.push_back({{"key", requirement.key},
                             {"operator", kOperators.at(static_cast<size_t>(requirement.op))},
                             {"values", requirement.values}});
    } else if (requirement.op == scheduler::Requirement::Operator::kIn) {
      return std::nullopt;
    }
  }
  return expressions;
}

Json NodeTermsOf(const scheduler::Selector& selector) {
  Json terms = Json::array();
  for (scheduler::Term term :
       selector.alternatives.empty() ? std::vector<scheduler::Term>(1) : selector.alternatives) {
    term.insert(term.end(), selector.required.begin(), selector.required.end());
    // An empty term would match no node.
    term.push_back({"kubernetes.io/os", scheduler::Requirement::Operator::kIn, {"linux"}});
    if (const std::optional<Json> expressions = ExpressionsOf(term))
      terms.push_back({{"matchExpressions", *expressions}});
  }
  return terms;
}

Json ResourcesFor(const scheduler::Resources& need, const config::PodDefaults& pool) {
  const int64_t slots = need.slot_millis / scheduler::kWholeSlot;
  const int64_t cpu_millis =
      std::max(need.cpu_millis, need.slot_millis * pool.slot_cpu_millis / scheduler::kWholeSlot);
  Json limits = Json::object();
  if (pool.slot_type != "cpu" && slots > 0) limits[ResourceOfSlots(pool.slot_type)] = slots;
  for (const auto& [name, amount] : need.named) {
    if (!name.starts_with(scheduler::kHostPort)) limits[name] = amount;
  }
  return {{"limits", limits},
          {"requests", {{"cpu", absl::StrCat(cpu_millis, "m")}, {"memory", need.memory_bytes}}}};
}

Json PortsFor(const scheduler::Resources& need) {
  Json ports = Json::array();
  for (const auto& resource : need.named) {
    int port = 0;
    if (std::string protocol; resource.first.starts_with(scheduler::kHostPort) &&
                              RE2::PartialMatch(resource.first, R"((\d+)/(\w+))", &port, &protocol))
      ports.push_back({{"containerPort", port},
                       {"hostPort", port},
                       {"protocol", absl::AsciiStrToUpper(protocol)}});
  }
  return ports;
}

// Adds an anti-affinity, so that no two pods of the group share a node.
void KeepApart(Json& pod, const std::string& group) {
  constexpr char kLabel[] = "drover/apart";
  pod["metadata"]["labels"][kLabel] = group;
  const Json rule = {{"topologyKey", "kubernetes.io/hostname"},
                     {"labelSelector", {{"matchLabels", {{kLabel, group}}}}}};
  pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
      Json::array({rule});
}

// Null if no new node could take the task.
Json SpecFor(const scheduler::TaskShape& shape, const Cluster& cluster,
             const config::PodDefaults& pool) {
  const Json terms = NodeTermsOf(shape.selector);
  if (terms.empty()) return nullptr;
  Json tolerations = Json::array();
  for (const scheduler::Toleration& toleration : shape.selector.tolerations) {
    tolerations.push_back({{"key", toleration.key},
                           {"operator", toleration.value ? "Equal" : "Exists"},
                           {"value", toleration.value.value_or("")}});
  }
  if (pool.slot_type != "cpu" && shape.need.slot_millis > 0)
    tolerations.push_back({{"key", ResourceOfSlots(pool.slot_type)}, {"operator", "Exists"}});
  const Json container = {{"name", "placeholder"},
                          {"image", cluster.manager["agent_image"]},
                          {"command", Json::array({supervisor::kProgram, "--hold"})},
                          {"resources", ResourcesFor(shape.need, pool)},
                          {"ports", PortsFor(shape.need)},
                          {"securityContext",
                           {{"runAsUser", 65534},
                            {"runAsNonRoot", true},
                            {"allowPrivilegeEscalation", false},
                            {"seccompProfile", {{"type", "RuntimeDefault"}}},
                            {"capabilities", {{"drop", Json::array({"ALL"})}}}}}};
  return {
      {"priorityClassName", cluster.manager["placeholder_priority_class"]},
      {"automountServiceAccountToken", false},
      {"terminationGracePeriodSeconds", 1},
      {"imagePullSecrets", Field(pool.without_gpus, "/spec/imagePullSecrets")},
      {"tolerations", tolerations},
      {"affinity",
       {{"nodeAffinity",
         {{"requiredDuringSchedulingIgnoredDuringExecution", {{"nodeSelectorTerms", terms}}}}}}},
      {"containers", Json::array({container})}};
}

// Adds the placeholders for `demands` to `pods`. Names depend on what a task needs and not on its
// job, so they stay the same from one sweep to the next.
void AddPods(const Cluster& cluster, const std::string& pool_name,
             const std::vector<scheduler::Demand>& demands, int node_slots,
             std::map<std::string, Json>& pods) {
  const config::PodDefaults& pool = cluster.pools.at(pool_name);
  const int64_t largest = scheduler::kWholeSlot * (pool.max_slots > 0 ? pool.max_slots
                                                   : node_slots > 0   ? node_slots
                                                                      : kDefaultNodeSlots);
  std::map<std::string, int> counts;
  size_t total = 0;
  for (const scheduler::Demand& demand : demands) {
    for (scheduler::TaskShape shape : demand.shapes) {
      if (demand.may_span && shape.need.slot_millis > largest) {
        shape.count = static_cast<int>((shape.need.slot_millis + largest - 1) / largest);
        shape.need.slot_millis = largest;
      }
      Json pod = {{"apiVersion", "v1"}, {"kind", "Pod"}, {"spec", SpecFor(shape, cluster, pool)}};
      if (pod["spec"].is_null()) continue;
      std::string digest = Sha256(pool_name + pod.dump()).substr(0, 8);
      pod["metadata"] = {{"namespace", pool.name_space},
                         {"labels",
                          {{kPlaceholderLabel, cluster.master.cluster_id},
                           {"app.kubernetes.io/managed-by", "drover"}}},
                         {"annotations",
                          {{kPoolAnnotation, pool_name},
                           {"cluster-autoscaler.kubernetes.io/safe-to-evict", "true"}}}};
      if (demand.apart) {
        absl::StrAppend(&digest, "-", counts[digest + " apart"]++);
        KeepApart(pod, digest);
      }
      for (int task = 0; task < shape.count && total++ < kMaxPlaceholders; ++task) {
        pod["metadata"]["name"] =
            cluster.PodName(absl::StrCat("waiting-", digest, "-", counts[digest]++));
        pods[KeyOf(pod)] = pod;
      }
    }
  }
}

}  // namespace

void Placeholders::Observe(const PodView& view) {
  const std::string& pool = view.placeholder_pool;
  // The pod may belong to another resource manager that uses the same Kubernetes cluster.
  if (pool.empty() ||
      (!cluster_.pools.contains(pool) && cluster_.master.config->pod_defaults.contains(pool))) {
    present_.erase(view.key);
  } else {
    present_[view.key] = view.finished;
  }
}

void Placeholders::Sweep() {
  if (pending_calls_ > 0 || SteadyNow() < next_sweep_) return;
  next_sweep_ = SteadyNow() + kPeriod;
  // Placeholders count against a ResourceQuota, and are not preempted for it. So they are all
  // removed for a while after a real pod was refused for a quota.
  if (!cluster_.manager.contains("placeholder_priority_class") ||
      SteadyNow() < cluster_.over_quota_time + kQuotaPause)
    return Reconcile({});
  ++pending_calls_;
  cluster_.master.engine.Post([this](core::Core& core) {
    std::map<std::string, std::pair<std::vector<scheduler::Demand>, int>> backlogs;
    for (const auto& pool : cluster_.pools) {
      backlogs[pool.first] = {core.Backlog(pool.first, kMaxPlaceholders),
                              core.MaxSlotsPerAgent(pool.first)};
    }
    cluster_.Post([this, backlogs = std::move(backlogs)] {
      --pending_calls_;
      Pods wanted;
      for (const auto& [pool, backlog] : backlogs)
        AddPods(cluster_, pool, backlog.first, backlog.second, wanted);
      Reconcile(wanted);
    });
  });
}

void Placeholders::Reconcile(const Pods& wanted) {
  for (const auto& [key, ended] : present_) {
    if (ended || !wanted.contains(key)) Call("DELETE", key, Json::object());
  }
  // Only so many are created at a time, since calls for tasks' pods share the same connections.
  constexpr int kMaxPendingCalls = 32;
  for (const auto& [key, pod] : wanted) {
    if (!present_.contains(key) && pending_calls_ < kMaxPendingCalls) Call("POST", key, pod);
  }
}

void Placeholders::Call(const char* method, const std::string& key, Json body) {
  std::string path = absl::StrCat("/api/v1/namespaces/", key.substr(0, key.find('/')), "/pods");
  if (body.empty()) path += "/" + NameOf(key);
  ++pending_calls_;
  cluster_.Call(method, path, std::move(body), [this](const absl::StatusOr<Json>& answer) {
    --pending_calls_;
    const absl::Status& status = answer.status();
    if (!absl::IsFailedPrecondition(status)) return;
    next_sweep_ = SteadyNow() + 15 * kPeriod;
    if (pending_calls_ == 0)
      spdlog::warn("an autoscaler cannot see all that waits, since a placeholder was refused: {}",
                   MessageOf(status));
  });
}

}  // namespace drover::kubernetes
