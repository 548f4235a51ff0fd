"""Pools in a real Kubernetes. The master has only the rights that the chart gives it."""

import base64
import copy
import itertools
import json
import os
import re
import socket
import ssl
import subprocess
import time

import kube
import pytest
import registry
import yaml
from buckets import S3
from containers import HOST_PROGRAMS
from det import CODE, PROGRAMS, VARIABLES, Det
from harness import RESUME, ROOT, SAVES_ON_STOP, report, save, until_exists, wait_until
from kube import ADDRESS, DROVER_IMAGE, REGISTERED_IMAGE, TASK_IMAGE, Kubernetes
from manifests import Pods, apply, core, manifest, refusal, tfjob, vcjob
from proxy import Proxy
from web import Answer, Server, fetch

pytestmark = pytest.mark.xdist_group("kubernetes")
pods = Pods(TASK_IMAGE)
numbers = itertools.count()
WITH_PYTHON = [
    {"host_path": path, "container_path": path, "read_only": True}
    for path in (*HOST_PROGRAMS, str(PROGRAMS.parent))
]
SECURITY = "pod-security.kubernetes.io/enforce"


@pytest.fixture(scope="module")
def k8s(tmp_path_factory):
    if not kube.PROGRAMS.exists() or os.geteuid() != 0:
        assert not os.environ.get("CI"), "CI must be root, and have Kubernetes"
        pytest.skip("these need root, and the Kubernetes that scripts/test.sh installs")
    with Kubernetes(tmp_path_factory.mktemp("k")) as made:
        made.start()
        made.apply(core("Namespace", "drover"))
        yield made


@pytest.fixture
def pool(k8s, new_cluster, tmp_path):
    """Starts a master whose pool "default" is a new namespace."""

    namespace = f"team-{next(numbers)}"
    clusters = []

    def start(config=None, further=False, **keys):
        k8s.apply(core("Namespace", namespace))
        values = {"taskNamespace": namespace, "settings": {"resource_manager": keys}}
        k8s.apply(*k8s.chart(values, "--show-only", "templates/rbac.yaml"))
        wait_until(lambda: k8s.get("serviceaccounts", "-n", namespace))
        token = tmp_path / "token"
        token.write_text(k8s.kubectl("create", "token", "drover", "-n", "drover"))
        manager = {
            "type": "kubernetes",
            "namespace": namespace,
            "agent_image": DROVER_IMAGE,
            "kubeconfig_path": k8s.write_kubeconfig(namespace, tokenFile=str(token)),
        } | keys
        section = {"resource_manager": manager}
        if further:
            section = {"additional_resource_managers": [section | {"resource_pools": further}]}
        settings = {
            "bind_address": "0.0.0.0",
            "addresses": [ADDRESS],
            "security": {"allow_plain_text": True},
            "task_container_defaults": {"image": TASK_IMAGE},
        }
        for key, value in (section | (config or {})).items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
        cluster = new_cluster(agents=1 if further else 0, config=settings)
        cluster.pods = lambda *flags: k8s.get("pods", "-n", namespace, *flags)
        cluster.namespace = namespace
        clusters.append(cluster)
        wait_until(lambda: len(cluster.json("list", "agents")) >= 2, "the nodes to show")
        return cluster

    yield start
    # A master would replace the pods that are deleted, and they would hold other tests' slots.
    for cluster in clusters:
        cluster.kill("master")
    k8s.kubectl("delete", "--raw", f"/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0")


def restart_master(cluster):
    cluster.kill("master")
    cluster.up()


def pod_of(cluster, job):
    return cluster.pods("-l", f"drover/job={job.split('/')[1]}")[0]


def exits_of(cluster, job):
    return [a["exit"] for a in cluster.show(job)["attempts"] if a.get("exit")]


def other_pod(name, namespace, **spec):
    container = {"name": "main", "image": TASK_IMAGE}
    if "gpus" in spec:
        container["resources"] = {"limits": {"nvidia.com/gpu": spec.pop("gpus")}}
    spec |= {"containers": [container], "terminationGracePeriodSeconds": 0}
    return core("Pod", name, spec=spec) | {"metadata": {"name": name, "namespace": namespace}}


