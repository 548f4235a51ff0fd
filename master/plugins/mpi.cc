// MPI: the host file, and how the launcher reaches the workers.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

constexpr char kHostfile[] = "/etc/mpi/hostfile";
constexpr char kSshRetryOption[] = "-o ConnectionAttempts=10";

// Upstream, MPIJob v1 runs commands in its workers through the Kubernetes API. These two scripts do
// the same over SSH, on a port of their own, and with the worker's environment.
constexpr char kKubexecScript[] = R"(#!/bin/sh
host=$1
shift
exec ssh -F /dev/null -p 22022 -i /etc/mpi/id_rsa -o BatchMode=yes -o LogLevel=error \
  -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectionAttempts=30 "$host" "$*"
)";
constexpr char kWorkerSshdScript[] = R"(#!/bin/sh
if [ -x /usr/sbin/sshd ]; then
  state=`mktemp -d` && mkdir -p /run/sshd 2>/dev/null
  { export -p; echo "cd '$PWD'"; echo 'eval "$SSH_ORIGINAL_COMMAND"'; } >"$state/enter"
  /usr/sbin/sshd -f /dev/null -p 22022 -h /etc/mpi/id_rsa -o PidFile=none -o StrictModes=no \
    -o AuthorizedKeysFile=/etc/mpi/authorized_keys -o PasswordAuthentication=no \
    -o KbdInteractiveAuthentication=no -o "ForceCommand=/bin/sh $state/enter" || exit
else
  echo "[drover] warning: the image has no /usr/sbin/sshd, so the launcher cannot enter" >&2
fi
exec "$@"
)";

// sshd starts a session without the container's variables. So a worker saves them when it starts,
// and Open MPI starts its daemon there through a script that restores them. What the session has
// set stays, unless the manifest names that variable, and search paths are joined. Open MPI's own
// list of variables to forward is of no use here, since mpirun then refuses -x.
constexpr char kSaveScript[] = R"(#!/bin/sh
export -p >/run/mpi-environment/saved
exec "$@"
)";
constexpr char kRestoreScript[] = R"(
if [ -r /run/mpi-environment/saved ]; then
  drover_session=`unset $drover_names LD_LIBRARY_PATH; export -p`
  drover_libraries=$LD_LIBRARY_PATH
  unset LD_LIBRARY_PATH
  command . /run/mpi-environment/saved
  drover_path=$PATH
  eval "$drover_session"
  [ "$PATH" = "$drover_path" ] || PATH=$PATH:$drover_path
  [ -z "$drover_libraries" ] ||
    export LD_LIBRARY_PATH="$drover_libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi
exec "$@"
)";

// Open MPI 4 and 5 have different names for a setting, and each ignores the other's.
void SetForOpenMpi(v1::Container& container, const char* name_in_4, const char* name_in_5,
                   const absl::AlphaNum& value) {
  SetVariable(container, absl::StrCat("OMPI_MCA_", name_in_4), value);
  // A value that the manifest sets under the Open MPI 5 name is kept.
  const std::string name = absl::StrCat("PRTE_MCA_", name_in_5);
  if (!HasVariable(container, name)) SetVariable(container, name, value);
}

void SetUnlessGiven(v1::Container& container, const std::string& name, const std::string& value) {
  if (!HasVariable(container, name)) SetVariable(container, name, value);
}

v1::Role* WorkerOf(Draft& draft) {
  return draft.Find(draft.dialect == Dialect::kTrainer ? "node" : "worker");
}

void ValidateMpi(Draft& draft, const Json& options) {
  RejectReservedVariables(draft,
                          {"OMPI_MCA_orte_default_hostfile", "OMPI_MCA_plm_rsh_args",
                           "OMPI_MCA_orte_keep_fqdn_hostnames", "OMPI_MCA_orte_set_default_slots"});
  if (draft.dialect == Dialect::kVolcano) {
    if (draft.Find(options["master"]) == nullptr)
      draft.at["plugins"]["mpi"].Error("there is no task " +
                                       Quote(options["master"].get<std::string>()) +
                                       "; name it with --master");
  } else if (draft.Find("launcher") == nullptr) {
    draft.at["runtimeRef"].Error("a runtime for MPI needs a replicated job named launcher");
  } else if (draft.trainer.value("numNodes", 1) > 1 && WorkerOf(draft) == nullptr) {
    draft.at["trainer"]["numNodes"].Error(
        "must be 1, since the runtime has no replicated job named node");
  }
}

void SetMpiHost(Draft& draft, const Json& options) {
  const v1::Role* worker = draft.Find(options["worker"]);
  if (worker == nullptr) return;
  for (v1::Container* container : ContainersOf(*draft.Find(options["master"])))
    SetVariable(*container, "MPI_HOST", absl::StrJoin(draft.Hosts(*worker), ","));
}

