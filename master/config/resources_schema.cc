// The resource manager, its pools and what their tasks get.

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/limits.h"
#include "common/text.h"
#include "master/config/scheduling.h"
#include "master/config/sections.h"
#include "master/formats/container.h"
#include "master/formats/experiment_schema.h"
#include "master/formats/log_policies.h"

namespace drover::config {
namespace {

constexpr char kCannotServe[] = "is not supported in this version, so the master will not start";

Schema KubernetesSchema(const Schema& common) {
  const Schema text = Schema::String();
  return common
      .With({{"namespace", text},
             {"max_slots_per_pod", Schema::Integer().Min(0)},
             {"master_service_name", text},
             {"leave_kubernetes_resources", Schema::Boolean()},
             {"default_scheduler", Schema::Enum({"", "preemption", "coscheduler"})},
             {"slot_type", Schema::Enum({"cuda", "gpu", "rocm", "cpu"})},
             {"slot_resource_requests", Schema::Object({{"cpu", Schema::Number().Min(0)}})},
             {"fluent", Schema::Any().Warn("deprecated, and has no effect")},
             {"default_namespace", text},
             {"kubeconfig_path", text},
             {"determined_master_scheme", text},
             {"determined_master_host", text},
             {"determined_master_port", Port()},
             {"internal_task_gateway", Inert()},
             {"_creds_dir", text},
             {"_master_ip", text},
             {"_master_port", Port()}})
      .Check([](Json& manager, const Cursor& cursor) {
        if (manager.value("slot_type", "") == "cpu" &&
            manager.value("/slot_resource_requests/cpu"_json_pointer, 0.0) <= 0)
          cursor["slot_resource_requests"]["cpu"].Error("must be above 0 for slot_type cpu");
        cursor["type"].Warn(kCannotServe);
      });
}

}  // namespace

// Only the master's own section has defaults, since a pool's section falls back on it.
Schema TaskDefaultsSchema(bool with_defaults) {
  const auto usual = [&](Json value) { return with_defaults ? std::move(value) : Json(); };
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
  const Schema for_kubernetes =
      Schema::Any().Warn("has no effect on agents: it is for Kubernetes").Secret();
  return formats::EnvironmentSchema().With({
      {"shm_size_bytes",
       Schema::Size().Above(0).Default(usual(4 * limits::kGiB)).Help("The size of /dev/shm.")},
      {"network_mode", text.Default(usual("bridge"))
                           .Help("Docker's network for containers.")
                           .Check([](Json& mode, const Cursor& cursor) {
                             if (mode == "") cursor.Error("must not be empty");
                           })},
      {"preemption_timeout", Schema::Integer()
                                 .Min(0)
                                 .Max(1e9)
                                 .Default(usual(3600))
                                 .Help("Seconds that a trial has between SIGTERM and SIGKILL.")},
      {"bind_mounts",
       formats::BindMountsSchema().Help("Mounts for every container, as in an experiment.")},
      {"devices", formats::DevicesSchema().Help("Device files for every container.")},
      {"work_dir", text.Help("Where the working directory is in a container.")
                       .Check([](Json& path, const Cursor& cursor) {
                         if (!path.get<std::string>().starts_with('/'))
                           cursor.Error("must be an absolute path");
                       })},
      {"startup_hook", Text("Shell commands that run before every task's own.")},
      {"dtrain_network_interface", Text("Sets NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME.")},
      {"nccl_port_range", port_range.Help("Sets NCCL_PORT_RANGE.")},
      {"gloo_port_range", port_range.Help("Sets GLOO_PORT_RANGE.")},
      {"log_policies", formats::LogPoliciesSchema().Help("For every trial, as in an experiment.")},
      {"cpu_pod_spec", for_kubernetes},
      {"gpu_pod_spec", for_kubernetes},
      {"checkpoint_gc_pod_spec", for_kubernetes},
      {"kubernetes", for_kubernetes},
      {"slurm", Inert()},
      {"pbs", Inert()},
  });
}

Schema ResourceManagerSchema() {
  const Schema common =
      Schema::Object({{"default_compute_resource_pool",
                       Text("For jobs with slots. The default is the pool named default.")
                           .Formerly("default_gpu_resource_pool")},
                      {"default_aux_resource_pool",
                       Text("The same for jobs without.").Formerly("default_cpu_resource_pool")},
                      {"no_default_resource_pools", Switch(false, "Jobs must name their pool.")},
                      {"cluster_name", Inert()},
                      {"name", Inert()},
                      {"metadata", Inert()}});
  const Schema agent = common.With({
      {"scheduler", SchedulerSchema().Default(Json::object())},
      {"require_authentication", Switch(false, "Agents must show a certificate, and not a token.")},
      {"client_ca", Text("The authority that agents' certificates come from.")},
      {"client_ca_key", Text("Its key, with which the master issues and renews them.")},
      {"agent_certificate_lifetime",
       Schema::Duration().Default("2160h").Help("How long they last. Agents renew theirs early.")},
  });
  return Schema::Tagged("type", {{"agent", agent}, {"kubernetes", KubernetesSchema(common)}},
                        "agent");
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
                                           .Formerly("max_cpu_containers_per_agent")
                                           .Help("Tasks without slots on one agent.")},
      {"task_container_defaults", TaskDefaultsSchema(false).Help("Merged over the master's.")},
      {"agent_reconnect_wait",
       Schema::Duration().Default("25s").Help("How long an agent may be out of contact.")},
      {"agent_reattach_enabled", Schema::Boolean().Warn("deprecated; agents always reattach")},
      {"kubernetes_namespace",
       Schema::String().Warn("has no effect on agents: it is for Kubernetes")},
      {"provider", Schema::Any().Warn(kCannotServe).Secret()},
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
  for (Json& pool : pools) {
    if (std::ranges::find(names, pool["pool_name"].get<std::string>()) != names.end()) {
      cursor["resource_pools"].Children().at(names.size())["pool_name"].Error("is used twice");
    }
    names.push_back(pool["pool_name"]);
    if (manager.contains("scheduler")) pool.emplace("scheduler", manager["scheduler"]);
  }
  for (const char* key : {"default_compute_resource_pool", "default_aux_resource_pool"}) {
    const Cursor at = cursor["resource_manager"][key];
    const std::string given = manager.value(key, "");
    const std::string name = given.empty() ? "default" : given;
    manager.erase(key);
    if (manager["no_default_resource_pools"]) {
      if (!given.empty()) at.Warn("has no effect with no_default_resource_pools");
    } else if (std::ranges::find(names, name) != names.end()) {
      manager[key] = name;
    } else if (given.empty()) {
      at.Warn("no pool is named default, so jobs must name their pool");
    } else {
      at.Error(absl::StrCat("there is no pool ", Quote(name), Suggestion(name, names)));
    }
  }
}

}  // namespace drover::config
