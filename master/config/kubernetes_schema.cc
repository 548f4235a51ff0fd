// A resource manager of type kubernetes.

#include <vector>

#include "master/config/scheduling.h"
#include "master/config/sections.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::config {

std::vector<Schema::Field> KubernetesFields() {
  const Schema label = formats::kubernetes::DnsLabel();
  return {
      {"kubeconfig_path", Text("A kubeconfig. The default is the master's own service account.")},
      {"namespace",
       label.Default("default").RenamedFrom("default_namespace").Help("Where pods are made.")},
      {"agent_image",
       Text("An image that has this version's drover-agent.").Default("drover:" DROVER_VERSION)},
      {"slot_type",
       Schema::Enum({"cuda", "gpu", "rocm", "cpu"}).Default("cuda").Help("cuda, rocm or cpu.")},
      {"slot_resource_requests",
       Schema::Object(
           {{"cpu", Schema::Number().Min(0).Help("With slot_type cpu: the CPUs of one slot.")}})},
      {"max_slots_per_pod", Schema::Integer().Min(0).Default(0).Help(
                                "A larger trial gets several pods. 0 is a whole node.")},
      {"default_scheduler",
       Schema::Enum({"", "preemption", "coscheduler"})
           .Default("")
           .Help("preemption, for urgent jobs to preempt others, or coscheduler.")},
      {"placement_timeout",
       Schema::Duration().Default("1m").Help(
           "Then a pod that cannot be placed, or its image pulled, is withdrawn.")},
      {"placeholder_priority_class",
       Text("A PriorityClass below 0. With it, waiting tasks get pods that an autoscaler sees.")},
      {"leave_kubernetes_resources", Switch(false, "Keep finished pods, for debugging.")},
      {"master_service_name",
       label.Help("The Service through which pods reach the master. The default is addresses.")},
      {"determined_master_host",
       Text("A host for that, instead.").RenamedFrom("determined_master_ip")},
      {"determined_master_port", Port().Help("The HTTP port there, if not port.")},
      {"determined_master_scheme",
       Schema::Enum({"http", "https"}).Help("Its scheme, if not the master's own.")},
      {"fluent", Schema::Any().Warn("deprecated, and has no effect")},
      {"internal_task_gateway", Schema::Any().Warn("has no effect: pods dial the master")},
      {"_creds_dir", Ignored()},
      {"_master_ip", Ignored()},
      {"_master_port", Ignored()}};
}

void CheckKubernetes(Json& manager, const Cursor& cursor) {
  if (manager["slot_type"] == "gpu") manager["slot_type"] = "cuda";
  const double cpus = manager.value("/slot_resource_requests/cpu"_json_pointer, 0.0);
  const Cursor at = cursor["slot_resource_requests"]["cpu"];
  if (manager["slot_type"] == "cpu" && cpus < 0.001) at.Error("must be above 0 for slot_type cpu");
  if (manager["slot_type"] != "cpu" && cpus > 0) at.Warn("has no effect unless slot_type is cpu");
}

void ResolveKubernetesPool(const Json& manager, Json& pool, const Cursor& cursor) {
  if (pool.contains("provider")) cursor["provider"].Error("is for pools of agents");
  pool.emplace("kubernetes_namespace", manager["namespace"]);
  if (!pool.contains("scheduler")) {
    Diagnostics unused;
    pool["scheduler"] =
        SchedulerSchema().Read(Cursor(ParseYaml("type: priority", "", unused).at(0), unused, true));
  }
  Json& scheduler = pool["scheduler"];
  if (scheduler["type"] != "priority") return;
  if (!cursor["scheduler"]["default_priority"].present()) scheduler["default_priority"] = 50;
  if (!cursor["scheduler"]["preemption"].present())
    scheduler["preemption"] = manager["default_scheduler"] == "preemption";
}

}  // namespace drover::config
