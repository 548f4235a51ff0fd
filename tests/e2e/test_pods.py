"""What a pod template can say, in real containers."""

import base64
import json
import subprocess

import pytest
import registry
from containers import build_layer, containers_of, docker, engine_proxy
from harness import until_exists, wait_until
from manifests import apply, core, refusal, vcjob


def mount(name, path, **keys):
    return {"name": name, "mountPath": path} | keys


def host_folder(path):
    return {"volumes": [{"name": "t", "hostPath": {"path": str(path)}}]}


def test_an_agent_that_may_not_enter_a_pods_network_says_so(new_cluster, pods):
    cluster = new_cluster(agents=0)
    cluster.add_agent("confined", wrapper=["setpriv", "--bounding-set=-sys_ptrace"])
    ref = apply(cluster, vcjob("entering", pods.task("true")))
    assert cluster.finish(ref)["phase"] == "failed"
    assert "pods need an agent with CAP_SYS_PTRACE" in cluster.logs(ref)


def test_variables_come_from_values_fields_and_objects_and_expand_in_arguments(cluster, pods):
    def source(name, **reference):
        return {"name": name, "valueFrom": reference}

    variables = [
        {"name": "A", "value": "$(C_color) $(LATER) $$(C_color)"},
        {"name": "LATER", "value": "1e-4"},
        source("POD", fieldRef={"fieldPath": "metadata.name"}),
        source("SPACE", fieldRef={"fieldPath": "metadata.namespace"}),
        source("IP", fieldRef={"fieldPath": "status.podIP"}),
        source("MB", resourceFieldRef={"resource": "limits.memory", "divisor": "1Mi"}),
        source("WORD", secretKeyRef={"name": "login", "key": "word"}),
        source("NONE", configMapKeyRef={"name": "look", "key": "absent", "optional": True}),
    ]
    script = 'echo "$A|$POD|$SPACE|$MB|$WORD|${NONE-unset}|$PWD|$0"; [ $IP = $(hostname -i) ]'
    task = pods.task(
        script,
        env=variables,
        envFrom=[{"prefix": "C_", "configMapRef": {"name": "look"}}],
        args=["$(LATER)"],
        workingDir="/made/here",
        resources={"limits": {"memory": "64Mi"}},
    )
    ref = apply(
        cluster,
        core("ConfigMap", "look", data={"color": "red"}),
        core("Secret", "login", stringData={"word": "$(A)"}),
        vcjob("variables", task),
        flags=["-n", "team"],
    )
    cluster.complete(ref)
    expected = "red $(LATER) $(C_color)|variables-main-0|team|64|$(A)|unset|/made/here|1e-4\n"
    assert cluster.logs("vcjob/team/variables") == expected


