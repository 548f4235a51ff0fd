#include "agent/runtime/docker_request.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "common/model/checkpoint_location.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using nlohmann::json;

using supervisor::kContainerFolder;

// Only paths that the agent made are mounted: single files, so that the task cannot swap them, and
// the folder around a checkpoint, since the checkpoint itself could have become a link.
json MountsOf(const TaskContainer& container, const fs::path& work) {
  const Task& task = container.task;
  const TaskPaths inside = ContainerPaths();
  const v1::Start& start = task.start();
  const fs::path& folder = task.folder.path();
  const TaskPaths host = HostPaths(task);
  json mounts = {BindMount(task.supervisor, supervisor::kContainerProgram, true),
                 BindMount(folder / supervisor::kWorkFolder, work, false),
                 BindMount(host.report, inside.report, false)};
  mounts.push_back(BindMount(folder / supervisor::kLogFile,
                             fs::path(kContainerFolder) / supervisor::kLogFile, false));
  for (const char* name : {supervisor::kStatusFile, supervisor::kControlFile}) {
    mounts.push_back(BindMount(folder / supervisor::FileOf(name, container.index),
                               fs::path(kContainerFolder) / name, false));
  }
  mounts.push_back(BindMount(folder / supervisor::kTunnelFolder,
                             fs::path(kContainerFolder) / supervisor::kTunnelFolder, true));
  const std::string& propagation = start.checkpoint_storage().propagation();
  if (start.has_checkpoint_storage())
    mounts.push_back(BindMount(host.checkpoints, inside.checkpoints, false, propagation));
  if (start.has_files())
    mounts.push_back(BindMount(host.output, inside.output, false, propagation));
  if (const v1::CheckpointLocation& resumed = start.resume_from(); start.has_resume_from()) {
    mounts.push_back(IsMountedAlone(resumed)
                         ? BindMount(fs::path(resumed.host_path()) / resumed.name(),
                                     inside.resume_parent / resumed.name(), true, propagation)
                         : BindMount(host.resume_parent, inside.resume_parent, true, propagation));
  }
  for (const v1::Mount& mount : container.spec().mounts()) {
    mounts.push_back(BindMount(mount.host_path(), work / mount.container_path(), mount.read_only(),
                               mount.propagation()));
  }
  return mounts;
}

// The toolkit grants the container these device files without Docker's knowledge. When systemd
// reloads, it revokes every device that Docker has not listed.
std::set<std::string> NvidiaFilesOf(const std::vector<v1::Device>& gpus) {
  std::set<std::string> names;
  for (const v1::Device& gpu : gpus) {
    for (const std::string& file : gpu.files()) {
      const size_t root = file.rfind("/dev/nvidia");
      if (root == std::string::npos) continue;
      for (const char* name : {&file[root], "/dev/nvidiactl", "/dev/nvidia-uvm",
                               "/dev/nvidia-uvm-tools", "/dev/nvidia-modeset"}) {
        if (Exists(file.substr(0, root) + name)) names.insert(name);
      }
    }
  }
  return names;
}

bool SetsVariable(const json& image, const std::string& name) {
  const json variables = image.value("Env", json());
  return std::any_of(variables.begin(), variables.end(), [&](const json& variable) {
    return variable.get<std::string>().starts_with(name + "=");
  });
}

void AddDevices(const TaskContainer& container, json& host) {
  const std::vector<v1::Device> gpus = container.Gpus();
  const auto add = [&](const std::string& from, const std::string& to, const std::string& mode) {
    host["Devices"].push_back(
        {{"PathOnHost", from}, {"PathInContainer", to}, {"CgroupPermissions", mode}});
  };
  for (const v1::DeviceMount& device : container.spec().devices()) {
    add(device.host_path(), device.container_path(), device.mode().empty() ? "rwm" : device.mode());
  }
  if (const std::string uuids = UuidsOf(gpus, "cuda"); !uuids.empty()) {
    // Any capability but this one would replace the image's NVIDIA_DRIVER_CAPABILITIES.
    host["DeviceRequests"].push_back({{"Driver", "nvidia"},
                                      {"DeviceIDs", ArrayOf(absl::StrSplit(uuids, ','))},
                                      {"Capabilities", json::array({json::array({"gpu"})})}});
    for (const std::string& file : NvidiaFilesOf(gpus)) add(file, file, "rwm");
  }
  // An AMD GPU needs its own device files, and /dev/kfd, the compute interface that all GPUs share.
  std::set<fs::path> files;
  for (const v1::Device& gpu : gpus) {
    if (gpu.kind() != "rocm") continue;
    for (const fs::path file : gpu.files())
      files.insert({file, file.parent_path().parent_path() / "kfd"});
  }
  std::set<std::string> groups;
  for (const fs::path& file : files) {
    add(file, (file.filename() == "kfd" ? "/dev" : "/dev/dri") / file.filename(), "rwm");
    if (struct stat info{}; stat(file.c_str(), &info) == 0 && info.st_gid != 0)
      groups.insert(absl::StrCat(info.st_gid));
  }
  if (!groups.empty()) host["GroupAdd"] = groups;
}

