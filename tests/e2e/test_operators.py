"""What the operators' kinds do inside their containers."""

from manifests import apply, manifest, mpijob


def test_a_session_on_an_mpi_worker_gets_the_containers_variables(cluster, pods):
    # As sshd does, the worker starts the daemon's command with few variables.
    session = """env -i HOME=/session TZ=session PATH=/bin LD_LIBRARY_PATH=/mpi \
        /etc/mpi-environment/restore sh -c 'echo "$WORDS|$HOME|$TZ|$LD_LIBRARY_PATH"'; sleep 999"""
    values = {"WORDS": "it's a\n$b", "TZ": "UTC", "LD_LIBRARY_PATH": "/cuda"}
    env = [{"name": name, "value": value} for name, value in values.items()]
    roles = {
        "Launcher": pods.role("echo $OMPI_MCA_orte_launch_agent; sleep 999", "mpi"),
        "Worker": pods.role(session, "mpi", env=env),
    }
    ref = apply(cluster, mpijob("v2beta1", "session", roles))
    cluster.await_log(ref, "/etc/mpi-environment/restore orted")
    cluster.await_log(ref, "|/session|")
    assert cluster.logs(ref, 1) == "it's a\n$b|/session|UTC|/mpi:/cuda\n"
    cluster.cli("delete", "mpijob/session")


def test_only_the_first_paddle_worker_has_its_own_address_as_the_master(cluster, pods):
    workers = pods.role('echo "$PADDLE_MASTER" | sed "s/$DROVER_ADDRESS/own/"', "paddle", 2)
    spec = {"paddleReplicaSpecs": {"Worker": workers}}
    ref = apply(cluster, manifest("kubeflow.org/v1", "PaddleJob", "row", spec=spec))
    cluster.complete(ref)
    assert [cluster.logs(ref, rank) for rank in (0, 1)] == ["own:36543\n", "row-worker-0:36543\n"]
