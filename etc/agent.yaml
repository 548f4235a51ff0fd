# drover-agent's settings. The values that are commented out are the defaults.
# `drover-agent --help` lists every key, and `drover-agent --check` prints what is in effect.

master_host: 127.0.0.1
# master_grpc_port: 8081

# From `drover-master --create-agent-token NAME`.
agent_token_file: /etc/drover/agent.token

# resource_pool: default
# slot_type: auto

# Examples of what jobs select a node by:
# labels: {rack: r7}
# taints: [team=vision]
# resources: {rdma: 4}

# On a local disk. Docker must see it under the same path.
# state_dir: /var/lib/drover-agent
# log_spool_limit: 1GiB

docker:
  # enabled: true
  # socket: /var/run/docker.sock

# Jobs without an image run directly on this host, as the agent's user.
process:
  # enabled: false
