// Every key of a pod template.

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "master/formats/kubernetes/constraints.h"
#include "master/formats/kubernetes/probes.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

// Kubernetes reads YAML 1.1, where 0644 is octal.
Schema FileMode() {
  return Schema::Custom([](const Cursor& cursor) -> Json {
    int mode = 0;
    return RE2::FullMatch(cursor.node().text, "0o?([0-7]{1,3})", RE2::Octal(&mode))
               ? Json(mode)
               : BoundedInteger(0, 0777).Read(cursor);
  });
}

Schema UserId() { return BoundedInteger(); }

Schema SeccompProfile() {
  return Schema::Object({{"type", Schema::Enum({"RuntimeDefault", "Unconfined"}).Required()}});
}

std::vector<Schema::Field> SharedSecurity() {
  return {{"runAsUser", UserId()},
          {"runAsGroup", UserId()},
          {"runAsNonRoot", Schema::Boolean()},
          {"seccompProfile", SeccompProfile()},
          {"appArmorProfile", SeccompProfile()},
          {"seLinuxOptions", Unsupported()},
          {"windowsOptions", Ignored()}};
}

Schema ContainerSchema(bool init) {
  const Schema whole_source = NameReference().With({{"optional", Schema::Boolean()}});
  const Schema port =
      Schema::Object({{"name", Schema::String()},
                      {"containerPort", BoundedInteger(1, 65535).Required()},
                      {"hostPort", BoundedInteger(0, 65535)},
                      {"hostIP", Schema::String()},
                      {"protocol", Schema::Enum({"TCP", "UDP", "SCTP"}).Default("TCP")}});
  return Schema::Object({
      {"name", DnsLabel().Required()},
      {"image", Schema::String()},
      {"imagePullPolicy", Schema::Enum({"Always", "IfNotPresent", "Never"})},
      {"command", Strings()},
      {"args", Strings()},
      {"workingDir", AbsolutePath()},
      {"ports", Schema::ListOf(port)},
      {"env", VariableList()},
      {"envFrom", Schema::ListOf(Schema::Object({{"prefix", Schema::String()},
                                                 {"configMapRef", whole_source},
                                                 {"secretRef", whole_source}})
                                     .Check(OneOf({"configMapRef", "secretRef"})))},
      {"resources", ResourceRequirements()},
      {"volumeMounts", VolumeMounts()},
      {"securityContext", ContainerSecurity()},
      {"readinessProbe", ReadinessProbe()},
      {"restartPolicy", init ? Schema::Enum({"Always"}) : Unsupported()},
      {"livenessProbe", HealthProbe()},
      {"startupProbe", HealthProbe()},
      {"lifecycle", LifecycleHooks()},
      {"terminationMessagePath", Ignored("", "/dev/termination-log")},
      {"terminationMessagePolicy", Ignored("", "File")},
      {"stdin", Ignored("", false)},
      {"stdinOnce", Ignored("", false)},
      {"tty", Ignored("", false)},
      {"resizePolicy", Ignored()},
      {"volumeDevices", Unsupported()},
      {"restartPolicyRules", Unsupported()},
  });
}

