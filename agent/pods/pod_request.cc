#include "agent/pods/pod_request.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "agent/pods/volumes.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using nlohmann::json;

// Expands references to variables for one container, and enforces the size limits on each value and
// on their total.
class Expander {
 public:
  explicit Expander(Environment base) : variables_(std::move(base)) {}

  absl::StatusOr<std::string> CheckSize(const std::string& what, std::string text) {
    bytes_ += text.size();
    if (text.size() <= limits::kVariableBytes && bytes_ <= limits::kResolvedBytes && IsText(text))
      return text;
    return Invalid(what, " is too long, or is not text");
  }
  std::string operator()(const std::string& text) const {
    return Expand(text, variables_, limits::kVariableBytes);
  }

  absl::Status Define(const v1::Variable& variable) {
    ASSIGN_OR_RETURN(std::string value, CheckSize("the variable " + variable.name(),
                                                  variable.has_value() ? variable.value().data()
                                                                       : (*this)(variable.text())));
    variables_[variable.name()] = std::move(value);
    return absl::OkStatus();
  }
  const Environment& variables() const { return variables_; }

 private:
  Environment variables_;
  size_t bytes_ = 0;
};

absl::StatusOr<json> CommandOf(const v1::Container& container, const json& image,
                               Expander& expand) {
  json command = ArrayOf(container.wrapper());
  const auto append_from_image = [&](const char* key) {
    for (const json& word : image.value(key, json())) command.push_back(word);
  };
  if (container.command().empty()) append_from_image("Entrypoint");
  if (container.command().empty() && container.args().empty()) append_from_image("Cmd");
  for (const auto* words : {&container.command(), &container.args()}) {
    for (const std::string& word : *words) {
      ASSIGN_OR_RETURN(command.emplace_back(), expand.CheckSize("an argument", expand(word)));
    }
  }
  if (std::ssize(command) == container.wrapper_size())
    return Invalid("neither the container nor its image has a command");
  return command;
}

absl::StatusOr<std::string> DockerUserOf(const v1::Container& container, const json& image) {
  std::string user = container.has_user()
                         ? absl::StrCat(container.user().uid(), ":", container.user().gid())
                         : image.value("User", "");
  if (container.has_run_as_user()) user = absl::StrCat(container.run_as_user());
  const std::string name = user.substr(0, user.find(':'));
  if (container.has_run_as_group())
    user = absl::StrCat(name.empty() ? "0" : name, ":", container.run_as_group());
  if (uint32_t uid = 0; container.refuse_root() && (!absl::SimpleAtoi(name, &uid) || uid == 0))
    return Invalid("runAsNonRoot is set, and its user ", Quote(name.empty() ? "root" : name),
                   " is not a number above 0");
  return user;
}

void JoinSandbox(const TaskContainer& container, json& host) {
  const v1::Pod& pod = container.task.start().pod();
  const v1::Container& spec = container.spec();
  const std::string sandbox = "container:" + SandboxName(container.task);
  host.erase("ShmSize");
  host.update({{"NetworkMode", sandbox},
               {"IpcMode", pod.host_ipc() ? "host" : sandbox},
               {"PidMode", pod.host_pid()     ? "host"
                           : pod.share_pids() ? sandbox
                                              : ""},
               {"Privileged", spec.privileged()},
               {"ReadonlyRootfs", spec.read_only_root()},
               {"SecurityOpt", ArrayOf(spec.security_options())}});
  if (spec.cpu_request_millis() > 0)
    host["CpuShares"] = std::clamp<int64_t>(spec.cpu_request_millis() * 1024 / 1000, 2, 262144);
  if (pod.has_fs_group()) host["GroupAdd"].push_back(absl::StrCat(pod.fs_group()));
  for (const uint32_t group : pod.groups()) host["GroupAdd"].push_back(absl::StrCat(group));
}

}  // namespace

std::string SandboxName(const Task& task) { return task.name + ".sandbox"; }

fs::path HostsPath(const Task& task) { return task.folder.path() / supervisor::kHostsFile; }

// Checkpoints are on shared storage, so their folder is made world-writable only if it cannot be
// given to a numeric user.
void GrantWriteAccess(const Task& task, const std::string& user) {
  chmod((task.folder.path() / supervisor::kWorkFolder).c_str(), 0777);
  if (user.empty() || user == "root") return;
  const auto grant = [&](const fs::path& folder) {
    if (uint32_t uid = 0; !absl::SimpleAtoi(user.substr(0, user.find(':')), &uid) ||
                          lchown(folder.c_str(), uid, -1) != 0)
      ChangeMode(Fd(AT_FDCWD), folder, 0777).IgnoreError();
  };
  if (task.start().has_checkpoint_storage()) grant(HostPaths(task).checkpoints);
  if (task.start().has_files()) grant(HostPaths(task).output);
}