def test_the_quickstart_search_and_a_tfjob_finish_across_a_master_restart(k8s, pool, tmp_path):
    cluster = pool({"task_container_defaults": {"bind_mounts": WITH_PYTHON}})
    # Each worker serves its name, and fetches the other's under the address in TF_CONFIG.
    script = f"""hostname >/tmp/index.html; /bin/httpd -p 2222 -h /tmp; echo serving
        {until_exists("/shared/go")}
        for peer in $(echo $TF_CONFIG | grep -o 'pair-worker-[^"]*'); do
          echo "met $(/bin/wget -qO- http://$peer)"
        done; touch /shared/$(hostname); until [ $(ls /shared | wc -l) = 3 ]; do sleep 0.1; done"""
    shared = tmp_path / "shared"
    shared.mkdir()
    role = pods.role(
        script,
        "tensorflow",
        replicas=2,
        gpus=3,
        volumeMounts=[{"name": "shared", "mountPath": "/shared"}],
        pod={"volumes": [{"name": "shared", "hostPath": {"path": str(shared)}}]},
    )
    job = apply(cluster, tfjob("pair", {"Worker": role}))
    digits = ROOT / "examples/digits"
    search = cluster.cli("apply", "-f", digits / "search.yaml", "--context", digits).stdout.strip()
    wait_until(lambda: cluster.logs(job).count("serving") == 2, "both workers")
    wait_until(lambda: cluster.json("list", "checkpoints", search), "a checkpoint")

    restart_master(cluster)
    (shared / "go").touch()
    cluster.complete(job)
    attempts = cluster.show(job)["attempts"]
    assert sorted(a["agent"] for a in attempts) == ["default:node-1", "default:node-2"]
    assert cluster.logs(job, 0).count("met pair-worker-") == 2

    for done in range(4, 25, 4):
        wait_until(lambda n=done: len(cluster.trials(search)) >= n, f"trial {done}")
    cluster.complete(search)
    assert {trial["phase"] for trial in cluster.trials(search)} == {"completed"}
    wait_until(
        lambda: (
            cluster.json("list", "checkpoints", search, "--deleted")
            != cluster.json("list", "checkpoints", search)
        )
    )
    cluster.cli("checkpoint", "download", search, tmp_path / "best")
    assert (tmp_path / "best/model.pickle").stat().st_size > 1000
    wait_until(lambda: not cluster.pods("-l", "drover/job!=0"), "the tasks' pods to go")


