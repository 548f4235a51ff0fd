"""Variables, contexts and secrets stay with their owner, and containers off the host's network."""

import io
import json
import subprocess
import tarfile

import pytest
from det import PROGRAMS
from harness import ROOT, wait_until
from manifests import apply, cron, tfjob, vcjob
from rpc import Api, Code, spec
from web import fetch

TOKEN = "hunter2hunter2"


def test_only_the_owner_and_admins_see_variables_and_contexts(new_cluster, pods, tmp_path):
    cluster = new_cluster()
    ann, bob = cluster.add_user("ann"), cluster.add_user("bob")
    (tmp_path / "code").mkdir()
    job = ann.submit("true", "-e", f"HF_TOKEN={TOKEN}", "--context", tmp_path / "code")
    experiment = ann.apply(
        "true", environment={"environment_variables": {"cpu": [f"HF_TOKEN={TOKEN}"]}}
    )
    role = pods.role("true", "tensorflow", env=[{"name": "HF_TOKEN", "value": TOKEN}])
    nightly = apply(ann, cron("nightly", "@daily", tfjob("", {"Worker": role})))
    manifest = apply(ann, tfjob("now", {"Worker": role}))
    ann.complete(job, experiment)
    for ref in (job, experiment, ann.trials(experiment)[0]["ref"], nightly, manifest):
        for user, sees in ((ann, True), (cluster, True), (bob, False)):
            shown = json.dumps(user.show(ref))
            assert "HF_TOKEN" in shown and (TOKEN in shown) == sees, ref
    assert "HF_TOKEN" in bob.cli("show", job).stdout

    def determined(user, path, body=None):
        url = f"{cluster.client['http']}/api/v1/{path}"
        headers = {"authorization": f"Bearer {user.token}", "content_type": "application/json"}
        return fetch(url, "POST" if body else "GET", body and json.dumps(body), **headers)

    config = {"entrypoint": ["true"], "environment": {"environment_variables": [f"A={TOKEN}"]}}
    command = json.loads(determined(ann, "commands", {"config": config}).body)["command"]["id"]
    for path in ("experiments", "experiments/1", f"commands/{command}", f"tasks/{command}/config"):
        theirs = determined(bob, path)
        assert theirs.status == 200 and TOKEN.encode() not in theirs.body, path
    assert TOKEN.encode() in determined(ann, f"commands/{command}").body

    api = Api(cluster, bob.token)
    assert TOKEN not in str(api("ListHistory")) + str(api("ListObjects"))
    with pytest.raises(Exception, match="only ann and admins"):
        list(api("DownloadContext", reference=job))
    borrowed = spec(context_digest=ann.show(job)["spec"]["context_digest"])
    assert api.code("SubmitJob", spec=borrowed) == Code.NOT_FOUND
    copied = api("GetExperiment", id=1).spec.file_yaml
    assert "was hidden" in bob.refusal("apply", "-f", "-", input=copied)


def test_a_secret_reaches_only_its_owners_jobs(new_cluster, pods):
    cluster = new_cluster()
    ann, bob = cluster.add_user("ann"), cluster.add_user("bob")
    ann.cli("secret", "set", "HF_TOKEN", input=f"{TOKEN} \r\n\n")
    assert ann.json("secret", "list") == ["HF_TOKEN"]
    script = 'printf %s "$HF_TOKEN" | tr a-z A-Z'
    refs = [
        ann.submit(script, "--secret", "HF_TOKEN"),
        ann.submit(script, "--secret", "HF_TOKEN", "--image", pods.image),
        ann.apply(script, "--secret", "HF_TOKEN"),
        ann.cli(
            *("apply", "-f", "-", "--secret", "HF_TOKEN"),
            input=json.dumps(vcjob("v", pods.task(script))),
        ).stdout.strip(),
    ]
    ann.complete(*refs)
    assert [ann.logs(ref).strip() for ref in refs] == [TOKEN.upper()] * 4
    tables = ["directory", "job_specs", "experiment_specs", "audit"]
    dump = cluster.sql(";".join(f"SELECT * FROM drover.{table}" for table in tables))
    assert b"HF_TOKEN".hex() in dump and TOKEN.encode().hex() not in dump
    assert "you have no secret HF_TOKEN" in bob.refusal("run", "--secret", "HF_TOKEN", "--", "true")
    assert TOKEN not in ann.refusal("secret", "set", f"HF_TOKEN={TOKEN}", input="")

    ann.cli("secret", "delete", "HF_TOKEN")
    ann.cli("continue", refs[2])
    wait_until(lambda: "HF_TOKEN has been deleted" in ann.logs(refs[2]))


