// One of a task's containers, in which a supervisor awaits its command.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "common/base/limits.h"
#include "common/model/checkpoint_location.h"
#include "common/model/pod.h"
#include "common/model/storage_layout.h"
#include "common/os/supervisor_protocol.h"
#include "master/backends/kubernetes/pod_request.h"

namespace drover::kubernetes {
namespace {

class MountList {
 public:
  MountList(const v1::Start& start, Volumes& volumes) : start_(start), volumes_(volumes) {}

  // A later mount replaces an earlier one at the same path.
  void Add(const std::string& volume, const std::string& sub_path, const fs::path& target,
           bool read_only, const std::string& propagation = "") {
    const std::string path = (target / "").lexically_normal().parent_path();
    by_path_[path] = {{"name", volume},
                      {"subPath", sub_path},
                      {"mountPath", path},
                      {"readOnly", read_only},
                      {"mountPropagation", propagation.ends_with("shared")  ? "Bidirectional"
                                           : propagation.ends_with("slave") ? "HostToContainer"
                                                                            : "None"}};
  }

  // Mounts one file or folder from the attempt's folder. The rest of that folder, which has the
  // credentials for the master, stays out of the task's reach.
  void AddFromAttempt(const fs::path& name, const fs::path& target, bool read_only = false) {
    Add(kStateVolume,
        (fs::path("attempts") / absl::StrCat(start_.attempt_id()) / name).lexically_normal(),
        target, read_only);
  }

  template <typename Storage>
  void AddStorage(const Storage& storage, const std::string& folder, const fs::path& name,
                  bool read_only) {
    const fs::path target = fs::path(supervisor::kContainerFolder) / name;
    storage.has_bucket() ? AddFromAttempt(name / folder, target, read_only)
                         : Add(volumes_.AddHost(storage.host_path(), "DirectoryOrCreate"), folder,
                               target, read_only);
  }

  Json List() const {
    Json list = Json::array();
    for (const auto& entry : by_path_) list.push_back(entry.second);
    return list;
  }

