# drover-master's settings. The values that are commented out are the defaults, unless they are
# marked as examples. `drover-master --check` prints what is in effect.

db:
  host: localhost
  # port: 5432
  name: drover
  user: drover
  # The password can also come from DROVER_DB_PASSWORD.
  # password: example
  # ssl_mode: disable

# Agents on other machines need another address. Traffic is not encrypted.
# bind_address: 127.0.0.1
# port: 8080
# grpc_port: 8081

# A folder that every agent reaches under the same path.
checkpoint_storage:
  type: shared_fs
  host_path: /mnt/shared
  storage_path: checkpoints
  # save_experiment_best: 0
  # save_trial_best: 1
  # save_trial_latest: 1

# For manifests: where claims are folders, and the key that secrets are sealed with. Examples:
# volume_root: /mnt/shared/volumes
# security:
#   secret_key_file: /etc/drover/secret.key

# Pods get addresses from this range, which must not be in use on your network.
# task_network:
#   range: 10.213.0.0/20

# Refuse a job that no agent of its pool could run, instead of queueing it.
# launch_error: true

resource_manager:
  type: agent
  scheduler:
    # fair_share, priority or round_robin
    type: fair_share
    # best, worst or packed
    # fitting_policy: best
    # allow_heterogeneous_fits: false
    # With user, more jobs do not buy a larger share.
    # share_by: job
    # An example:
    # per_user: {cap: 16}

resource_pools:
  - pool_name: default
    # Raise this where a network can be down for longer, and a restart is costly.
    # agent_reconnect_wait: 25s
    # max_aux_containers_per_agent: 100
    # An example:
    # queues:
    #   - {name: research, deserved: 48}
    #   - {name: serving, guarantee: 8, cap: 16}

task_container_defaults:
  # shm_size_bytes: 4294967296
  # network_mode: bridge
  # Seconds that a trial has between SIGTERM and SIGKILL.
  # preemption_timeout: 3600
  # An example:
  # image: {cuda: example/train:cuda, cpu: example/train:cpu}
