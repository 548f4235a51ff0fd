#include "master/admission/host_access_policy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include "common/base/text.h"
#include "common/model/bucket.h"
#include "common/model/pod.h"
#include "master/formats/kubernetes/overrides.h"

namespace drover::admission {
namespace {

// Without a credential, an agent sends its own bearer token, which opens other buckets too.
bool SendsTokenElsewhere(const v1::Bucket& bucket) {
  static const RE2 kOwnHost(
      R"(gcs (https://[\w.-]+\.googleapis\.com)?|)"
      R"(azure https://[\w.-]+\.blob\.core\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn))");
  return bucket.kind() != "s3" && bucket.credential().data().empty() &&
         !RE2::FullMatch(bucket.kind() + " " + bucket.endpoint(), kOwnHost);
}

constexpr char kNoNewPrivileges[] = "no-new-privileges";

bool SharesMounts(const std::string& propagation) { return propagation.ends_with("shared"); }

}  // namespace

HostAccessPolicy::HostAccessPolicy(const config::MasterConfig& config, const auth::Caller& caller,
                                   const std::string& workspace, std::optional<v1::UnixUser> own)
    : caller_(caller), workspace_(workspace), own_(std::move(own)) {
  const Json& security = config.settings["security"];
  if (!security.contains("allow")) return;
  for (const Json& entry : security["allow"]) {
    const auto covers = [&](const char* key, const std::string& name) {
      return !entry.contains(key) || std::count(entry[key].begin(), entry[key].end(), name) > 0;
    };
    if (covers("users", caller.name) && covers("workspaces", workspace)) entries_.push_back(&entry);
  }
}

bool HostAccessPolicy::Allows(const char* key, const std::string& value) const {
  const auto matches = [&](const Json& given) {
    if (given.is_boolean()) return given.get<bool>();
    const std::string pattern =
        absl::StrReplaceAll(absl::StripSuffix(given.get<std::string>(), "/"),
                            {{"{user}", caller_.name}, {"{workspace}", workspace_}});
    // With the second flag, no wildcard stands for "..".
    return fnmatch(pattern.c_str(), std::string(absl::StripSuffix(value, "/")).c_str(),
                   FNM_PATHNAME | FNM_PERIOD) == 0;
  };
  return caller_.rights->admin() || std::ranges::any_of(entries_, [&](const Json* entry) {
           return entry->contains(key) &&
                  std::any_of((*entry)[key].begin(), (*entry)[key].end(), matches);
         });
}

absl::Status HostAccessPolicy::Require(const char* key, const std::string& value,
                                       absl::string_view what) const {
  if (Allows(key, value)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(what, value.empty() ? "" : " " + Quote(value),
                                                  " is not allowed; an admin can allow it with ",
                                                  key, " in security.allow"));
}

// A path is never allowed for being below another: a task that can write there could put a link in
// its place.
absl::Status HostAccessPolicy::CheckPath(const std::string& path, bool read_only) const {
  if (read_only && Allows("read_only_host_paths", path)) return absl::OkStatus();
  return Require("host_paths", path, read_only ? "the host path" : "writing to the host path");
}

absl::Status HostAccessPolicy::CheckStorage(const v1::CheckpointStorage& storage) const {
  if (storage.has_bucket()) {
    if (SendsTokenElsewhere(storage.bucket()))
      RETURN_IF_ERROR(Require("privileged", "", "sending a node's cloud token to another server"));
    return Require("buckets", UrlOf(storage.bucket()), "the bucket");
  }
  if (SharesMounts(storage.propagation()))
    RETURN_IF_ERROR(Require("privileged", "", "a shared mount"));
  return CheckPath(storage.host_path(), /*read_only=*/false);
}

absl::Status HostAccessPolicy::CheckContainer(const v1::Container& container,
                                              const v1::Pod& pod) const {
  bool privileged = container.privileged();
  for (const v1::Mount& mount : container.mounts()) {
    RETURN_IF_ERROR(CheckPath(mount.host_path(), mount.read_only()));
    privileged = privileged || SharesMounts(mount.propagation());
  }
  for (const v1::VolumeMount& mount : container.volume_mounts()) {
    for (const v1::Volume& volume : pod.volumes()) {
      if (volume.name() == mount.volume() && volume.has_host())
        RETURN_IF_ERROR(CheckPath(volume.host().path(), mount.read_only()));
      // A running task could put a link in its place just before Docker mounts it.
      if (volume.name() == mount.volume() && !volume.has_files() && !mount.sub_path().empty())
        RETURN_IF_ERROR(Require("privileged", "", "subPath in a volume that tasks can write to"));
    }
    privileged = privileged || SharesMounts(mount.propagation());
  }
  for (const v1::DeviceMount& device : container.devices())
    RETURN_IF_ERROR(Require("devices", device.host_path(), "the device"));
  for (const std::string& name : container.add_capabilities())
    RETURN_IF_ERROR(Require("capabilities",
                            std::string(absl::StripPrefix(absl::AsciiStrToUpper(name), "CAP_")),
                            "the capability"));
  if (const std::string& network = container.network(); !network.empty() && network != "none")
    RETURN_IF_ERROR(Require("networks", network, "the network"));
  for (const std::string& option : container.security_options())
    privileged = privileged || option != kNoNewPrivileges;
  return privileged
             ? Require("privileged", "", "a privileged or unconfined container, or a shared mount,")
             : absl::OkStatus();
}

absl::Status HostAccessPolicy::CheckPod(const v1::Pod& pod) const {
  // The agent makes a missing one, mounted or not.
  for (const v1::Volume& volume : pod.volumes()) {
    if (volume.has_host())
      RETURN_IF_ERROR(CheckPath(volume.host().path(), volume.host().type() != "Claim"));
  }
  if (pod.host_pid() || pod.host_ipc())
    RETURN_IF_ERROR(Require("privileged", "", "hostPID or hostIPC"));
  if (pod.host_network() ||
      std::any_of(pod.ports().begin(), pod.ports().end(),
                  [](const v1::PublishedPort& port) { return port.host_port() != 0; }))
    RETURN_IF_ERROR(CheckHostNetwork());
  const auto foreign = [&](uint32_t group) { return own_ && group != own_->gid(); };
  if ((pod.has_fs_group() && foreign(pod.fs_group())) ||
      std::any_of(pod.groups().begin(), pod.groups().end(), foreign))
    return Require("any_user", "", "another Unix group than one's own");
  return absl::OkStatus();
}

absl::Status HostAccessPolicy::CheckUser(v1::Container& container) const {
  bool other = container.has_user();
  if (own_) {
    other = (container.has_user() &&
             (container.user().uid() != own_->uid() || container.user().gid() != own_->gid())) ||
            (container.has_run_as_user() && container.run_as_user() != own_->uid()) ||
            (container.has_run_as_group() && container.run_as_group() != own_->gid());
    if (!container.has_user()) *container.mutable_user() = *own_;
    // Otherwise a set-user-ID program in the image would make it root.
    if (container.security_options().empty() && !Allows("any_user"))
      container.add_security_options(kNoNewPrivileges);
  }
  return other ? Require("any_user", "", "another Unix user than one's own") : absl::OkStatus();
}

absl::Status HostAccessPolicy::Enforce(v1::Role& role) const {
  RETURN_IF_ERROR(CheckPod(role.pod()));
  ASSIGN_OR_RETURN(const Json overrides,
                   formats::kubernetes::ReadOverrides(role.container().pod_spec_json()));
  if (!formats::kubernetes::OnlySelectsNodesOrLabels(overrides))
    RETURN_IF_ERROR(
        Require("privileged", "", "a pod_spec that does more than choose nodes and add labels"));
  for (v1::Container* container : ContainersOf(role)) {
    RETURN_IF_ERROR(CheckContainer(*container, role.pod()));
    RETURN_IF_ERROR(CheckUser(*container));
  }
  return absl::OkStatus();
}

}  // namespace drover::admission
