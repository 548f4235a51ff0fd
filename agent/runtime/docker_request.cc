#include "agent/runtime/docker_request.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "agent/supervisor/protocol.h"

namespace drover::agent {
namespace {

using nlohmann::json;

constexpr char kInside[] = "/run/drover";

json Bind(const fs::path& from, const fs::path& to, bool read_only,
          const std::string& propagation = "") {
  json mount = {{"Type", "bind"},
                {"Source", from},
                {"Target", to.lexically_normal()},
                {"ReadOnly", read_only}};
  if (!propagation.empty()) mount["BindOptions"] = {{"Propagation", propagation}};
  return mount;
}

template <typename Strings>
json ArrayOf(const Strings& strings) {
  return std::vector<std::string>(strings.begin(), strings.end());
}

// Only paths that the agent made are mounted: single files, so that the task cannot swap them, and
// the folder around a checkpoint, since the checkpoint itself could have become a link.
json MountsOf(const Task& task, const TaskPaths& inside, const fs::path& work) {
  const v1::Start& start = task.start();
  const fs::path& folder = task.folder.path();
  const TaskPaths host = HostPaths(task);
  json mounts = {Bind(task.supervisor, fs::path(kInside) / "supervisor", true),
                 Bind(folder / AttemptFolder::kWorkFolder, work, false),
                 Bind(host.report, inside.report, false)};
  for (const char* name :
       {supervisor::kLogFile, supervisor::kStatusFile, supervisor::kControlFile}) {
    mounts.push_back(Bind(folder / name, fs::path(kInside) / name, false));
  }
  const std::string& propagation = start.checkpoint_storage().propagation();
  if (start.has_checkpoint_storage())
    mounts.push_back(Bind(host.checkpoints, inside.checkpoints, false, propagation));
  if (start.has_resume_from())
    mounts.push_back(Bind(host.resume_parent, inside.resume_parent, true, propagation));
  for (const v1::Mount& mount : start.container().mounts()) {
    mounts.push_back(Bind(mount.host_path(), work / mount.container_path(), mount.read_only(),
                          mount.propagation()));
  }
  return mounts;
}

void AddDevices(const Task& task, json& host) {
  const auto add = [&](const std::string& from, const std::string& to, const std::string& mode) {
    host["Devices"].push_back(
        {{"PathOnHost", from}, {"PathInContainer", to}, {"CgroupPermissions", mode}});
  };
  for (const v1::DeviceMount& device : task.start().container().devices()) {
    add(device.host_path(), device.container_path(), device.mode().empty() ? "rwm" : device.mode());
  }
  if (const std::string uuids = UuidsOf(task, "cuda"); !uuids.empty()) {
    host["DeviceRequests"].push_back(
        {{"Driver", "nvidia"},
         {"DeviceIDs", ArrayOf(absl::StrSplit(uuids, ','))},
         {"Capabilities", json::array({{"gpu", "compute", "utility"}})}});
  }
  // An AMD GPU is its own device files, and the compute interface that all of them share.
  std::set<fs::path> files;
  for (const v1::Device& gpu : task.gpus) {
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

json HostConfigOf(const Task& task) {
  const v1::Container& container = task.start().container();
  const v1::Resources& resources = task.start().resources();
  // The supervisor keeps the output, so the engine need not.
  json host = {{"LogConfig", {{"Type", "none"}}},
               {"Init", false},
               {"NetworkMode", container.network().empty() ? "bridge" : container.network()},
               {"CapAdd", ArrayOf(container.add_capabilities())},
               {"CapDrop", ArrayOf(container.drop_capabilities())}};
  if (container.shm_bytes() > 0) host["ShmSize"] = container.shm_bytes();
  if (resources.memory_bytes() > 0) host["Memory"] = host["MemorySwap"] = resources.memory_bytes();
  if (resources.cpu_millis() > 0) {
    host["CpuPeriod"] = 100'000;
    host["CpuQuota"] = resources.cpu_millis() * 100;
  }
  AddDevices(task, host);
  return host;
}

}  // namespace

json ContainerRequest(const Task& task) {
  const v1::Container& container = task.start().container();
  const fs::path root = kInside;
  const fs::path work =
      container.work_dir().empty() ? root / "work" : fs::path(container.work_dir());
  const TaskPaths inside = {root / "report", root / "checkpoints", root / "resume"};

  std::map<std::string, std::string> variables = VariablesOf(task, inside);
  // CUDA images set this to "all", which NVIDIA's runtime obeys where it is Docker's default.
  const std::string uuids = UuidsOf(task, "cuda");
  variables["NVIDIA_VISIBLE_DEVICES"] = uuids.empty() ? "void" : uuids;
  json environment = json::array();
  for (const auto& [name, value] : variables) environment.push_back(absl::StrCat(name, "=", value));

  json host = HostConfigOf(task);
  host["Mounts"] = MountsOf(task, inside, work);
  const Owner user = task.OtherUser().value_or(Owner{geteuid(), getegid()});
  return {{"Image", container.image()},
          {"Entrypoint", {root / "supervisor", root, absl::StrCat(task.spool_bytes), "--"}},
          {"Cmd", ArrayOf(container.command())},
          {"Env", environment},
          {"WorkingDir", work},
          {"User", absl::StrCat(user.uid, ":", user.gid)},
          {"StopSignal", "SIGTERM"},
          {"Labels",
           {{"drover.job", absl::StrCat(task.start().job_id())},
            {"drover.attempt", absl::StrCat(task.start().attempt_id())}}},
          {"HostConfig", host}};
}

}  // namespace drover::agent
