#include "master/backends/kubernetes/pod_request.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "common/base/digest.h"
#include "common/model/pod.h"
#include "common/model/registries.h"
#include "master/formats/kubernetes/overrides.h"

namespace drover::kubernetes {
namespace {

using formats::kubernetes::MergeOverrides;

constexpr char kSettingsFolder[] = "/etc/drover-pod";
constexpr char kStateFolder[] = "/var/lib/drover-pod";

Json AgentContainer(const PodPlan& plan, const char* name, const std::set<std::string>& host_paths,
                    Volumes& volumes) {
  Json mounts = {{{"name", kStateVolume}, {"mountPath", kStateFolder}},
                 {{"name", volumes.Add({{"secret", {{"secretName", plan.name}}}})},
                  {"mountPath", kSettingsFolder}}};
  for (const std::string& path : host_paths) {
    if (!path.empty())
      mounts.push_back(
          {{"name", volumes.AddHost(path, "DirectoryOrCreate")}, {"mountPath", kHostRoot + path}});
  }
  return {
      {"name", name},
      {"command",
       {"drover-agent", "--config-file", absl::StrCat(kSettingsFolder, "/agent.yaml"), "--address",
        "$(POD_IP)", "--pod", absl::string_view(name) == kPrepareContainer ? "prepare" : "serve"}},
      {"image", plan.manager["agent_image"]},
      {"env",
       {{{"name", "POD_IP"}, {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}}}},
      {"terminationMessagePolicy", "FallbackToLogsOnError"},
      {"securityContext",
       {{"runAsUser", 0},
        {"runAsGroup", 0},
        {"runAsNonRoot", false},
        {"allowPrivilegeEscalation", false},
        {"readOnlyRootFilesystem", true},
        {"capabilities",
         {{"drop", Json::array({"ALL"})},
          {"add", Json::array({"CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"})}}}}},
      {"volumeMounts", mounts}};
}

// Builds the pod from `spec` and the overrides, and pins it to the planned node. The pod tolerates
// the node's taints, since Drover has checked the task against them.
Json PinnedPod(const PodPlan& plan, const Json& overrides, Json spec, const Volumes& volumes) {
  Json defaults = {{"spec",
                    {{"automountServiceAccountToken", false},
                     {"enableServiceLinks", false},
                     {"securityContext", {{"seccompProfile", {{"type", "RuntimeDefault"}}}}}}}};
  Json pod = MergeOverrides(
      defaults, {{"metadata", Field(overrides, "/metadata")}, {"spec", Field(overrides, "/spec")}});
  spec["restartPolicy"] = "Never";
  spec["volumes"] = volumes.all();
  spec["volumes"].push_back({{"name", kStateVolume}, {"emptyDir", Json::object()}});
  for (const Json& taint : plan.node.taints) {
    if (!TextAt(taint, "/key").starts_with("node.kubernetes.io/"))
      spec["tolerations"].push_back({{"key", TextAt(taint, "/key")},
                                     {"value", TextAt(taint, "/value")},
                                     {"effect", TextAt(taint, "/effect")}});
  }
  const Json labels = {{kClusterLabel, plan.cluster_id},
                       {"drover/job", absl::StrCat(plan.assignment.job)},
                       {"app.kubernetes.io/managed-by", "drover"}};
  // An autoscaler must not take the node away from under a long run.
  const Json annotations = {{kAssignmentAnnotation, Json(plan.assignment).dump()},
                            {"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}};
  pod = MergeOverrides(pod, {{"apiVersion", "v1"},
                             {"kind", "Pod"},
                             {"spec", spec},
                             {"metadata",
                              {{"name", plan.name},
                               {"namespace", plan.pool.name_space},
                               {"labels", labels},
                               {"annotations", annotations}}}});
  for (const char* label : {kFinishedLabel, kPlaceholderLabel})
    pod["metadata"]["labels"].erase(label);
  pod["spec"].erase("nodeName");
  // Drover's init container goes first, so that a slow init container of an override is not taken
  // for a pod that cannot start.
  Json& init_containers = pod["spec"]["initContainers"];
  std::stable_partition(init_containers.begin(), init_containers.end(), [](const Json& container) {
    return Field(container, "/name") == kPrepareContainer;
  });
  const Json term = {{"matchFields",
                      {{{"key", "metadata.name"},
                        {"operator", "In"},
                        {"values", Json::array({plan.node.name})}}}}};
  pod["spec"]["affinity"]["nodeAffinity"] = {{"requiredDuringSchedulingIgnoredDuringExecution",
                                              {{"nodeSelectorTerms", Json::array({term})}}}};
  return pod;
}

// Merges the pool's and the job's pod overrides, and gives the main container its real name.
Json OverridesOf(const PodPlan& plan, const v1::Start& start, const Json& main) {
  const Json own =
      formats::kubernetes::ReadOverrides(start.container().pod_spec_json()).value_or(Json());
  Json overrides = MergeOverrides(plan.pool.For(start.resources().slots()), own);
  for (Json& container : overrides["spec"]["containers"]) {
    if (container.value("name", Json(formats::kubernetes::kMainContainerAlias)) ==
        formats::kubernetes::kMainContainerAlias)
      container["name"] = main["name"];
  }
  if (plan.manager["default_scheduler"] != "coscheduler") return overrides;
  // Drover has admitted the gang and holds its commands back, so each pod is a group of its own.
  const Json group = {{"pod-group.scheduling.sigs.k8s.io/name", plan.name},
                      {"pod-group.scheduling.sigs.k8s.io/min-available", "1"}};
  return MergeOverrides(
      {{"metadata", {{"labels", group}}}, {"spec", {{"schedulerName", "coscheduler"}}}}, overrides);
}

Json PodSpecOf(const v1::Start& start) {
  const v1::Pod& pod = start.pod();
  Json spec = {{"terminationGracePeriodSeconds", start.grace_period().seconds() + 5}};
  if (start.has_pod())
    spec["hostname"] = absl::StrReplaceAll(
        pod.hostname().substr(0, pod.hostname().find_last_not_of("-.", 62) + 1), {{".", "-"}});
  if (start.has_pod() ? pod.host_network() : start.container().network() == "host")
    spec.update({{"hostNetwork", true}, {"dnsPolicy", "ClusterFirstWithHostNet"}});
  if (pod.host_ipc()) spec["hostIPC"] = true;
  if (pod.host_pid()) spec["hostPID"] = true;
  Json& security = spec["securityContext"];
  if (pod.has_fs_group()) security["fsGroup"] = pod.fs_group();
  for (const uint32_t group : pod.groups()) security["supplementalGroups"].push_back(group);
  for (const auto& [name, value] : pod.sysctls())
    security["sysctls"].push_back({{"name", name}, {"value", value}});
  return spec;
}

}  // namespace

std::string Volumes::AddNamed(const std::string& name, Json source) {
  source["name"] = name;
  if (std::find(all_.begin(), all_.end(), source) == all_.end()) all_.push_back(std::move(source));
  return name;
}

std::string Volumes::Add(const Json& source) {
  return AddNamed("drover-" + Sha256(source.dump()).substr(0, 12), source);
}

std::string Volumes::AddPodVolume(const v1::Volume& volume) {
  if (volume.has_host())
    return AddHost(volume.host().path(),
                   volume.host().type() == "Claim" ? "DirectoryOrCreate" : volume.host().type());
  Json scratch = Json::object();
  if (volume.scratch().in_memory()) scratch["medium"] = "Memory";
  if (volume.scratch().bytes() > 0) scratch["sizeLimit"] = volume.scratch().bytes();
  return AddNamed(volume.name(), {{"emptyDir", scratch}});
}

Json TaskPod(const PodPlan& plan, const v1::Start& start) {
  Volumes volumes;
  Json spec = PodSpecOf(start);
  for (int part = 0; part <= start.pod().containers_size(); ++part)
    spec["containers"].push_back(TaskContainer(start, part, plan.pool, volumes));
  std::set<std::string> paths = {start.checkpoint_storage().host_path(),
                                 start.resume_from().host_path()};
  spec["containers"].push_back(AgentContainer(plan, kAgentContainer, paths, volumes));
  for (const v1::Volume& volume : start.pod().volumes()) {
    if (volume.host().type() == "Claim") paths.insert(volume.host().path());
  }
  spec["initContainers"].push_back(AgentContainer(plan, kPrepareContainer, paths, volumes));
  spec["imagePullSecrets"].push_back({{"name", plan.name}});
  return PinnedPod(plan, OverridesOf(plan, start, spec["containers"][0]), spec, volumes);
}

Json StoragePod(const PodPlan& plan, const std::string& host_path) {
  Volumes volumes;
  Json overrides = plan.pool.for_storage;
  Json agent = AgentContainer(plan, kAgentContainer, {host_path}, volumes);
  for (const Json& container : Field(overrides, "/spec/containers")) {
    if (Field(container, "/name") == formats::kubernetes::kMainContainerAlias ||
        Field(container, "/name") == kAgentContainer)
      agent = MergeOverrides(container, agent);
  }
  for (const char* key : {"containers", "initContainers"}) overrides["spec"][key] = nullptr;
  return PinnedPod(plan, overrides, {{"containers", Json::array({agent})}}, volumes);
}

Json SecretOf(const std::string& pod, const Route& master, const std::string& token,
              const v1::Start& start) {
  Json settings = {
      {"master_host", absl::StrJoin(master.addresses, ",")},
      {"agent_id", pod},
      {"agent_token", token},
      {"state_dir", kStateFolder},
      {"security", {{"allow_plain_text", !master.tls}, {"tls", {{"enabled", master.tls}}}}}};
  if (!master.authority.empty())
    settings["security"]["tls"]["master_cert"] = absl::StrCat(kSettingsFolder, "/master.crt");
  Json logins = Json::object();
  std::vector<std::string> notes;
  for (const v1::Container* container : ContainersOf(start)) {
    if (const std::optional<v1::RegistryAuth> login = LoginFor(start, *container, notes))
      logins[RegistryOf(container->image())]["auth"] =
          absl::Base64Escape(login->username() + ":" + login->password());
  }
  return {{"apiVersion", "v1"},
          {"kind", "Secret"},
          {"type", "kubernetes.io/dockerconfigjson"},
          {"immutable", true},
          {"metadata", {{"name", pod}}},
          {"stringData",
           {{"agent.yaml", settings.dump()},
            {"master.crt", master.authority},
            {".dockerconfigjson", Json{{"auths", logins}}.dump()}}}};
}

v1::Start ForAgentInPod(v1::Start start) {
  const auto prefix_host_root = [](auto& storage) {
    if (!storage.has_bucket()) storage.mutable_host_path()->insert(0, kHostRoot);
  };
  if (start.has_checkpoint_storage()) prefix_host_root(*start.mutable_checkpoint_storage());
  if (start.has_resume_from()) prefix_host_root(*start.mutable_resume_from());
  if (!start.has_pod()) return start;
  // The agent prepares only volumes of files and volume claims. The kubelet handles the others.
  auto& volumes = *start.mutable_pod()->mutable_volumes();
  volumes.erase(std::remove_if(volumes.begin(), volumes.end(),
                               [](const v1::Volume& volume) {
                                 return !volume.has_files() && volume.host().type() != "Claim";
                               }),
                volumes.end());
  for (v1::Volume& volume : volumes) {
    if (volume.has_host()) volume.mutable_host()->mutable_path()->insert(0, kHostRoot);
  }
  return start;
}

}  // namespace drover::kubernetes
