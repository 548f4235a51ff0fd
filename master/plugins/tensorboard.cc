// A TensorBoard beside a job, which stays when the job has finished.

#include <string>
#include <tuple>
#include <vector>

#include "common/base/text.h"
#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

constexpr char kTensorboard[] = "tensorboard";

void AddTensorboard(Draft& draft, const Json& options) {
  const std::string logdir = options["logdir"];
  const v1::Role first = draft.spec.roles(0);
  v1::Volume volume;
  v1::VolumeMount mount;
  for (const v1::VolumeMount& pod_mount : first.container().volume_mounts()) {
    for (const v1::Volume& pod_volume : first.pod().volumes()) {
      if (pod_volume.name() == pod_mount.volume() &&
          (pod_volume.has_claim() || pod_volume.has_host()) &&
          (logdir + "/").starts_with(pod_mount.path() + "/"))
        std::tie(volume, mount) = std::tie(pod_volume, pod_mount);
    }
  }
  v1::Role& role = *draft.spec.add_roles();
  role.set_name(kTensorboard);
  // TensorBoard must be able to read what the tasks write. Unless the log folder is on a shared
  // volume already, every role mounts a volume claim of the job's own there.
  const bool shared = !volume.name().empty();
  if (!shared) {
    volume.set_name("tensorboard-logs");
    volume.set_own_claim(kTensorboard);
    mount.set_volume(volume.name());
    mount.set_path(logdir);
  }
  for (v1::Role& other : *draft.spec.mutable_roles()) {
    if (shared && &other != &role) continue;
    *other.mutable_pod()->add_volumes() = volume;
    *other.mutable_container()->add_volume_mounts() = mount;
  }

  role.set_outlives_job(true);
  *role.mutable_placement()->mutable_tolerations() = first.placement().tolerations();
  AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_FAILED, v1::ACTION_IGNORE);
  AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_LOST, v1::ACTION_RESTART_TASK);
  v1::Pod& pod = *role.mutable_pod();
  pod.set_hostname(draft.name + "-tensorboard");
  pod.set_host_network(first.pod().host_network());
  *pod.mutable_pull_secrets() = first.pod().pull_secrets();
  if (!pod.host_network()) pod.add_ports()->set_container_port(6006);
  v1::Container& container = *role.mutable_container();
  container.set_name(kTensorboard);
  container.set_image(options.value("image", first.container().image()));
  for (const std::string& word :
       std::vector<std::string>{kTensorboard, "--logdir", Verbatim(logdir), "--host", "0.0.0.0"})
    container.add_command(word);
}

void ShowTensorboard(const v1::GetJobResponse& job, Json& status) {
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.role() == kTensorboard && !attempt.has_exit() && attempt.port() != 0)
      status[kTensorboard] = "http://" + HostAndPort(attempt.host(), attempt.port());
  }
}

}  // namespace

Plugin TensorboardPlugin() {
  return {.name = kTensorboard, .build = AddTensorboard, .status = ShowTensorboard};
}

}  // namespace drover::plugins
