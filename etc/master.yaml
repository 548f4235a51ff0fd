# drover-master's settings. The values that are commented out are the defaults, unless they are
# marked as examples. `drover-master --check` prints what is in effect.

# With this socket, PostgreSQL knows the master by its Unix user.
db:
  host: /var/run/postgresql
  name: drover
  user: drover
  # Examples, for another machine. The password can also come from DROVER_DB_PASSWORD.
  # password: example
  # ssl_mode: verify-full
  # ssl_root_cert: /etc/drover/postgres-ca.crt

bind_address: 0.0.0.0
# port: 8443
# grpc_port: 8081
# proxy_port: 8082
# Every master's name, as agents and users know it. The default is this host's. An example:
# addresses: [master-1.example.org, master-2.example.org]

# `drover-master --init` makes the keys and certificates that are named below, in this folder.
root: /var/lib/drover
cache:
  cache_dir: /var/cache/drover

security:
  tls:
    cert: master.crt
    key: master.key
  secret_key_file: secret.key
  authz:
    # With basic, users see all work and change only their own.
    type: rbac
  # Who tasks run as until their owner is linked to a Unix user.
  default_task: {uid: 65534, gid: 65534}
  # What users' tasks may have of their nodes. An example:
  # allow:
  #   - {read_only_host_paths: [/mnt/datasets], host_paths: ["/home/{user}"]}

# A folder that every agent reaches under the same path.
checkpoint_storage:
  type: shared_fs
  host_path: /mnt/shared
  storage_path: checkpoints
  # save_experiment_best: 0
  # save_trial_best: 1
  # save_trial_latest: 1

# For manifests, where claims are folders. An example:
# volume_root: /mnt/shared/volumes

# Without a schedule, nothing is deleted. An example:
# retention_policy: {schedule: "0 3 * * *", log_retention_days: 90}

# Pods get addresses from this range, which must not be in use on your network.
# task_network:
#   range: 10.213.0.0/20

# Refuse a job that no agent of its pool could run, instead of queueing it.
# launch_error: true

resource_manager:
  type: agent
  require_authentication: true
  client_ca: authority.crt
  client_ca_key: authority.key
  scheduler:
    # fair_share, shortest_first, priority or round_robin
    type: fair_share
    # best, worst or packed
    # fitting_policy: best
    # allow_heterogeneous_fits: false
    # With user, more jobs do not buy a larger share.
    # share_by: user
    # An example:
    # per_user: {cap: 16}

resource_pools:
  - pool_name: default
    # Raise this where a network can be down for longer, and a restart is costly.
    # agent_reconnect_wait: 5m
    # quarantine_limit: 0.34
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