 private:
  const v1::Start& start_;
  Volumes& volumes_;
  std::map<std::string, Json> by_path_;
};

void AddPodVolumes(const v1::Start& start, const v1::Container& container, Volumes& volumes,
                   MountList& mounts) {
  Environment variables(container.environment().begin(), container.environment().end());
  for (const v1::Variable& variable : container.variables())
    variables[variable.name()] = variable.has_value()
                                     ? variable.value().data()
                                     : Expand(variable.text(), variables, PATH_MAX);
  for (const v1::VolumeMount& mount : container.volume_mounts()) {
    const std::string sub_path = Expand(mount.sub_path(), variables, PATH_MAX);
    for (const v1::Volume& volume : start.pod().volumes()) {
      if (volume.name() != mount.volume()) continue;
      if (!volume.has_files()) {
        mounts.Add(volumes.AddPodVolume(volume), sub_path, mount.path(), mount.read_only(),
                   mount.propagation());
        continue;
      }
      // Normalizing the path as an absolute one keeps ".." from leaving the volume.
      mounts.AddFromAttempt(fs::path(supervisor::kVolumesFolder) / volume.name() /
                                fs::path("/" + sub_path).lexically_normal().relative_path(),
                            mount.path(), true);
    }
  }
}

Json MountsOf(const v1::Start& start, const v1::Container& container, int part, Volumes& volumes) {
  using namespace supervisor;  // NOLINT(google-build-using-namespace): for its many names of files.
  const fs::path inside = kContainerFolder;
  MountList mounts(start, volumes);
  mounts.Add(kStateVolume, kProgram, kContainerProgram, true);
  mounts.AddFromAttempt(kWorkFolder, WorkFolderOf(container));
  for (const char* name : {kReportFile, kLogFile}) mounts.AddFromAttempt(name, inside / name);
  for (const char* name : {kStatusFile, kControlFile, kLaunchFile})
    mounts.AddFromAttempt(FileOf(name, part), inside / name);
  mounts.AddFromAttempt(kTunnelFolder, inside / kTunnelFolder, true);
  if (start.has_surroundings()) mounts.AddFromAttempt(kHostsFile, "/etc/hosts");
  if (container.user().uid() != 0 &&
      (!container.has_run_as_user() || container.run_as_user() == container.user().uid())) {
    mounts.AddFromAttempt(FileOf(kUsersFile, part), "/etc/passwd", true);
    mounts.AddFromAttempt(FileOf(kGroupsFile, part), "/etc/group", true);
  }
  mounts.AddFromAttempt(kHomeFolder, inside / kHomeFolder);
  if (!container.run_folder().empty())
    mounts.AddFromAttempt(kRunFolder, "/run/" + container.run_folder());
  if (start.has_checkpoint_storage())
    mounts.AddStorage(start.checkpoint_storage(), start.checkpoint_folder(), kCheckpointsFolder,
                      false);
  if (start.has_checkpoint_storage() && !start.checkpoint_storage().has_bucket()) {
    mounts.AddStorage(
        start.checkpoint_storage(),
        fs::path(start.checkpoint_folder()).replace_filename(OutputName(start.job_id())),
        kOutputFolder, false);
  } else {
    mounts.AddFromAttempt(kOutputFolder, inside / kOutputFolder);
  }
  if (const v1::CheckpointLocation& resumed = start.resume_from(); start.has_resume_from()) {
    const bool alone = IsMountedAlone(resumed);
    mounts.AddStorage(resumed, alone ? resumed.name() : resumed.folder(),
                      alone ? fs::path(kResumeFolder) / resumed.name() : kResumeFolder, true);
  }
  if (const int64_t bytes = start.container().shm_bytes(); bytes > 0 && !start.pod().host_ipc())
    mounts.Add(volumes.Add({{"emptyDir", {{"medium", "Memory"}, {"sizeLimit", bytes}}}}), "",
               "/dev/shm", false);
  for (const v1::Mount& mount : container.mounts())
    mounts.Add(volumes.AddHost(mount.host_path(), ""), "",
               WorkFolderOf(container) / mount.container_path(), mount.read_only(),
               mount.propagation());
  AddPodVolumes(start, container, volumes, mounts);
  return mounts.List();
}

// The main container requests all that Drover has granted to the task. Every container has its own
// limits.
Json ResourcesOf(const v1::Start& start, const v1::Container& container, bool main,
                 const config::PodDefaults& pool) {
  const v1::Resources& container_limits = start.has_pod() ? container.limits() : start.resources();
  const v1::Resources& reserved = main ? start.resources() : v1::Resources::default_instance();
  Json requests = Json::object();
  Json limits = Json::object();
  const auto set = [&](const char* name, int64_t request, int64_t limit, const char* unit) {
    if (limit > 0) limits[name] = absl::StrCat(limit, unit);
    if (limit > 0 || request > 0)
      requests[name] = absl::StrCat(limit > 0 ? std::min(request, limit) : request, unit);
  };
  set("cpu",
      std::max<int64_t>(reserved.cpu_millis(),
                        std::llround(reserved.slots() * static_cast<double>(pool.slot_cpu_millis))),
      container_limits.cpu_millis(), "m");
  set("memory", reserved.memory_bytes(), container_limits.memory_bytes(), "");
  for (const auto& [name, amount] : reserved.named()) limits[name] = amount;
  if (pool.slot_type != "cpu" && container_limits.slots() > 0 && container.duty() != v1::DUTY_INIT)
    limits[ResourceOfSlots(pool.slot_type)] = std::llround(container_limits.slots());
  return {{"requests", requests}, {"limits", limits}};
}

Json SecurityOf(const v1::Container& container) {
  Json security = Json::object();
  if (container.has_user())
    security = {{"runAsUser", container.user().uid()}, {"runAsGroup", container.user().gid()}};
  if (container.has_run_as_user()) security["runAsUser"] = container.run_as_user();
  if (container.has_run_as_group()) security["runAsGroup"] = container.run_as_group();
  if (container.refuse_root()) security["runAsNonRoot"] = true;
  if (container.privileged()) security["privileged"] = true;
  if (container.read_only_root()) security["readOnlyRootFilesystem"] = true;
  for (const auto& [key, names] : {std::pair("add", &container.add_capabilities()),
                                   {"drop", &container.drop_capabilities()}}) {
    for (const std::string& name : *names)
      security["capabilities"][key].push_back(absl::StripPrefix(name, "CAP_"));
  }
  for (const std::string& option : container.security_options()) {
    if (option == "no-new-privileges" && !container.privileged())
      security["allowPrivilegeEscalation"] = false;
    if (option == "seccomp=unconfined") security["seccompProfile"]["type"] = "Unconfined";
    if (option == "apparmor=unconfined") security["appArmorProfile"]["type"] = "Unconfined";
  }
  return security;
}

Json ProbeOf(const v1::Probe& probe) {
  Json json = {{"initialDelaySeconds", probe.initial_delay_seconds()},
               {"periodSeconds", std::max(probe.period_seconds(), 1)},
               {"timeoutSeconds", std::max(probe.timeout_seconds(), 1)},
               {"successThreshold", std::max(probe.successes(), 1)}};
  for (const std::string& word : probe.command()) json["exec"]["command"].push_back(word);
  if (!probe.command().empty()) return json;
  Json& target = json[probe.scheme().empty() ? "tcpSocket" : "httpGet"] = {{"host", probe.host()},
                                                                           {"port", probe.port()}};
  if (probe.scheme().empty()) return json;
  target.update({{"scheme", probe.scheme() == "https" ? "HTTPS" : "HTTP"}, {"path", probe.path()}});
  for (const std::string& header : probe.headers()) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(header, absl::MaxSplits(": ", 1));
    target["httpHeaders"].push_back({{"name", parts.first}, {"value", parts.second}});
  }
  return json;
}

}  // namespace

