"""One who asks too much is held back, and the others carry on."""

import contextlib
import json
import queue
import resource
import socket
import subprocess

import grpc
import pytest
from drover.v1 import agent_pb2, agent_pb2_grpc, api_pb2
from harness import PATIENCE, report, until_exists, wait_until
from rpc import Api, Code, connect, spec


@pytest.fixture
def crowd(new_cluster):
    """A cluster, and the API as the one who floods it."""
    cluster = new_cluster()
    return cluster, Api(cluster, cluster.add_user("eve").token)


def others_carry_on(cluster):
    # On a crowded machine, the command may give up on connecting.
    wait_until(lambda: cluster.run("echo fine", check=False).stdout == "fine\n")
    wait_until(lambda: "job/" in cluster.cli("list", "jobs", check=False).stdout)


@contextlib.contextmanager
def locked(cluster, table):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(cluster.psql(), cwd=cluster.server_dir, **pipes) as session:
        print(f"BEGIN; LOCK drover.{table}; SELECT 1;", file=session.stdin, flush=True)
        session.stdout.readline()
        yield


def test_reads_that_hang_take_only_their_own_users_share_of_the_database(crowd):
    cluster, eve = crowd
    with locked(cluster, "notes"):
        request = api_pb2.ListNotesRequest()
        calls = [eve.stub.ListNotes.future(request, metadata=eve.metadata) for _ in range(200)]
        wait_until(lambda: sum(call.done() for call in calls) >= 200 - 64)
        waiting = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
                     WHERE NOT granted AND datname = current_database()"""
        assert cluster.sql(waiting) == "4"
        others_carry_on(cluster)
    codes = [call.code() for call in calls]
    assert set(codes) == {Code.OK, Code.UNAVAILABLE} and codes.count(Code.OK) <= 64
    eve("ListNotes")


@pytest.mark.parametrize(("limit", "references"), [(500, ["job/1"]), (16, [])])
def test_streams_are_counted_for_each_user(crowd, limit, references):
    cluster, eve = crowd
    cluster.submit("sleep 999")
    streams = [eve("Watch", references=references) for _ in range(limit)]
    for stream in streams:
        next(stream)
    with pytest.raises(grpc.RpcError, match=f"{limit} for one caller"):
        next(eve("Watch", references=references))
    others_carry_on(cluster)
    streams.pop().cancel()

    def has_room():
        with contextlib.suppress(grpc.RpcError):
            return next(eve("Watch", references=references)) is not None

    wait_until(has_room)


@pytest.mark.parametrize(("method", "limit"), [("UploadContext", 4), ("Attach", 256)])
def test_calls_that_send_nothing_are_counted_too(crowd, method, limit, tmp_path):
    cluster, eve = crowd
    silence = queue.Queue()
    calls = []
    for _ in range(limit + 1):
        call = getattr(eve.stub, method)
        call = call if method == "Attach" else call.future
        calls.append(call(iter(silence.get, None), metadata=eve.metadata))
    refused = wait_until(lambda: [call for call in calls if call.done()])
    assert len(refused) == 1 and f"{limit} for one caller" in refused[0].details()
    (tmp_path / "context").mkdir()
    assert cluster.run("echo fine", "--context", tmp_path / "context").stdout == "fine\n"
    for _ in calls:
        silence.put(None)


def test_http_connections_are_counted_for_each_address(new_cluster):
    cluster = new_cluster()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)

    def connect_from(address):
        master = cluster.client["http"][7:].split(":")
        return socket.create_connection(master, PATIENCE, source_address=(address, 0))

    def is_served(client):
        with contextlib.suppress(ConnectionError):
            client.sendall(b"GET / HTTP/1.1\r\n\r\n")
            return client.recv(5) == b"HTTP/"

    with contextlib.ExitStack() as sockets:
        flood = [sockets.enter_context(connect_from("127.0.0.2")) for _ in range(5001)]
        assert is_served(flood[-2]) and not is_served(flood[-1])
        assert is_served(sockets.enter_context(connect_from("127.0.0.1")))
        cluster.await_message("master", "closing connections from 127.0.0.2")
        flood[0].close()
        wait_until(lambda: is_served(sockets.enter_context(connect_from("127.0.0.2"))))


def test_a_flood_of_submissions_is_refused_in_part_and_loses_none(crowd):
    cluster, eve = crowd
    request = api_pb2.SubmitJobRequest(spec=spec(start_paused=True))
    calls = [eve.stub.SubmitJob.future(request, metadata=eve.metadata) for _ in range(5000)]
    others_carry_on(cluster)
    codes = [call.code() for call in calls]
    assert set(codes) <= {Code.OK, Code.UNAVAILABLE}
    wait_until(lambda: len(cluster.json("list", "jobs")) >= codes.count(Code.OK) + 1)


def test_readers_that_take_nothing_hold_little_and_delay_nobody(crowd):
    cluster, eve = crowd
    ref = cluster.submit("head -c 30m /dev/urandom")
    cluster.complete(ref)
    before = cluster.peak_megabytes()
    streams = [eve("StreamLogs", job_id=1) for _ in range(20)]
    for stream in streams:
        next(stream)
    with contextlib.ExitStack() as sockets:
        for _ in range(20):
            reader = socket.create_connection(cluster.client["http"][7:].split(":"))
            head = f"GET /v1/StreamLogs?job_id=1 HTTP/1.1\r\nauthorization: {eve.metadata[0][1]}"
            sockets.enter_context(reader).sendall(f"{head}\r\n\r\n".encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
        others_carry_on(cluster)
        assert cluster.peak_megabytes() - before < 300


def test_an_agent_is_disconnected_when_too_many_logs_wait_for_the_database(new_cluster):
    cluster = new_cluster()
    outgoing = queue.Queue()
    outgoing.put(
        agent_pb2.AgentMessage(
            hello={"info": {"name": "loud", "pool": "default", "instance": "loud"}}
        )
    )
    token = (cluster.dir / "agent.token").read_text().strip()
    link = agent_pb2_grpc.AgentLinkStub(connect(cluster))
    incoming = link.Connect(
        iter(outgoing.get, None), metadata=[("authorization", f"Bearer {token}")], timeout=PATIENCE
    )
    assert next(incoming).HasField("welcome")

    def send(pieces):
        """Of a quarter of a MiB each. An empty report follows, whose answer needs no database."""
        piece = agent_pb2.AgentMessage(report={"attempt_id": 99, "log": bytes(2**18)})
        for message in [piece] * pieces + [agent_pb2.AgentMessage(report={"sequence": 7})]:
            outgoing.put(message)
        return next(incoming).ack.sequence

    with locked(cluster, "logs"):
        assert send(1024) == 7
        with pytest.raises(grpc.RpcError, match="the master is behind on logs"):
            send(1)
    outgoing.put(None)
    others_carry_on(cluster)


def test_a_task_that_floods_its_log_stores_a_days_worth_and_its_end(new_cluster, tmp_path):
    cluster = new_cluster(agents=0)
    cluster.add_agent("small", cpu_slots=2, log_daily_limit="4MiB")
    flood = cluster.submit(f"yes & {until_exists(tmp_path / 'go')}; kill $!; wait; echo last")
    cluster.await_log(flood, "y\n" * 2_000_000)
    others_carry_on(cluster)
    (tmp_path / "go").touch()
    cluster.complete(flood)
    log = cluster.logs(flood)
    assert len(log) < 7 * 2**20 and log.endswith("last\n") and "log_daily_limit" in log


def test_a_task_that_floods_its_metrics_stores_a_days_worth_and_its_validation(new_cluster):
    cluster = new_cluster(agents=0)
    cluster.add_agent("small", metric_daily_limit=1000)
    flood = f"for i in $(seq 3000); do {report(step='<$i>', training={'loss': 1})}; done"
    result = cluster.run(f"{flood}; {report(step=3000, validation={'loss': 1})}")
    assert "from step 1001, values beyond the agent's metric_daily_limit" in result.stdout
    groups = [point["group"] for point in cluster.json("metrics", "job/1")]
    assert 1000 <= groups.count("training") < 1010 and groups.count("validation") == 1


def test_changes_beyond_one_statement_are_committed_together(new_cluster):
    cluster = new_cluster(agents=0)
    searcher = {"name": "random", "metric": "m", "max_trials": 400, "max_concurrent_trials": 0}
    file = {"entrypoint": "true", "hyperparameters": {"a": "x" * 100_000}, "searcher": searcher}
    before = int(cluster.sql("SELECT batch FROM drover.cluster"))
    # On a slow machine, this outlasts the command's patience.
    cluster.cli("apply", "-f", "-", input=json.dumps(file), check=False)
    wait_until(lambda: cluster.sql("SELECT count(*) FROM drover.experiments") == "1")
    ref = "experiment/1"
    assert int(cluster.sql("SELECT batch FROM drover.cluster")) >= before + 3
    assert cluster.sql("SELECT count(*), count(DISTINCT xmin::text) FROM drover.jobs") == "400|1"
    cluster.kill("master")
    cluster.up()
    cluster.cli("kill", ref)
    assert cluster.finish(ref)["trials_canceled"] == 400