def test_capacity_is_what_other_pods_leave_and_overrides_reach_the_pod(k8s, pool):
    default = {"metadata": {"labels": {"cost-center": "lab"}}}
    cluster = pool({"task_container_defaults": {"gpu_pod_spec": default}}, max_slots_per_pod=2)
    k8s.apply(other_pod("hog", cluster.namespace, nodeName="node-1", gpus=3))

    def free():
        devices = [d for a in cluster.json("list", "agents") for d in a["info"]["devices"]]
        return sum(not device.get("taken") for device in devices)

    wait_until(lambda: free() == 5, "three slots to be taken")
    own = {"containers": [{"name": "determined-container", "env": [{"name": "A", "value": "b"}]}]}
    wide = cluster.apply(
        "echo $A $DROVER_SLOTS of $DROVER_WORLD_SIZE; sleep 999",
        resources={"slots_per_trial": 6},
        environment={"pod_spec": {"spec": own}},
    )
    [trial] = wait_until(lambda: cluster.trials(wide))
    assert cluster.show(trial["ref"])["phase"] == "queued" and len(cluster.pods()) == 1
    k8s.kubectl("delete", "pod", "hog", "-n", cluster.namespace)
    wait_until(lambda: cluster.logs(trial["ref"]).count("b 2 of 3") == 3, "three pods of two")
    for pod in cluster.pods():
        assert pod["metadata"]["labels"]["cost-center"] == "lab"
        assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert cluster.show(wide)["priority"] == 50
    cluster.cli("kill", wide)
    wait_until(lambda: not cluster.pods() and not k8s.get("secrets", "-n", cluster.namespace))

    user = cluster.add_user("ann")
    file = {"entrypoint": "echo $DROVER_AGENT", "searcher": {"name": "single", "metric": "x"}}
    text = yaml.safe_dump(file | {"environment": {"pod_spec": {"spec": {"hostPID": True}}}})
    assert "security.allow" in user.refusal("apply", "-f", "-", input=text)
    picky = {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-2"}}}
    chosen = user.apply(file["entrypoint"], environment={"pod_spec": picky})
    cluster.complete(chosen)
    assert "default:node-2" in cluster.logs(cluster.trials(chosen)[0]["ref"])
    assert "cannot be shared" in cluster.refusal("run", "--slots", 0.5, "--", "true")
    volumes = {"volumes": [{"name": "drover-state", "emptyDir": {}}]}
    assert "Drover's own" in refusal(cluster, vcjob("nosy", pods.task("true", pod=volumes)))


def test_a_preempted_or_evicted_task_resumes_from_its_checkpoint(k8s, pool):
    cluster = pool(default_scheduler="preemption")
    flags = ["--slots", 4, "--max-restarts", 0, "--preemptible"]
    jobs = [cluster.submit(SAVES_ON_STOP, *flags) for _ in range(2)]
    for job in jobs:
        cluster.await_log(job, "ready")
    assert cluster.cli("exec", jobs[0], "--", "sh", "-c", "echo $DROVER_SLOTS").stdout == "4\n"

    name = pod_of(cluster, jobs[0])["metadata"]["name"]
    eviction = json.dumps(manifest("policy/v1", "Eviction", name))
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{name}/eviction"
    k8s.kubectl("create", "--raw", path, "-f", "-", input=eviction)
    cluster.complete(jobs[0])
    assert "its pod was evicted" in exits_of(cluster, jobs[0])[0]["message"]

    urgent = vcjob("urgent", pods.task("true", replicas=2, gpus=4))
    cluster.cli("set", apply(cluster, urgent), "--priority", 1)
    cluster.complete(jobs[1])
    assert all("from 7" in cluster.logs(job) for job in jobs)


@pytest.mark.full
def test_a_shell_and_a_trial_of_determineds_in_two_pods(pool, tmp_path):
    cluster = pool({"task_container_defaults": {"bind_mounts": WITH_PYTHON}}, max_slots_per_pod=1)
    det = Det(cluster, tmp_path)
    launch = "python3 -m determined.launch.torch_distributed python3 shards.py"
    det.create(launch, resources={"slots_per_trial": 2}, max_restarts=1)
    assert cluster.cli("shell", "--user", "4321:4321", "--", "id -u", input="").stdout == "4321\n"
    cluster.complete("experiment/1")
    assert "gathered [0, 1] from default:node-" in det("trial logs 1 --rank-id 1")


@pytest.mark.full
def test_a_notebook_runs_a_cell_and_a_tensorboard_shows_a_metric(pool, tmp_path):
    variables = [*VARIABLES, "HOME=/tmp", "JUPYTERLAB_SETTINGS_DIR=settings"]
    defaults = {"bind_mounts": WITH_PYTHON, "environment_variables": variables}
    cluster = pool({"task_container_defaults": defaults})
    det = Det(cluster, tmp_path)
    cluster.complete(cluster.apply(report(step=3, validation={"loss": 0.5})))
    board = cluster.cli("tensorboard", "-d", "experiment/1").stdout.strip()
    _, link = re.findall(r"http://\S+", det("notebook start --no-browser"))
    assert det.run(PROGRAMS / "python", CODE / "run_cell.py", link, "6 * 7").split()[1] == "42"
    tags = cluster.cli("open", board).stdout.strip().replace("?", "data/plugin/scalars/tags?")
    wait_until(lambda: b"validation/loss" in fetch(tags).body, "the metric")


def test_pods_get_init_containers_files_probes_and_their_images_command(k8s, pool):
    cluster = pool()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(k8s.dir / "registry.crt", k8s.dir / "registry.key")
    config = {"Entrypoint": ["cat", "/scratch/made"], "Cmd": ["/etc/app/greeting"]}
    server = registry.serve(b"", config, (ADDRESS, 5000), tls)
    login = json.dumps({"auths": {f"{ADDRESS}:5000": registry.LOGIN}})
    mounts = [
        {"name": "scratch", "mountPath": "/scratch"},
        {"name": "app", "mountPath": "/etc/app"},
    ]
    spec = {
        "initContainers": [pods.container("echo first >/scratch/made", volumeMounts=mounts)],
        "containers": [{"name": "own", "image": REGISTERED_IMAGE, "volumeMounts": mounts}],
        "volumes": [
            {"name": "scratch", "emptyDir": {}},
            {"name": "app", "configMap": {"name": "app"}},
        ],
        "imagePullSecrets": [{"name": "hub"}],
    }
    probe = {"tcpSocket": {"port": 80}, "periodSeconds": 1}
    serve = f"{until_exists('/tmp/index.html')}; httpd -h /tmp; {until_exists('/tmp/bye')}; "
    serve += "cat /tmp/bye; sleep 999"
    hooks = {
        name: {"exec": {"command": ["sh", "-c", script]}}
        for name, script in [
            ("postStart", "echo hello >/tmp/index.html"),
            ("preStop", "echo farewell >/tmp/last; mv /tmp/last /tmp/bye; sleep 1"),
        ]
    }
    probes = {"readinessProbe": probe, "startupProbe": probe | {"failureThreshold": 60}}
    patient = {"terminationGracePeriodSeconds": 10}
    job = apply(
        cluster,
        core("ConfigMap", "app", data={"greeting": "second\n"}),
        core("Secret", "hub", stringData={".dockerconfigjson": login}),
        vcjob(
            "parts",
            pods.task(serve, name="server", pod=patient, lifecycle=hooks, **probes),
            pods.task("", name="client", pod=spec, task={"dependsOn": {"name": ["server"]}}),
            minAvailable=1,
        ),
    )
    cluster.await_log(job, "first\n")
    cluster.await_log(job, "second\n")
    cluster.cli("kill", job)
    cluster.await_phase(job, "canceled")
    assert "farewell" in cluster.logs(job)
    server.shutdown()
    server.server_close()


def test_what_goes_wrong_with_a_pod_is_an_ordinary_event(k8s, pool):
    cluster = pool(placement_timeout="8s")
    once = ["--max-restarts", 0]
    absent = pods.task("true", image="localhost:9/missing:1", imagePullPolicy="Never")
    missing = apply(cluster, vcjob("missing", absent))
    outage = cluster.submit("true", "--image", "localhost:9/unreachable:1", *once)
    hungry = cluster.submit("exec tail /dev/zero", "--memory", "64MiB", *once)
    wrong = cluster.apply(
        "true", max_restarts=0, environment={"pod_spec": {"spec": {"dnsPolcy": 1}}}
    )
    # Kubernetes puts no two of these on a node, which Drover cannot know.
    apart = {"topologyKey": "kubernetes.io/os", "labelSelector": {"matchLabels": {"shy": "yes"}}}
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    shy = {"metadata": {"labels": {"shy": "yes"}}, "spec": {"affinity": rule}}
    gang = cluster.apply(
        "echo ran", resources={"slots_per_trial": 8}, environment={"pod_spec": shy}
    )

    trial = wait_until(lambda: cluster.trials(gang))[0]["ref"]
    wait_until(lambda: len(exits_of(cluster, trial)) >= 2, "the gang to be withdrawn")
    assert any("did not place its pod" in each["message"] for each in exits_of(cluster, trial))
    assert "ran" not in cluster.logs(trial)
    cluster.cli("kill", gang)
    assert cluster.finish(missing)["attempts"][0]["exit"]["reason"] == "image_not_found"
    assert wait_until(lambda: exits_of(cluster, outage))[0]["reason"] == "lost"
    cluster.cli("kill", outage)
    assert cluster.finish(hungry)["attempts"][0]["exit"]["reason"] == "out_of_memory"
    cluster.finish(wrong)
    assert "dnsPolcy" in exits_of(cluster, cluster.trials(wrong)[0]["ref"])[0]["message"]
    wait_until(lambda: not cluster.pods(), "all pods to go")


def test_a_master_catches_up_with_whatever_it_has_missed(k8s, pool, tmp_path):
    with Proxy.to_port(6443) as link:
        # The plugin's token is good for no time, so each call asks again.
        credential = {"token": "admin-token", "expirationTimestamp": "2000-01-01T00:00:00Z"}
        answer = tmp_path / "credential"
        answer.write_text(json.dumps({"status": credential}))
        plugin = {"command": "cat", "args": [str(answer)]}
        path = k8s.write_kubeconfig("linked", f"https://localhost:{link.port}", exec=plugin)
        cluster = pool(kubeconfig_path=path)
        # With these, its own pods are not on the first page.
        gated = {"schedulingGates": [{"name": "never"}]}
        fillers = [other_pod(f"a-{n}", cluster.namespace, **gated) for n in range(260)]
        k8s.kubectl("create", "-f", "-", input=yaml.safe_dump_all(fillers))
        kept, deleted = (cluster.submit("echo up; sleep 999") for _ in range(2))
        for job in (kept, deleted):
            cluster.await_log(job, "up")

        link.cut()
        orphan = pod_of(cluster, kept)["metadata"]
        claim = json.loads(orphan["annotations"]["drover/claim"]) | {"attempt": 999, "job": 999}
        planted = other_pod(re.sub(r"\d+$", "999", orphan["name"]), cluster.namespace, **gated)
        planted["metadata"]["labels"] = orphan["labels"] | {"drover/job": "999"}
        planted["metadata"]["annotations"] = {"drover/claim": json.dumps(claim)}
        k8s.apply(planted)
        name = pod_of(cluster, deleted)["metadata"]["name"]
        k8s.kubectl("delete", "pod", name, "-n", cluster.namespace, "--force")
        # It then no longer has the versions since the cut.
        k8s.kill("kube-apiserver")
        k8s.start_api_server()
        assert "cannot follow" in cluster.cli("doctor", check=False).stdout
        credential["token"] = k8s.kubectl("create", "token", "drover", "-n", "drover")
        answer.write_text(json.dumps({"status": credential}))
        link.heal()
        wait_until(lambda: cluster.logs(deleted).count("up") == 2, "the deleted one to restart")
        wait_until(lambda: not cluster.pods("-l", "drover/job=999"), "the orphan to go")

        restart_master(cluster)
        wait_until(lambda: cluster.cli("exec", kept, "--", "true", check=False).returncode == 0)
        assert len(cluster.show(kept)["attempts"]) == 1
        cluster.cli("kill", kept, deleted)
        cluster.finish(kept), cluster.finish(deleted)


def test_a_master_that_is_throttled_waits_as_long_as_it_is_told(k8s, new_cluster):
    times = []

    def refuse(request):
        times.append(time.monotonic())
        return Answer(429 if len(times) < 3 else 401, headers={"retry-after": "2"})

    with Server(refuse) as front:
        path = k8s.write_kubeconfig("throttled", front.url, token="old")
        manager = {"type": "kubernetes", "kubeconfig_path": path}
        cluster = new_cluster(agents=0, config={"resource_manager": manager})
        wait_until(lambda: len(times) >= 3)
        assert times[2] - times[0] >= 2
        k8s.write_kubeconfig("throttled", token="admin-token")
        wait_until(lambda: len(cluster.json("list", "agents")) == 2, "it to read the new token")


def test_checkpoints_in_a_bucket_suit_a_namespace_under_the_baseline_level(k8s, pool, tmp_path):
    with (
        S3(tmp_path) as bucket,
        Proxy(
            lambda: socket.create_connection(bucket.server_address),
            socket.create_server((ADDRESS, 0)),
        ) as way,
    ):
        storage = bucket.storage | {"endpoint_url": f"http://{ADDRESS}:{way.port}"}
        cluster = pool({"checkpoint_storage": storage})
        k8s.kubectl("label", "namespace", cluster.namespace, f"{SECURITY}=baseline")
        ref = cluster.apply(f"{RESUME}; [ $step = 0 ] || exit 0; {save(3, 0.5)}; exit 1")
        cluster.complete(ref)
        assert "from 3" in cluster.logs(ref) and len(bucket.names()) == 1
        cluster.cli("checkpoint", "download", ref, tmp_path / "best")
        assert (tmp_path / "best/step").read_text() == "3\n"


def test_a_pools_namespace_another_scheduler_and_a_client_certificate(k8s, pool):
    pair = {
        f"client-{key}-data": base64.b64encode((k8s.dir / f"accounts.{end}").read_bytes()).decode()
        for key, end in (("certificate", "crt"), ("key", "key"))
    }
    cluster = pool(
        {"resource_pools": [{"pool_name": "default", "kubernetes_namespace": "kube-public"}]},
        kubeconfig_path=k8s.write_kubeconfig("certified", **pair),
        default_scheduler="coscheduler",
    )
    job = cluster.submit("true")
    [pod] = wait_until(lambda: k8s.get("pods", "-n", "kube-public"))
    assert pod["spec"]["schedulerName"] == "coscheduler"
    cluster.cli("kill", job)
    wait_until(lambda: not k8s.get("pods", "-n", "kube-public"), "the pod to go")


def test_agents_and_kubernetes_share_a_master(k8s, pool):
    cluster = pool(
        further=[{"pool_name": "pods"}],
        slot_type="cpu",
        slot_resource_requests={"cpu": 0.5},
        leave_kubernetes_resources=True,
    )
    job = cluster.submit(
        f"echo $DROVER_AGENT; {report(step=1, training={'loss': 2})}",
        "--pool",
        "pods",
        "--slots",
        2,
    )
    cluster.complete(job)
    assert cluster.logs(job).startswith("pods:node-")
    assert "loss" in cluster.cli("metrics", job).stdout
    wait_until(lambda: pod_of(cluster, job)["status"]["phase"] == "Succeeded")
    left = wait_until(lambda: cluster.pods("-l", "drover/finished"))[0]
    assert left["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1"}
    assert cluster.agent_state("agent-1") == "connected"
    cluster.start_agent("intruder", resource_pool="pods")
    cluster.await_message("intruder", "takes no agents")


def test_the_chart_installs_a_master_that_uses_its_service_account(k8s, new_cluster, tmp_path):
    database = new_cluster(agents=0)
    database.kill("master")
    database.sql("SET client_min_messages = warning; DROP SCHEMA drover CASCADE")
    keys = tmp_path / "keys"
    keys.mkdir(mode=0o700)
    os.chown(keys, 65532, 65532)
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    k8s.apply(core("PersistentVolume", "keys", spec=volume | {"hostPath": {"path": str(keys)}}))
    baseline = {
        "name": "drover-tasks",
        "labels": {SECURITY: "baseline"},
    }
    k8s.apply(core("Namespace", "") | {"metadata": baseline})
    k8s.kubectl("label", "namespace", "drover", f"{SECURITY}=restricted")

    # There is neither kube-proxy nor a name server, so these stand for the Services.
    def master():
        [found] = k8s.get("endpoints", "-n", "drover")
        return found.get("subsets", [{}])[0].get("addresses", [{}])[0].get("ip")

    subprocess.run(["ip", "address", "add", "10.96.0.1", "dev", "lo"], check=True)
    alias = {"spec": {"hostAliases": [{"ip": ADDRESS, "hostnames": ["drover.drover.svc"]}]}}
    with (
        Proxy(database.connect_to_database, socket.create_server((ADDRESS, 5432))),
        Proxy(
            lambda: socket.create_connection((ADDRESS, 6443)),
            socket.create_server(("10.96.0.1", 443)),
        ),
        Proxy(lambda: socket.create_connection((master(), 8081)), socket.create_server(("", 8081))),
    ):
        settings = {
            "db": {"host": ADDRESS, "name": database.database},
            "task_container_defaults": {"image": TASK_IMAGE, "cpu_pod_spec": alias},
        }
        objects = k8s.chart({"settings": settings})
        k8s.apply(*objects)
        wait_until(master, "the master's pod")
        welcome = k8s.kubectl("logs", "-n", "drover", "deployment/drover", "-c", "init")
        assert "systemctl" not in welcome
        client = copy.copy(database)
        client.env = {"DROVER_CONFIG": str(tmp_path / "login.yaml")}
        fingerprint = re.search(r"--fingerprint (\S+)", welcome)[1]
        password = re.search(r"not shown again, is (\S+)", welcome)[1]
        client.cli(
            "login",
            "localhost:8081",
            "--user",
            "admin",
            "--fingerprint",
            fingerprint,
            input=password,
        )
        output = client.run("id -u; echo $DROVER_MASTER_URLS", "--slots", 0).stdout
        assert output == "65534\nhttps://drover.drover.svc:8443\n"
        k8s.kubectl("delete", "deployment", "drover", "-n", "drover")


def test_a_job_moves_off_a_node_that_dies(k8s, pool):
    cluster = pool({"resource_pools": [{"pool_name": "default", "agent_reconnect_wait": "2s"}]})
    job = cluster.submit("echo on $DROVER_AGENT; sleep 999", "--slots", 1, "--max-restarts", 0)
    cluster.await_log(job, "\n")
    node = pod_of(cluster, job)["spec"]["nodeName"]
    k8s.kill(node)
    wait_until(lambda: cluster.logs(job).count("on default:") == 2, "it to move")
    assert exits_of(cluster, job)[0]["reason"] == "agent_lost"
    k8s.kubectl("delete", "node", node)
    wait_until(lambda: len(cluster.json("list", "agents")) == 1, "the node to be forgotten")
    cluster.cli("kill", job)
    cluster.finish(job)
    k8s.start_nodes(node)
    wait_until(lambda: cluster.agent_state(f"default:{node}") == "connected")


def test_a_pod_that_cannot_reach_the_master_says_so(pool):
    cluster = pool(determined_master_host="192.0.2.99", placement_timeout="5s")
    job = cluster.submit("true")
    wait_until(lambda: "master at 192.0.2.99:" in str(exits_of(cluster, job)), "the reason")


def test_a_pod_that_has_lost_the_master_does_not_run_for_ever(pool):
    cluster = pool({"bind_address": "127.0.0.1"}, placement_timeout="15s")
    port = cluster.grpc_port
    listener = socket.create_server((ADDRESS, port))
    with Proxy(lambda: socket.create_connection(("127.0.0.1", port)), listener) as proxy:
        job = cluster.submit("echo ready; sleep 999", "--no-requeue")
        cluster.await_log(job, "ready")
        proxy.cut()
        assert cluster.finish(job)["phase"] == "failed"
    assert "cannot reach the master" in exits_of(cluster, job)[0]["message"]


def test_waiting_tasks_show_as_pods_that_an_autoscaler_would_add_nodes_for(k8s, pool):
    [priority] = k8s.chart({}, "--show-only", "templates/placeholder.yaml")
    k8s.apply(priority)
    cluster = pool(placeholder_priority_class=priority["metadata"]["name"])

    def placeholders():
        """The GPUs that each asks for, and whether Kubernetes has found it a node."""
        return sorted(
            (
                pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"],
                condition["status"],
            )
            for pod in cluster.pods("-l", "drover/placeholder")
            for condition in pod["status"].get("conditions", [])
            if condition["type"] == "PodScheduled"
        )

    # There are two nodes of four.
    large = cluster.submit("true", "--gpus", 12)
    wait_until(lambda: placeholders() == [("4", "False"), ("4", "True"), ("4", "True")])
    # They are in no real task's way.
    assert cluster.run("echo ran", "--gpus", 4).stdout == "ran\n"
    restart_master(cluster)
    cluster.cli("kill", large)
    wait_until(lambda: cluster.pods("-l", "drover/placeholder") == [])

    # Three slots would fit on one node, but not as three tasks that must be apart.
    apart = cluster.submit("true", "--nodes", 3)
    wait_until(lambda: placeholders() == [("1", "False"), ("1", "True"), ("1", "True")])

    # They make way for a task that a quota would otherwise refuse.
    namespace = cluster.pods("-l", "drover/placeholder")[0]["metadata"]["namespace"]
    quota = core("ResourceQuota", "few", spec={"hard": {"pods": "3"}})
    quota["metadata"]["namespace"] = namespace
    k8s.apply(quota)
    wait_until(lambda: k8s.get("resourcequotas", "-n", namespace)[0]["status"].get("used"))
    assert cluster.run("echo ran").stdout == "ran\n"
    cluster.cli("kill", apart)