// Gives the nodes the variables that `trainer.env` has given the launcher.
void ShareTrainerVariables(Draft& draft, v1::Role& nodes) {
  const v1::Role* trainer = draft.Trainer();
  if (trainer == nullptr || trainer == &nodes) return;
  std::set<std::string> names;
  for (const Json& variable : draft.trainer.value("env", Json::array()))
    names.insert(variable["name"].get<std::string>());
  for (const v1::Variable& variable : trainer->container().variables()) {
    if (names.contains(variable.name())) *nodes.mutable_container()->add_variables() = variable;
  }
}

void EnforceMpiPolicy(Draft& draft, const Json& options) {
  if (draft.dialect == Dialect::kVolcano) return SetMpiHost(draft, options);
  v1::Role* nodes = WorkerOf(draft);
  if (nodes == nullptr) return;
  if (draft.trainer.contains("numNodes"))
    nodes->set_replicas(
        std::max(1, draft.trainer["numNodes"].get<int>() - (options["runLauncherAsNode"] ? 1 : 0)));
  // If the launcher is a node, the TrainJob's translation has treated the two alike.
  if (!options["runLauncherAsNode"]) ShareTrainerVariables(draft, *nodes);
}

int SlotsOfNode(Draft& draft, const Json& options) {
  const int slots = options["numProcPerNode"];
  const int gpus = draft.Trainer() != nullptr
                       ? static_cast<int>(draft.Trainer()->container().limits().slots())
                       : 0;
  return draft.trainer.value("numProcPerNode", slots == 1 ? std::max(gpus, 1) : slots);
}

std::vector<v1::File> HostFiles(Draft& draft, const Json& options, int slots) {
  std::vector<std::string> hosts;
  if (options["runLauncherAsNode"]) hosts = draft.Hosts(*draft.Find("launcher"));
  if (const v1::Role* worker = WorkerOf(draft))
    std::ranges::copy(draft.Hosts(*worker), std::back_inserter(hosts));
  std::string hostfile;
  std::string discovery = "#!/bin/sh\n";
  for (std::string& host : hosts) {
    if (draft.dialect == Dialect::kMpiV2)
      absl::StrAppend(&host, ".", draft.spec.workspace(), ".svc");
    absl::StrAppend(&hostfile, host, options["mpiImplementation"] == "OpenMPI" ? " slots=" : ":",
                    slots, "\n");
    absl::StrAppend(&discovery, "echo ", host,
                    draft.dialect == Dialect::kKubeflow ? absl::StrCat(":", slots) : "", "\n");
  }
  return {TextFile("hostfile", hostfile, 0444), TextFile("discover_hosts.sh", discovery, 0555)};
}

bool HasCommand(const v1::Role& role) {
  return !role.container().command().empty() || !role.container().args().empty();
}

void BuildForKubexec(Draft& draft, std::vector<v1::File> files) {
  const auto with_keys = [](const v1::Role& role, std::vector<v1::File> mounted) {
    std::ranges::copy(SshKeyFiles(role.container().run_as_user() == 0 ? "/root/.ssh" : ""),
                      std::back_inserter(mounted));
    return mounted;
  };
  v1::Role& launcher = *draft.Find("launcher");
  files.push_back(TextFile("kubexec.sh", kKubexecScript, 0555));
  MountFiles(launcher, "mpi-job-config", "/etc/mpi", with_keys(launcher, files), false);
  v1::Container& launcher_container = *launcher.mutable_container();
  SetForOpenMpi(launcher_container, "plm_rsh_agent", "plm_ssh_agent", "/etc/mpi/kubexec.sh");
  SetForOpenMpi(launcher_container, "orte_default_hostfile", "prte_default_hostfile", kHostfile);
  SetUnlessGiven(launcher_container, "I_MPI_HYDRA_BOOTSTRAP", "rsh");
  SetUnlessGiven(launcher_container, "I_MPI_HYDRA_BOOTSTRAP_EXEC", "/etc/mpi/kubexec.sh");
  v1::Role* worker = WorkerOf(draft);
  if (worker == nullptr) return;
  // Open MPI's daemons start each other, with the launcher's script.
  MountFiles(*worker, "mpi-job-config", "/etc/mpi",
             with_keys(*worker, {files.back(), TextFile("serve.sh", kWorkerSshdScript, 0555)}),
             false);
  v1::Container& container = *worker->mutable_container();
  container.add_wrapper("/etc/mpi/serve.sh");
  if (HasCommand(*worker)) return;
  for (const char* word : {"sleep", "365d"}) container.add_command(word);
}