Json TaskContainer(const v1::Start& start, int part, const config::PodDefaults& pool,
                   Volumes& volumes) {
  const v1::Container& container = *ContainersOf(start).at(part);
  Json json = {{"name", start.has_pod() ? container.name() : "task"},
               {"image", container.image()},
               {"imagePullPolicy", container.never_pull()   ? "Never"
                                   : container.force_pull() ? "Always"
                                                            : "IfNotPresent"},
               {"command",
                {supervisor::kContainerProgram, supervisor::kContainerFolder,
                 absl::StrCat(limits::kSpoolBytes, ",", limits::kDailyLogBytes), "--await"}},
               {"args", Json::array()},
               {"resources", ResourcesOf(start, container, part == 0, pool)},
               {"securityContext", SecurityOf(container)},
               {"volumeMounts", MountsOf(start, container, part, volumes)}};
  json["workingDir"] =
      start.has_pod() && (!container.start_dir().empty() || start.context_digest().empty())
          ? container.start_dir()
          : WorkFolderOf(container).native();
  // CUDA images set this to "all", which NVIDIA's runtime obeys.
  if (!json["resources"]["limits"].contains(ResourceOfSlots("cuda")))
    json["env"].push_back({{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}});
  if (container.has_readiness()) json["readinessProbe"] = ProbeOf(container.readiness());
  // The kubelet's copy only holds back readiness. The agent in the pod judges a failure, and runs
  // the liveness probe and the hooks.
  if (container.has_startup())
    (json["startupProbe"] = ProbeOf(container.startup()))["failureThreshold"] = INT32_MAX;
  for (const v1::PublishedPort& port : start.pod().ports()) {
    if (part == 0)
      json["ports"].push_back(
          {{"containerPort", port.container_port()},
           {"hostPort", port.host_port()},
           {"hostIP", port.host_address()},
           {"protocol", port.protocol().empty() ? "TCP" : absl::AsciiStrToUpper(port.protocol())}});
  }
  return json;
}

}  // namespace drover::kubernetes