def test_init_containers_run_first_and_all_share_volumes_and_an_address(cluster, pods):
    shared = {"volumeMounts": [mount("disk", "/disk"), mount("ram", "/ram")]}
    pod = {
        "volumes": [
            {"name": "disk", "emptyDir": {}},
            {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
        ],
        "initContainers": [
            pods.container("echo one > /disk/f; echo kept > /ram/f", "first", **shared),
            pods.container("echo two >> /disk/f", "second", **shared),
            pods.container("httpd -f -p 80 -h /disk", "web", restartPolicy="Always", **shared),
        ],
        "containers": [
            pods.container(
                "until wget -qO /ram/got localhost/f 2>&-; do sleep 0.05; done; touch /ram/done",
                "fetch",
                **shared,
            ),
            pods.container(
                f"{until_exists('/ram/done')}; cat /ram/got /ram/f; df -k /ram | grep -ow 1024",
                **shared,
            ),
        ],
    }
    ref = apply(cluster, vcjob("parts", pods.task("", pod=pod)))
    cluster.complete(ref)
    assert cluster.logs(ref).startswith("one\ntwo\nkept\n1024\n")
    assert containers_of(cluster) + containers_of(cluster, "agent-2") == []


@pytest.mark.parametrize("section", ["initContainers", "containers"])
def test_a_container_that_fails_fails_its_pod_by_name(cluster, pods, section):
    task = pods.task("sleep 999")
    task["template"]["spec"].setdefault(section, []).append(pods.container("exit 3", "bad"))
    job = cluster.finish(apply(cluster, vcjob(f"bad-{section.lower()}", task)))
    assert (job["phase"], job["attempts"][0]["exit"]["message"]) == (
        "failed",
        "bad: exited with code 3",
    )


def test_files_have_their_modes_and_follow_a_change(cluster, pods):
    item = {"key": "bytes", "path": "deep/er", "mode": 0o400}
    volumes = [
        {"name": "all", "configMap": {"name": "files"}},
        {"name": "some", "secret": {"secretName": "files", "items": [item]}},
    ]
    script = """stat -Lc %a /all/text /some/deep/er; od -An -tx1 /some/deep/er; cat /one
        touch /all/new 2>&1 | grep -o Read-only; until grep -q new /all/text; do sleep 0.05; done"""
    mounts = [mount("all", "/all"), mount("some", "/some"), mount("all", "/one", subPath="text")]
    ref = apply(
        cluster,
        core("ConfigMap", "files", data={"text": "old\n"}, binaryData={"raw": "/wA="}),
        core("Secret", "files", data={"bytes": "/wA="}),
        vcjob("files", pods.task(script, pod={"volumes": volumes}, volumeMounts=mounts)),
    )
    cluster.await_log(ref, "644\n400\n ff 00\nold\nRead-only\n")
    assert cluster.show("configmap/files")["used_by"] == [ref]
    assert ref in cluster.cli("delete", "secret/files", check=False).stderr
    apply(cluster, core("ConfigMap", "files", data={"text": "new"}))
    cluster.complete(ref)
    cluster.cli("delete", "secret/files")


def test_a_claim_outlasts_its_jobs_and_a_link_in_it_leads_nowhere(cluster, pods):
    def job(name, script, read_only=False, **keys):
        claim = {"claimName": "data", "readOnly": read_only}
        pod = {"volumes": [{"name": "d", "persistentVolumeClaim": claim}]}
        return vcjob(name, pods.task(script, pod=pod, volumeMounts=[mount("d", "/d", **keys)]))

    writer = job("writer", "mkdir /d/sub; echo kept > /d/sub/f; ln -s /etc /d/link")
    assert "there is no pvc/data" in refusal(cluster, writer)
    cluster.complete(apply(cluster, core("PersistentVolumeClaim", "data"), writer))
    reader = apply(cluster, job("reader", "cat /d/f; ! touch /d/g 2>&-", True, subPath="sub"))
    cluster.complete(reader)
    assert cluster.logs(reader) == (cluster.dir / "volumes/default/data/sub/f").read_text()
    escape = cluster.finish(apply(cluster, job("escape", "ls /d", subPath="link")))
    assert "is not within its volume" in escape["attempts"][0]["exit"]["message"]


def test_the_security_context_holds(cluster, pods):
    script = """id; grep -E 'CapBnd|NoNewPrivs' /proc/self/status | cut -f2; touch /e/f
        stat -c %g /e/f; touch /f 2>&1 | grep -o Read-only"""
    task = pods.task(
        script,
        pod={
            "securityContext": {"runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 3000},
            "volumes": [{"name": "e", "emptyDir": {}}],
        },
        volumeMounts=[mount("e", "/e")],
        securityContext={
            "capabilities": {"drop": ["ALL"], "add": ["CHOWN"]},
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
        },
    )
    ref = apply(cluster, vcjob("secure", task))
    cluster.complete(ref)
    who, rest = cluster.logs(ref).split("\n", 1)
    assert who.startswith("uid=1000(user1000) gid=2000(") and "3000" in who
    assert rest == "0000000000000001\n1\n3000\nRead-only\n"
    root = pods.task("true", securityContext={"runAsNonRoot": True})
    job = cluster.finish(apply(cluster, vcjob("root", root)))
    assert "runAsNonRoot" in job["attempts"][0]["exit"]["message"]


@pytest.mark.parametrize(
    "probe",
    [
        {"exec": {"command": ["test", "-e", "/t/up"]}},
        {"tcpSocket": {"port": 80}},
        {"httpGet": {"port": "web", "path": "/up"}},
    ],
    ids=lambda probe: next(iter(probe)).lower(),
)
def test_a_role_starts_only_when_the_one_before_is_ready(cluster, pods, tmp_path, probe):
    keys = {"pod": host_folder(tmp_path), "volumeMounts": [mount("t", "/t")]}
    server = pods.task(
        f"echo waiting; {until_exists('/t/go')}; touch /t/up; httpd -f -p 80 -h /t",
        "server",
        ports=[{"name": "web", "containerPort": 80}],
        readinessProbe=probe | {"periodSeconds": 1},
        **keys,
    )
    client = pods.task("ls /t/up", "client", task={"dependsOn": {"name": ["server"]}}, **keys)
    ref = apply(cluster, vcjob(next(iter(probe)).lower(), server, client, minSuccess=1))
    cluster.await_log(ref, "waiting")
    assert "client starts after server is ready" in cluster.cli("why", ref).stdout
    (tmp_path / "go").touch()
    cluster.complete(ref)


def test_a_secret_is_sealed_in_the_database_and_absent_from_output(new_cluster, pods):
    cluster = new_cluster()
    word = "correct-horse-battery"
    secret = core("Secret", "word", stringData={"WORD": word})
    task = pods.task("echo ${#WORD}", envFrom=[{"secretRef": {"name": "word"}}])
    apply(cluster, secret)
    cluster.kill("master")
    cluster.up()
    ref = apply(cluster, secret, vcjob("sealed", task))
    cluster.complete(ref)
    assert cluster.logs(ref) == f"{len(word)}\n"
    seen = json.dumps([cluster.show(ref), cluster.show("secret/word")])
    seen += cluster.cli("list", "secrets").stdout + cluster.cli("show", "secret/word").stdout
    seen += refusal(cluster, core("Secret", "bad", data={"WORD": word + "!"}))
    assert "WORD" in seen and word not in seen
    cluster.down()
    for text in (word, base64.b64encode(word.encode()).decode()):
        assert subprocess.run(["grep", "-rlF", text, cluster.dir]).returncode == 1


def test_an_image_is_pulled_with_a_secret_unless_the_policy_forbids(cluster, pods):
    server = registry.serve(build_layer())
    host = f"127.0.0.1:{server.server_port}"
    name = f"{host}/private/image"
    login = {".dockerconfigjson": json.dumps({"auths": {host: registry.LOGIN}})}
    apply(cluster, core("Secret", "hub", stringData=login))

    def reason(job, secrets, **keys):
        task = pods.task("true", image=name, pod={"imagePullSecrets": secrets}, **keys)
        return cluster.finish(apply(cluster, vcjob(job, task)))["attempts"][0]["exit"]["reason"]

    try:
        assert reason("no-login", []) == "image_not_found"
        assert reason("no-pull", [{"name": "hub"}], imagePullPolicy="Never") == "image_not_found"
        assert reason("pulled", [{"name": "hub"}]) == "exited"
    finally:
        server.shutdown()
        subprocess.run(["docker", "rmi", name], capture_output=True)


def test_a_pod_goes_on_from_where_its_agent_died(new_cluster, pods, tmp_path):
    cluster = new_cluster()
    mounts = {"volumeMounts": [mount("t", "/t")]}
    first = pods.container(f"echo init; {until_exists('/t/one')}", "init", **mounts)
    pod = host_folder(tmp_path) | {"initContainers": [first]}
    script = f"echo main; {until_exists('/t/two')}; exit 4"
    ref = apply(cluster, vcjob("adopted", pods.task(script, pod=pod, **mounts)))
    for line, file in [("init", "one"), ("main", "two")]:
        cluster.await_log(ref, line)
        cluster.kill("agent-1")
        (tmp_path / file).touch()
        cluster.up()
    [attempt] = cluster.finish(ref)["attempts"]
    assert (attempt["exit"]["code"], cluster.logs(ref)) == (4, "init\nmain\n")
    assert containers_of(cluster) == []


def test_a_pod_whose_containers_vanish_runs_again(new_cluster, pods):
    cluster = new_cluster()
    script = "echo attempt $DROVER_ATTEMPT; [ $DROVER_ATTEMPT = 2 ] || sleep 999"
    ref = apply(cluster, vcjob("vanished", pods.task(script)))
    cluster.await_log(ref, "attempt 1")
    cluster.kill("agent-1")
    docker("rm", "--force", *containers_of(cluster))
    cluster.up()
    cluster.complete(ref)
    wait_until(lambda: containers_of(cluster) == [])


def test_a_pod_whose_sandbox_dies_as_it_starts_runs_again(new_cluster, pods, tmp_path):
    cluster = new_cluster(agents=0)
    killed = []

    def kill_the_first_sandbox(request):
        if b'"IpcMode":"container:' in request and not killed:
            killed.append(docker("kill", *containers_of(cluster, "node")))

    with engine_proxy(tmp_path) as engine:
        engine.cut_after = kill_the_first_sandbox
        cluster.add_agent("node", wrapper=["env", "-C", tmp_path], docker={"socket": "d.sock"})
        ref = apply(cluster, vcjob("unlucky", pods.task("echo attempt $DROVER_ATTEMPT")))
        cluster.complete(ref)
        assert "attempt 2" in cluster.logs(ref)
        wait_until(lambda: containers_of(cluster, "node") == [])


def test_applying_twice_or_as_a_dry_run_changes_nothing(new_cluster, pods):
    cluster = new_cluster()
    documents = [core("ConfigMap", "once", data={"a": "b"}), vcjob("once", pods.task("true"))]
    shown = cluster.cli("apply", "-f", "-", "--dry-run", input=json.dumps(documents[1])).stdout
    assert pods.image in shown
    assert "priorityclass/absent" in refusal(
        cluster, *documents, vcjob("other", pods.task("true"), priorityClassName="absent")
    )
    assert cluster.json("list", "jobs") + cluster.json("list", "objects") == []
    ref = apply(cluster, *documents)
    cluster.complete(ref)
    before = cluster.json("list", "jobs"), cluster.json("list", "objects")
    assert apply(cluster, *documents) == ref
    assert (cluster.json("list", "jobs"), cluster.json("list", "objects")) == before
    changed = vcjob("once", pods.task("echo changed"))
    assert "vcjob/once" in refusal(cluster, changed)
    cluster.cli("delete", "vcjob/once")
    assert apply(cluster, changed) != ref
    assert cluster.show(ref)["phase"] == "completed"