absl::StatusOr<LaunchSpec> ResolveLaunchSpec(const TaskContainer& container, Environment base,
                                             const json& image) {
  Expander expand(std::move(base));
  for (const v1::Variable& variable : container.spec().variables())
    RETURN_IF_ERROR(expand.Define(variable));
  ASSIGN_OR_RETURN(const json command, CommandOf(container.spec(), image, expand));
  return LaunchSpec{expand.variables(), command};
}

absl::StatusOr<json> SandboxRequest(const Task& task) {
  const v1::Pod& pod = task.start().pod();
  const v1::Container& container = task.start().container();
  // A pod uses the host's network only if its own spec asks for that, and not because the
  // container's `network` is "host".
  const bool own_network = !container.network().empty() && container.network() != "host";
  json host = {
      {"LogConfig", {{"Type", "none"}}},
      {"Init", false},
      {"CapDrop", {"ALL"}},
      {"NetworkMode", pod.host_network() ? "host"
                      : own_network      ? container.network()
                                         : "bridge"},
      {"IpcMode", "shareable"},
      {"ShmSize", container.shm_bytes()},
      {"Sysctls", std::map<std::string, std::string>(pod.sysctls().begin(), pod.sysctls().end())},
      {"Mounts", {BindMount(task.supervisor, supervisor::kContainerProgram, true)}}};
  json request = {{"Image", container.image()},
                  {"Entrypoint", {supervisor::kContainerProgram, "--hold"}},
                  {"User", "65534:65534"},
                  {"WorkingDir", "/"},
                  {"Env", {"NVIDIA_VISIBLE_DEVICES=void"}},
                  {"StopSignal", "SIGTERM"},
                  {"Healthcheck", {{"Test", {"NONE"}}}},
                  {"Labels", LabelsOf(task)}};
  if (!pod.host_network())
    request["Hostname"] =
        task.start().has_pod() ? pod.hostname() : container.environment().at("DROVER_HOSTNAME");
  for (const v1::PublishedPort& port : pod.ports()) {
    const std::string inside =
        absl::StrCat(port.container_port(), "/", port.protocol().empty() ? "tcp" : port.protocol());
    request["ExposedPorts"][inside] = json::object();
    host["PortBindings"][inside].push_back(
        {{"HostIp", port.host_address()}, {"HostPort", absl::StrCat(port.host_port())}});
  }
  for (const v1::Volume& volume : pod.volumes()) {
    if (!volume.scratch().in_memory()) continue;
    v1::VolumeMount mount;
    mount.set_volume(volume.name());
    mount.set_path("/run/drover/memory/" + volume.name());
    ASSIGN_OR_RETURN(host["Mounts"].emplace_back(), MountOf(task, mount, {}));
  }
  request["HostConfig"] = host;
  return request;
}

absl::StatusOr<json> PodContainerRequest(const TaskContainer& container, const json& image) {
  const json hosts = BindMount(HostsPath(container.task), "/etc/hosts", false);
  if (!container.task.start().has_pod()) {
    ASSIGN_OR_RETURN(json request, StandaloneContainerRequest(container, image));
    request["HostConfig"]["NetworkMode"] = "container:" + SandboxName(container.task);
    request["HostConfig"]["Mounts"].push_back(hosts);
    return request;
  }
  const v1::Container& spec = container.spec();
  ASSIGN_OR_RETURN(const LaunchSpec launch,
                   ResolveLaunchSpec(container, VariablesOf(container), image));
  json request = ContainerRequest(container, image, launch.variables);
  request["Cmd"] = launch.command;
  ASSIGN_OR_RETURN(request["User"], DockerUserOf(spec, image));
  GrantWriteAccess(container.task, request["User"]);
  if (!spec.start_dir().empty() || container.task.start().context_digest().empty())
    request["WorkingDir"] = spec.start_dir();
  request["Healthcheck"] = {{"Test", {"NONE"}}};

  json& host = request["HostConfig"];
  JoinSandbox(container, host);
  // A volume takes the place of whatever the cluster's defaults mount there.
  std::map<std::string, json> mounts = {{"/etc/hosts", hosts}};
  const auto add = [&](const json& mount) {
    mounts[(fs::path(mount["Target"].get<std::string>()) / "").lexically_normal().parent_path()] =
        mount;
  };
  std::ranges::for_each(std::exchange(host["Mounts"], json::array()), add);
  for (const v1::VolumeMount& mount : spec.volume_mounts()) {
    ASSIGN_OR_RETURN(const json docker_mount, MountOf(container.task, mount, launch.variables));
    add(docker_mount);
  }
  for (const auto& mount : mounts) host["Mounts"].push_back(mount.second);
  return request;
}

}  // namespace drover::agent
