// The resource manager, its pools and what their tasks get.

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/config/scheduling.h"
#include "master/config/sections.h"
#include "master/formats/container.h"
#include "master/formats/experiment_schema.h"
#include "master/formats/kubernetes/overrides.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/formats/log_policies.h"

namespace drover::config {
namespace {

Schema ManagerSchema() {
  return Schema::Object(
      {{"cluster_name", Ignored()}, {"name", Ignored()}, {"metadata", Ignored()}});
}

// Fills in what the pools of one resource manager inherit from it, and adds their names to `names`.
void ResolveSection(Json& section, const Cursor& cursor, std::vector<std::string>& names) {
  const Json& manager = section["resource_manager"];
  const std::vector<Cursor> pool_cursors = cursor["resource_pools"].Children();
  for (size_t index = 0; Json & pool : section["resource_pools"]) {
    const Cursor at = index < pool_cursors.size() ? pool_cursors[index++] : cursor;
    if (std::ranges::find(names, pool["pool_name"].get<std::string>()) != names.end())
      at["pool_name"].Error("is used twice");
    names.push_back(pool["pool_name"]);
    if (manager["type"] == "kubernetes") {
      ResolveKubernetesPool(manager, pool, at);
      continue;
    }
    pool.emplace("scheduler", manager["scheduler"]);
    if (pool.contains("kubernetes_namespace"))
      at["kubernetes_namespace"].Warn("has no effect on agents: it is for Kubernetes");
  }
}

Schema PortRangeOf(const std::string& library, const Schema& range) {
  const std::string effect = "sets " + library + "_PORT_RANGE, which only Determined's builds read";
  return range.Help("Only " + effect + ".")
      .Warn("only " + effect + "; narrow the nodes' net.ipv4.ip_local_port_range instead");
}

}  // namespace

// Only the master's own section has defaults, since a pool's section falls back on it.
Schema TaskDefaultsSchema(bool with_defaults) {
  const auto default_if_wanted = [&](Json value) {
    return with_defaults ? std::move(value) : Json();
  };
  const Schema text = Schema::String();
  const Schema port_range = text.Check([](Json& value, const Cursor& cursor) {
    static const RE2 kRange(R"((\d{1,5}):(\d{1,5}))");
    int first = 0;
    int last = 0;
    if (!RE2::FullMatch(value.get<std::string>(), kRange, &first, &last) || first > last ||
        last > 65535) {
      cursor.Error("must be a range of ports such as 50000:51000");
    }
  });
  const Schema pod = formats::kubernetes::PodOverrides().Secret();
  return formats::EnvironmentSchema().With({
      {"shm_size_bytes", Schema::Size()
                             .Above(0)
                             .Default(default_if_wanted(4 * limits::kGiB))
                             .Help("The size of /dev/shm.")},
      {"network_mode", text.Default(default_if_wanted("bridge"))
                           .Help("Docker's network for containers.")
                           .Check([](Json& mode, const Cursor& cursor) {
                             if (mode == "") cursor.Error("must not be empty");
                           })},
      {"preemption_timeout", Schema::Integer()
                                 .Min(0)
                                 .Max(1e9)
                                 .Default(default_if_wanted(3600))
                                 .Help("Seconds that a trial has between SIGTERM and SIGKILL.")},
      {"bind_mounts",
       formats::BindMountsSchema().Help("Mounts for every container, as in an experiment.")},
      {"devices", formats::DevicesSchema().Help("Device files for every container.")},
      {"work_dir", text.Help("Where the working directory is in a container.")
                       .Check([](Json& path, const Cursor& cursor) {
                         if (!path.get<std::string>().starts_with('/'))
                           cursor.Error("must be an absolute path");
                       })},
      {"keep_files", Schema::Boolean()
                         .Default(default_if_wanted(true))
                         .Help("Keep what tasks write in their working directory.")},
      {"startup_hook", Text("Shell commands that run before every task's own.")},
      {"dtrain_network_interface",
       Text("For NCCL and Gloo, in tasks that have such an interface.")},
      {"nccl_port_range", PortRangeOf("NCCL", port_range)},
      {"gloo_port_range", PortRangeOf("GLOO", port_range)},
      {"log_policies", formats::LogPoliciesSchema().Help("For every trial, as in an experiment.")},
      {"cpu_pod_spec", pod.Help("In Kubernetes: a Pod to begin from, for tasks without GPUs.")},
      {"gpu_pod_spec", pod.Help("The same for tasks with.")},
      {"checkpoint_gc_pod_spec", pod.Help("The same for pods that read and delete checkpoints.")},
      {"kubernetes",
       Schema::Object({{"max_slots_per_pod",
                        Schema::Integer().Min(0).Help("Instead of the resource manager's.")}})},
      {"slurm", Ignored()},
      {"pbs", Ignored()},
  });
}

Schema ResourceManagerSchema() {
  const Schema common = ManagerSchema().With(
      {{"default_compute_resource_pool",
        Text("For jobs with slots. The default is the pool named default.")
            .RenamedFrom("default_gpu_resource_pool")},
       {"default_aux_resource_pool",
        Text("The same for jobs without.").RenamedFrom("default_cpu_resource_pool")},
       {"no_default_resource_pools", Switch(false, "Jobs must name their pool.")},
       {"client_ca", Text("The authority that agents' certificates come from.")},
       {"client_ca_key", Text("Its key, with which the master issues and renews them.")}});
  const Schema agent = common.With({
      {"scheduler", SchedulerSchema().Default(Json::object())},
      {"require_authentication", Switch(false, "Agents must show a certificate, and not a token.")},
      {"agent_certificate_lifetime",
       Schema::Duration().Default("2160h").Help("How long they last. Agents renew theirs early.")},
  });
  return Schema::Tagged(
      "type",
      {{"agent", agent}, {"kubernetes", common.With(KubernetesFields()).Check(CheckKubernetes)}},
      "agent");
}

Schema AdditionalManagersSchema() {
  constexpr char kOnlyFirst[] = "has no effect: the first resource_manager names the default pools";
  const Schema manager =
      ManagerSchema()
          .With(KubernetesFields())
          .With({{"default_compute_resource_pool", Schema::String().Warn(kOnlyFirst)},
                 {"default_aux_resource_pool", Schema::String().Warn(kOnlyFirst)},
                 {"no_default_resource_pools", Schema::Boolean().Warn(kOnlyFirst)}})
          .Check(CheckKubernetes);
  return Schema::ListOf(
      Schema::Object(
          {{"resource_manager", Schema::Tagged("type", {{"kubernetes", manager}}).Required()},
           {"resource_pools", Schema::ListOf(PoolSchema()).Required()}})
          .Help("A Kubernetes cluster, with resource_manager and resource_pools as above."));
}

Schema PoolSchema() {
  return Schema::Object({
      {"pool_name", Text("Its name.").Required().Check([](Json& name, const Cursor& cursor) {
         if (name == "" || name.get<std::string>().size() > limits::kNameBytes) {
           cursor.Error(absl::StrCat("must have 1 to ", limits::kNameBytes, " bytes"));
         }
       })},
      {"description", Text("Shown in lists.").Default("")},
      {"scheduler", SchedulerSchema().Help("Instead of the resource manager's.")},
      {"queues", QueuesSchema().Help("Its queues, parents first.")},
      {"max_aux_containers_per_agent", Schema::Integer()
                                           .Min(0)
                                           .Default(100)
                                           .RenamedFrom("max_cpu_containers_per_agent")
                                           .Help("Tasks without slots on one agent.")},
      {"task_container_defaults", TaskDefaultsSchema(false).Help("Merged over the master's.")},
      {"agent_reconnect_wait",
       Schema::Duration().Default("5m").Help("How long an agent may be out of contact.")},
      {"stall_timeout", Schema::Duration().Help(
                            "The --stall-timeout of jobs that give none. The default is never.")},
      {"idle_timeout", Schema::Duration().Help("The longest --idle-timeout of work that holds "
                                               "slots and keeps its files. The default is never.")},
      {"quarantine_limit", Schema::Number().Min(0).Max(1).Default(0.34).Help(
                               "The largest part of its agents that may be held back "
                               "automatically, but at least one. With 0, none is.")},
      {"max_slots", Schema::Any().Warn("has no effect; a queue's cap limits slots")},
      {"agent_reattach_enabled", Schema::Boolean().Warn("deprecated; agents always reattach")},
      {"kubernetes_namespace",
       formats::kubernetes::DnsLabel().Help("Instead of the resource manager's namespace.")},
      {"provider", ProviderSchema()},
  });
}

void ResolvePools(Json& settings, const Cursor& cursor) {
  Json& manager = settings["resource_manager"];
  Json& pools = settings["resource_pools"];
  if (pools.empty()) {
    Diagnostics unused;
    const Node name = {.kind = Node::Kind::kScalar, .key = "pool_name", .text = "default"};
    const Node pool = {.kind = Node::Kind::kMap, .children = {name}};
    pools = Json::array({PoolSchema().Read(Cursor(pool, unused, true))});
  }
  std::vector<std::string> names;
  ResolveSection(settings, cursor, names);
  for (size_t index = 0; const Cursor& at : cursor["additional_resource_managers"].Children())
    ResolveSection(settings["additional_resource_managers"][index++], at, names);
  for (const char* key : {"default_compute_resource_pool", "default_aux_resource_pool"}) {
    const Cursor at = cursor["resource_manager"][key];
    const std::string configured = manager.value(key, "");
    const std::string name = configured.empty() ? "default" : configured;
    manager.erase(key);
    if (manager["no_default_resource_pools"]) {
      if (!configured.empty()) at.Warn("has no effect with no_default_resource_pools");
    } else if (std::ranges::find(names, name) != names.end()) {
      manager[key] = name;
    } else if (configured.empty()) {
      at.Warn("no pool is named default, so jobs must name their pool");
    } else {
      at.Error(absl::StrCat("there is no pool ", Quote(name), Suggestion(name, names)));
    }
  }
}

}  // namespace drover::config