Schema VolumeSchema() {
  const Schema item = Schema::Object({{"key", Schema::String().Required()},
                                      {"path", Schema::String().Required()},
                                      {"mode", FileMode()}});
  const Schema files = Schema::Object({{"items", Schema::ListOf(item)},
                                       {"defaultMode", FileMode().Default(0644)},
                                       {"optional", Schema::Boolean()}});
  std::vector<Schema::Field> fields = {
      {"name", DnsLabel().Required()},
      {"hostPath",
       Schema::Object({{"path", AbsolutePath().Required()},
                       {"type", Schema::Enum({"", "DirectoryOrCreate", "Directory", "FileOrCreate",
                                              "File", "Socket", "CharDevice", "BlockDevice"})}})},
      {"emptyDir",
       Schema::Object({{"medium", Schema::Enum({"", "Memory"})}, {"sizeLimit", Quantity()}})
           .Check([](Json& volume, const Cursor& cursor) {
             if (volume.contains("sizeLimit") && volume.value("medium", "").empty())
               cursor["sizeLimit"].Warn("is enforced only with medium: Memory");
           })},
      {"persistentVolumeClaim",
       Schema::Object({{"claimName", DnsName().Required()}, {"readOnly", Schema::Boolean()}})},
      {"configMap", files.With({{"name", DnsName().Required()}})},
      {"secret", files.With({{"secretName", DnsName().Required()}})}};
  for (const char* other : {"nfs", "csi", "projected", "downwardAPI", "ephemeral", "image",
                            "gitRepo", "cephfs", "glusterfs", "iscsi", "rbd", "fc", "flexVolume",
                            "awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "azureFile"})
    fields.push_back({other, Unsupported()});
  return Schema::Object(std::move(fields))
      .Check(OneOf({"hostPath", "emptyDir", "persistentVolumeClaim", "configMap", "secret"},
                   /*optional=*/true));
}

Schema AffinitySchema() {
  const Schema to_pods = PodAffinity();
  return Schema::Object(
      {{"nodeAffinity", NodeAffinity()}, {"podAffinity", to_pods}, {"podAntiAffinity", to_pods}});
}

void CheckContainers(Json& pod, const Cursor& cursor) {
  const size_t count = pod["containers"].size() + At(pod, "initContainers").size();
  if (pod["containers"].empty() || count > limits::kContainersPerPod)
    cursor["containers"].Error(
        absl::StrCat("a pod has from 1 to ", limits::kContainersPerPod, " containers"));
}

}  // namespace

Schema VariableList() {
  const Schema key =
      NameReference().With({{"key", Schema::String().Required()}, {"optional", Schema::Boolean()}});
  const Schema source = Schema::Object(
      {{"fieldRef", Schema::Object({{"apiVersion", Schema::Enum({"v1"})},
                                    {"fieldPath", Schema::String().Required()}})},
       {"resourceFieldRef",
        Schema::Object({{"containerName", Schema::String()},
                        {"divisor", Quantity().Above(0)},
                        {"resource", Schema::Enum({"limits.cpu", "limits.memory", "requests.cpu",
                                                   "requests.memory"})
                                         .Required()}})},
       {"configMapKeyRef", key},
       {"secretKeyRef", key}});
  return Schema::ListOf(
      Schema::Object({{"name", Schema::String().Required()},
                      {"value", Schema::String()},
                      {"valueFrom", source.Check(OneOf({"fieldRef", "resourceFieldRef",
                                                        "configMapKeyRef", "secretKeyRef"}))}})
          .Check(OneOf({"value", "valueFrom"}, /*optional=*/true)));
}

Schema ResourceRequirements() {
  return Schema::Object({{"requests", Schema::MapOf(Quantity())},
                         {"limits", Schema::MapOf(Quantity())},
                         {"claims", Unsupported()}})
      .Check([](Json& resources, const Cursor& cursor) {
        for (const char* section : {"requests", "limits"}) {
          for (const Cursor& entry : cursor[section].Children()) {
            const std::string& name = entry.node().key;
            const double amount = resources[section][name];
            if (name == "ephemeral-storage") {
              entry.Warn("has no effect: the node's disk is not counted");
            } else if (name != "cpu" && name != "memory" &&
                       (amount != std::trunc(amount) || amount > limits::kNamedAmount)) {
              entry.Error("must be a whole number, up to a billion");
            } else if (amount > At(resources, "limits").value(name, amount)) {
              entry.Error("must not be more than its limit");
            }
          }
        }
      });
}

Schema ContainerSecurity() {
  return Schema::Object(SharedSecurity())
      .With({{"capabilities", Schema::Object({{"add", Strings()}, {"drop", Strings()}})},
             {"privileged", Schema::Boolean()},
             {"readOnlyRootFilesystem", Schema::Boolean()},
             {"allowPrivilegeEscalation", Schema::Boolean()},
             {"procMount", Unsupported("Default")}});
}

Schema VolumeMounts() {
  return UniqueList(Schema::Object({{"name", Schema::String().Required()},
                                    {"mountPath", Schema::String().Required()},
                                    {"readOnly", Schema::Boolean()},
                                    {"subPath", Schema::String()},
                                    {"subPathExpr", Schema::String()},
                                    {"mountPropagation",
                                     Schema::Enum({"None", "HostToContainer", "Bidirectional"})},
                                    {"recursiveReadOnly", Unsupported("Disabled")}})
                        .Check(OneOf({"subPath", "subPathExpr"}, /*optional=*/true)),
                    "mountPath");
}

Schema NodeAffinity() {
  const Schema expression = Schema::Object(
      {{"key", Schema::String().Required()},
       {"operator", Schema::Enum({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}).Required()},
       {"values", Strings()}});
  const Schema term = Schema::Object({{"matchExpressions", Schema::ListOf(expression)},
                                      {"matchFields", Schema::ListOf(expression)}});
  return Schema::Object(
      {{"requiredDuringSchedulingIgnoredDuringExecution",
        Schema::Object({{"nodeSelectorTerms", Schema::ListOf(term).Required()}})},
       {"preferredDuringSchedulingIgnoredDuringExecution",
        Schema::ListOf(Schema::Object(
            {{"weight", BoundedInteger(1, 100).Required()}, {"preference", term.Required()}}))}});
}

Schema Tolerations(const Schema& seconds) {
  const Schema toleration =
      Schema::Object({{"key", Schema::String()},
                      {"operator", Schema::Enum({"", "Equal", "Exists"})},
                      {"value", Schema::String()},
                      {"effect", Schema::Enum({"", "NoSchedule", "PreferNoSchedule", "NoExecute"})},
                      {"tolerationSeconds", seconds}});
  return Schema::ListOf(toleration);
}

Schema PodSettings(const Schema& deadline) {
  const Schema sysctl = Schema::Object(
      {{"name", Schema::String().Required()}, {"value", Schema::String().Required()}});
  const Schema no_api = Ignored("there is no Kubernetes API to call");
  return Schema::Object({
      {"volumes", UniqueList(VolumeSchema())},
      {"restartPolicy", Schema::Enum({"Always", "OnFailure", "Never"})},
      {"terminationGracePeriodSeconds", BoundedInteger()},
      {"nodeSelector", StringMap()},
      {"nodeName", Schema::String()},
      {"affinity", AffinitySchema()},
      {"tolerations", Tolerations(Ignored("taints evict nobody"))},
      {"priorityClassName", DnsName()},
      // The value is not used, since Drover is the scheduler.
      {"schedulerName", Schema::String()},
      {"hostNetwork", Schema::Boolean()},
      {"hostPID", Schema::Boolean()},
      {"hostIPC", Schema::Boolean()},
      {"shareProcessNamespace", Schema::Boolean()},
      {"hostname", DnsLabel()},
      {"subdomain", DnsLabel()},
      {"hostAliases",
       Schema::ListOf(Schema::Object({{"ip", Schema::String().Required()},
                                      {"hostnames", Schema::ListOf(DnsName()).Required()}}))},
      {"dnsPolicy", Schema::Enum({"ClusterFirst", "ClusterFirstWithHostNet", "Default"})},
      {"dnsConfig", Ignored("pods have the node's name servers")},
      {"securityContext", Schema::Object(SharedSecurity())
                              .With({{"fsGroup", UserId()},
                                     {"supplementalGroups", Schema::ListOf(UserId())},
                                     {"sysctls", Schema::ListOf(sysctl)},
                                     {"fsGroupChangePolicy", Ignored()},
                                     {"supplementalGroupsPolicy", Unsupported("Merge")}})},
      {"imagePullSecrets", Schema::ListOf(NameReference())},
      {"serviceAccountName", no_api},
      {"serviceAccount", no_api},
      {"automountServiceAccountToken", Ignored("there is no Kubernetes API to call", false)},
      {"enableServiceLinks", Ignored("", false)},
      {"setHostnameAsFQDN", Ignored("", false)},
      {"topologySpreadConstraints", TopologySpread()},
      {"priority", Ignored("use priorityClassName", 0)},
      {"preemptionPolicy", Ignored("", "PreemptLowerPriority")},
      {"readinessGates", Ignored()},
      {"overhead", Ignored()},
      {"os", Unsupported({{"name", "linux"}})},
      {"runtimeClassName", Unsupported("nvidia")},
      {"hostUsers", Unsupported(true)},
      {"activeDeadlineSeconds", deadline},
      {"schedulingGates", Unsupported()},
      {"resourceClaims", Unsupported()},
      {"resources", Unsupported()},
      {"ephemeralContainers", Unsupported()},
  });
}

Schema PodSpec(const Schema& deadline) {
  return PodSettings(deadline)
      .With({{"containers", UniqueList(ContainerSchema(false)).Required()},
             {"initContainers", UniqueList(ContainerSchema(true))}})
      .Check(CheckContainers)
      .Required();
}

Schema PodTemplate() {
  static const Schema kTemplate =
      Schema::Object({{"metadata", Metadata()}, {"spec", PodSpec(Unsupported())}});
  // Schema::Custom refers to the one template, so that the schemas that use it do not each copy it.
  return Schema::Custom([](const Cursor& cursor) { return kTemplate.Read(cursor); });
}

}  // namespace drover::formats::kubernetes