void SetLauncherVariables(const Json& options, int slots, v1::Container& launcher) {
  if (options["mpiImplementation"] == "OpenMPI") {
    // With full names, Open MPI 5 does not find its own host in the file, and tries to enter it.
    if (options["runLauncherAsNode"])
      SetUnlessGiven(launcher, "PRTE_MCA_prte_keep_fqdn_hostnames", "false");
    SetForOpenMpi(launcher, "orte_keep_fqdn_hostnames", "prte_keep_fqdn_hostnames", "true");
    SetForOpenMpi(launcher, "orte_default_hostfile", "prte_default_hostfile", kHostfile);
    SetForOpenMpi(launcher, "plm_rsh_args", "plm_ssh_args", kSshRetryOption);
    SetForOpenMpi(launcher, "orte_set_default_slots", "prte_set_default_slots", slots);
  } else if (options["mpiImplementation"] == "Intel") {
    SetVariable(launcher, "I_MPI_HYDRA_HOST_FILE", kHostfile);
    SetVariable(launcher, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", kSshRetryOption);
    SetVariable(launcher, "I_MPI_PERHOST", slots);
  } else {
    SetVariable(launcher, "HYDRA_HOST_FILE", kHostfile);
    SetVariable(launcher, "HYDRA_LAUNCH_EXTRA_ARGS", kSshRetryOption);
  }
}

void GiveRanksTheirVariables(v1::Role& launcher, v1::Role& worker) {
  static const RE2 kShellName(R"([A-Za-z_]\w*)");
  std::set<std::string> names;
  for (const v1::Variable& variable : worker.container().variables()) {
    if (RE2::FullMatch(variable.name(), kShellName)) names.insert(variable.name());
  }
  const std::string restore =
      absl::StrCat("#!/bin/sh\ndrover_names='", absl::StrJoin(names, " "), "'", kRestoreScript);
  // The launcher needs the script too, since Open MPI may enter its own host by SSH.
  for (v1::Role* role : {&launcher, &worker})
    MountFiles(*role, "mpi-environment-scripts", "/etc/mpi-environment",
               {TextFile("save", kSaveScript, 0555), TextFile("restore", restore, 0555)}, false);
  v1::Volume& volume = *worker.mutable_pod()->add_volumes();
  volume.set_name("mpi-environment");
  volume.mutable_scratch();
  v1::VolumeMount& mount = *worker.mutable_container()->add_volume_mounts();
  mount.set_volume(volume.name());
  mount.set_path("/run/mpi-environment");
  worker.mutable_container()->add_wrapper("/etc/mpi-environment/save");
  SetUnlessGiven(*launcher.mutable_container(), "OMPI_MCA_orte_launch_agent",
                 "/etc/mpi-environment/restore orted");
  SetUnlessGiven(*launcher.mutable_container(), "PRTE_MCA_prte_launch_agent",
                 "/etc/mpi-environment/restore prted");
}

void BuildMpi(Draft& draft, const Json& options) {
  if (draft.dialect == Dialect::kVolcano) return;
  const int slots = SlotsOfNode(draft, options);
  if (draft.dialect == Dialect::kKubeflow)
    return BuildForKubexec(draft, HostFiles(draft, options, slots));
  v1::Role* launcher = draft.Find("launcher");
  v1::Role* worker = WorkerOf(draft);
  MountFiles(*launcher, "mpi-job-config", "/etc/mpi", HostFiles(draft, options, slots), false);
  SetLauncherVariables(options, slots, *launcher->mutable_container());
  for (v1::Role* role : {launcher, worker}) {
    if (role == nullptr) continue;
    MountFiles(*role, "mpi-ssh-auth", options["sshAuthMountPath"],
               SshKeyFiles(options["sshAuthMountPath"]), false);
    if (draft.dialect == Dialect::kMpiV2)
      SetVariable(*role->mutable_container(), "K_MPI_JOB_ROLE", role->name());
  }
  if (worker == nullptr) return;
  // Intel MPI and MPICH give every rank the launcher's variables by themselves.
  if (options["mpiImplementation"] == "OpenMPI") GiveRanksTheirVariables(*launcher, *worker);
  if (draft.dialect != Dialect::kMpiV2 || HasCommand(*worker)) return;
  for (const char* word : {"/usr/sbin/sshd", "-De"}) worker->mutable_container()->add_command(word);
}

}  // namespace

Plugin MpiPlugin() {
  return {
      .name = "mpi",
      .ml_policy = Schema::Object(
          {{"numProcPerNode", Schema::Integer().Min(1).Max(1e6).Default(1)},
           {"mpiImplementation", Schema::Enum({"OpenMPI", "Intel", "MPICH"}).Default("OpenMPI")},
           {"sshAuthMountPath", Schema::String().Default("/root/.ssh")},
           {"runLauncherAsNode", Schema::Boolean().Default(false)}}),
      .volcano_flags = {{"master", "master"}, {"worker", "worker"}, {"port", 22}},
      .volcano_needs = {"svc", "ssh"},
      .validate = ValidateMpi,
      .enforce_ml_policy = EnforceMpiPolicy,
      .build = BuildMpi};
}

}  // namespace drover::plugins