json HostConfigOf(const TaskContainer& container) {
  const v1::Container& spec = container.spec();
  const v1::Resources& resources = container.limits();
  // The supervisor keeps the output, so the engine need not.
  json host = {{"LogConfig", {{"Type", "none"}}},
               {"Init", false},
               {"NetworkMode", spec.network().empty() ? "bridge" : spec.network()},
               {"SecurityOpt", ArrayOf(spec.security_options())},
               {"CapAdd", ArrayOf(spec.add_capabilities())},
               {"CapDrop", ArrayOf(spec.drop_capabilities())}};
  if (spec.shm_bytes() > 0) host["ShmSize"] = spec.shm_bytes();
  if (resources.memory_bytes() > 0) host["Memory"] = host["MemorySwap"] = resources.memory_bytes();
  if (resources.cpu_millis() > 0) {
    host["CpuPeriod"] = 100'000;
    host["CpuQuota"] = resources.cpu_millis() * 100;
  }
  AddDevices(container, host);
  return host;
}

}  // namespace

std::vector<v1::Device> TaskContainer::Gpus() const {
  if (!task.start().has_pod()) return task.gpus;
  double before = 0;
  for (int other = 0; other < index && spec().duty() != v1::DUTY_INIT; ++other) {
    if (const TaskContainer earlier = {task, other}; earlier.spec().duty() != v1::DUTY_INIT)
      before += earlier.limits().slots();
  }
  const auto at = [&](double slots) {
    return task.gpus.begin() +
           std::min<int64_t>(std::llround(std::ceil(slots)), std::ssize(task.gpus));
  };
  return {at(before), at(before + limits().slots())};
}

std::string TaskContainer::Name() const {
  return index == 0 ? task.name : absl::StrCat(task.name, "-", spec().name());
}

std::map<std::string, std::string> VariablesOf(const TaskContainer& container) {
  return VariablesOf(container.task, container.spec(), ContainerPaths());
}

std::vector<std::string> CommandLineOf(const v1::Container& container, const json& image) {
  std::vector<std::string> words;
  if (container.image_entrypoint()) {
    for (const json& word : image.value("Entrypoint", json())) words.push_back(word);
  }
  words.insert(words.end(), container.command().begin(), container.command().end());
  return words;
}

json ContainerRequest(const TaskContainer& container, const json& image,
                      std::map<std::string, std::string> variables) {
  const Task& task = container.task;
  const v1::Container& spec = container.spec();
  const fs::path work = WorkFolderOf(spec);
  // CUDA images set this to "all", which NVIDIA's runtime obeys where it is Docker's default.
  const std::string uuids = UuidsOf(container.Gpus(), "cuda");
  variables["NVIDIA_VISIBLE_DEVICES"] = uuids.empty() ? "void" : uuids;
  if (!uuids.empty() && !SetsVariable(image, "NVIDIA_DRIVER_CAPABILITIES"))
    variables.emplace("NVIDIA_DRIVER_CAPABILITIES", "compute,utility");
  if (task.start().has_pod() ? task.start().pod().host_network() : spec.network() == "host")
    AddInterfaceVariables(task, spec, variables);
  const fs::path environment_folder = fs::path(kContainerFolder) / supervisor::kEnvironment;
  if (!task.environment->folder.empty()) {
    for (const std::string entry : image.value("Env", json())) {
      const std::pair<std::string, std::string> variable =
          absl::StrSplit(entry, absl::MaxSplits('=', 1));
      if (variable.first == "PATH" || variable.first == "PYTHONPATH") variables.insert(variable);
    }
    ActivateEnvironment(task, environment_folder, variables);
  }
  json environment = json::array();
  for (const auto& [name, value] : variables) environment.push_back(absl::StrCat(name, "=", value));

  json host = HostConfigOf(container);
  host["Mounts"] = MountsOf(container, work);
  if (!task.environment->folder.empty())
    host["Mounts"].push_back(BindMount(task.environment->folder, environment_folder, true));
  const Owner user = task.OtherUser().value_or(Owner{geteuid(), getegid()});
  return {{"Image", task.environment->image.empty() ? spec.image() : task.environment->image},
          {"Entrypoint", {supervisor::kContainerProgram, kContainerFolder, task.log_limits, "--"}},
          {"Cmd", CommandLineOf(spec, image)},
          {"Env", environment},
          {"WorkingDir", work},
          {"User", absl::StrCat(user.uid, ":", user.gid)},
          {"StopSignal", "SIGTERM"},
          {"Labels", LabelsOf(task)},
          {"HostConfig", host}};
}

absl::StatusOr<json> StandaloneContainerRequest(const TaskContainer& container, const json& image) {
  if (const std::optional<Owner> user = container.task.OtherUser())
    RETURN_IF_ERROR(container.task.folder.ChangeOwner(*user, true));
  return ContainerRequest(container, image, VariablesOf(container));
}

TaskPaths ContainerPaths() {
  const fs::path root = kContainerFolder;
  return {root / supervisor::kReportFile, root / supervisor::kCheckpointsFolder,
          root / supervisor::kResumeFolder, root / supervisor::kOutputFolder};
}

json BindMount(const fs::path& from, const fs::path& to, bool read_only,
               const std::string& propagation) {
  json mount = {{"Type", "bind"},
                {"Source", from},
                {"Target", to.lexically_normal()},
                {"ReadOnly", read_only}};
  if (!propagation.empty()) mount["BindOptions"] = {{"Propagation", propagation}};
  return mount;
}

json LabelsOf(const Task& task) {
  return {{"drover.job", absl::StrCat(task.start().job_id())},
          {"drover.attempt", absl::StrCat(task.start().attempt_id())}};
}

}  // namespace drover::agent