FILES = {
    ".git/info/exclude": "private\n",
    ".gitignore": "*.log\r/top\r[z-a]\r*.[[:digit:]]\r",
    "app/.gitignore": "\ufeff.env\r\ndata/\r\nweights/\r\n!keep.log\r\n",
    "app/.droverignore": "!data/labels.csv\n!weights/\nnotes.txt\n",
    "app/sub/.gitignore": "/local\n!*.log\n",
}
SENT = "train.py keep.log top data/labels.csv weights/a/w sub/a.log sub/deep/local .gitignore"
LEFT_OUT = """.env a.log data/raw data/more/labels.csv notes.txt sub/.env sub/local weights/b.log
    private run.1"""


def test_a_context_leaves_out_what_git_ignores(cluster, tmp_path):
    for name, text in (FILES | {f"app/{n}": "" for n in f"{SENT} {LEFT_OUT}".split()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(FILES.get(name, text).encode())
    expected = sorted([*SENT.split(), "sub/.gitignore"])

    result = cluster.run("find * .[a-z]* -type f # ./data/raw", "--context", tmp_path / "app")
    assert sorted(result.stdout.split()) == expected
    assert "sending 9 files" in result.stderr and "without .env, a.log" in result.stderr
    assert 'warning: "./data/raw" is left out' in result.stderr

    code = "import sys; from drover.archives import *; sys.stdout.buffer.write(pack(Path())[0])"
    archive = subprocess.check_output(
        [PROGRAMS / "python", "-Bc", code],
        cwd=tmp_path / "app",
        env={"PYTHONPATH": str(ROOT / "clients/python")},
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
        assert sorted(each.name for each in packed if each.isfile()) == expected


def test_a_gang_has_the_hosts_network_only_if_that_is_allowed(two_nodes, lan, image):
    cluster = two_nodes
    ann = cluster.add_user("ann")
    flags = ["--slots", 2, "--image", image]

    def namespaces(user):
        output = user.run("readlink /proc/self/ns/net", *flags).stdout
        return {line.split()[-1] for line in output.splitlines()}

    hosts = namespaces(cluster)
    assert len(hosts) == 1 and not namespaces(ann) & hosts
    # A plain listener would close its side at once, and the sender might leave before it has sent.
    script = """if [ $DROVER_RANK = 0 ]; then nc -l -p $MASTER_PORT -e sh -c 'cat >&3' 3>&1; else
        until hostname | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.1; done; fi 2>/dev/null"""
    assert "job-3-rank-1" in ann.run(script, *flags).stdout

    api = Api(cluster, ann.token)
    container = {"image": image, "network": "none", "command": ["ls", "/sys/class/net"]}
    ref = api("SubmitJob", spec={"roles": [{"container": container, "replicas": 2}]}).references[0]
    ann.complete(ref)
    assert "lo" in ann.logs(ref) and "eth0" not in ann.logs(ref)

    lan.add_agent(cluster, "c", resources={"rdma": 1})
    assert "networks: [host]" in cluster.cli("doctor", check=False).stdout
    allow = [{"users": ["ann"], "networks": ["host"]}]
    cluster.reload(lambda settings: settings.update(security={"allow": allow}))
    assert namespaces(ann) == hosts
    assert "RDMA" not in cluster.cli("doctor", check=False).stdout
