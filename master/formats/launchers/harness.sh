# shellcheck shell=bash
# Starts a trial with the variables, files and steps that Determined's package expects.
set -e
python=${DET_PYTHON_EXECUTABLE:=python3}
own=/run/determined
mkdir -p $own/info $own/train/logs $own/train/model
ln -sf /proc/$$/fd/1 $own/train/logs/stdout.log
ln -sf /proc/$$/fd/2 $own/train/logs/stderr.log
# Checkpoints take their copy of the code from there.
mounts=()
while read -r _ point _; do
  [[ $point != "$PWD"/* ]] || mounts+=("--exclude=.${point#"$PWD"}")
done </proc/self/mounts
tar -c "${mounts[@]}" . | tar -xC $own/train/model

if ! "$python" -c 'import importlib.util as u; exit(not u.find_spec("determined"))'; then
  [[ -z ${DET_SKIP_PIP_INSTALL:-} ]] || { echo "the package determined is missing" && exit 1; }
  export PYTHONUSERBASE=$own/pythonuserbase PATH=$own/pythonuserbase/bin:$PATH
  # That folder is this task's own, so the system's packages are safe.
  PIP_BREAK_SYSTEM_PACKAGES=1 "$python" -m pip install --quiet --user \
    --find-links /opt/determined/wheels determined==0.38.1 tensorboard
fi

find_determined_master $own

slots=${DROVER_SLOTS%.*}
ids=
for ((slot = 0; slot < slots; ++slot)); do ids+=${ids:+,}$slot; done
# Tasks may share their node's network, and its /tmp, where the allocation names a socket.
# But workers that are started through SSH look for the first task's name on their own node.
run=$DROVER_ATTEMPT-$$
[[ -z ${DROVER_SSH_KEY:-} || -z ${DROVER_CHIEF_PORT:-} ]] || run=$DROVER_CHIEF_PORT
if [[ -n ${DROVER_CHIEF_PORT:-} ]]; then
  ports=("$DROVER_CHIEF_PORT" $((DROVER_CHIEF_PORT - 2000)) $((DROVER_CHIEF_PORT - 4000)))
else
  mapfile -t ports < <("$python" -Sc 'import socket
for each in [socket.socket() for _ in range(3)]: each.bind(("", 0)); print(each.getsockname()[1])')
fi
export DET_PYTHON_EXECUTABLE DET_ALLOCATION_ID=$DET_TASK_ID.$run DET_TASK_TYPE=TRIAL \
  DET_CLUSTER_ID=drover DET_AGENT_ID=$DROVER_AGENT DET_SLOT_IDS="[$ids]" \
  DET_RESOURCES_ID=$DROVER_RANK DET_CONTAINER_ID=$DROVER_RANK DET_RESOURCES_TYPE=docker-container \
  DET_SESSION_TOKEN=$DROVER_TASK_TOKEN DET_USER=${DET_USER:-job/$DROVER_JOB_ID} \
  DET_TRIAL_ID=$DROVER_JOB_ID DET_EXPERIMENT_ID=$DROVER_EXPERIMENT_ID DET_TRIAL_SEED=$DROVER_SEED \
  DET_HPARAMS=$DROVER_HPARAMS DET_TRIAL_RUN_ID=$DROVER_ATTEMPT DET_STEPS_COMPLETED=0 \
  DET_EXPERIMENT_CONFIG=${DET_EXPERIMENT_CONFIG/@DROVER_CHECKPOINT_DIR@/"$DROVER_CHECKPOINT_DIR"} \
  C10D_PORT=${ports[0]} INTER_TRAIN_PROCESS_COMM_PORT_1=${ports[1]} \
  INTER_TRAIN_PROCESS_COMM_PORT_2=${ports[2]}
[[ -z ${NCCL_SOCKET_IFNAME:-} ]] || export DET_INTER_NODE_NETWORK_INTERFACE=$NCCL_SOCKET_IFNAME
# By itself, the package gives up on a master that answers that it cannot serve yet.
patient='{"total": 30, "backoff_factor": 0.2, "allowed_methods": false, "status_forcelist": [429, 503]}'
export DET_RETRY_CONFIG=${DET_RETRY_CONFIG:-$patient}
if [[ -n ${DROVER_LATEST_CHECKPOINT:-} ]]; then
  export DET_LATEST_CHECKPOINT=${DROVER_LATEST_CHECKPOINT##*/} DET_STEPS_COMPLETED=$DROVER_LATEST_STEP
  link=$DROVER_CHECKPOINT_DIR/$DET_LATEST_CHECKPOINT
  ln -sT "$DROVER_LATEST_CHECKPOINT" "$link" 2>/dev/null || [[ -L $link ]]
fi

# The package puts TensorBoard's files under the cluster's identifier.
ln -sT . "$DROVER_CHECKPOINT_DIR/$DET_CLUSTER_ID" 2>/dev/null || true

"$python" -m determined.exec.prep_container --resources --rendezvous
# shellcheck source=/dev/null
[[ ! -f startup-hook.sh ]] || source ./startup-hook.sh

if [[ -n ${DROVER_SSH_KEY:-} && -n ${DROVER_CHIEF_PORT:-} ]]; then
  export DTRAIN_SSH_PORT=$((DROVER_CHIEF_PORT - 6000))
  mkdir -p $own/ssh/bin
  printf '#!/bin/sh\nexec %s -i %s %s "$@"\n' "$(command -v ssh)" $own/ssh/key \
    '-o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -o LogLevel=ERROR' >$own/ssh/bin/ssh
  chmod +x $own/ssh/bin/ssh
  PATH=$own/ssh/bin:$PATH
  prepare_sshd $own/ssh
fi

# The package hears of a stop from the master, so its process group must not get the SIGTERM.
set +e -m
trap : TERM
"$DET_PYTHON_EXECUTABLE" -m determined.exec.launch </dev/null &
child=$!
set +m
while wait $child; code=$?; kill -0 $child 2>/dev/null; do :; done
rm -rf "/tmp/tensorboard-$DET_ALLOCATION_ID"-* "/tmp/pid_server-$DET_ALLOCATION_ID"
exit $code
