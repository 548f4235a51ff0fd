"""Checkpoints where Determined's users look for them, and deleting parts of them."""

import json
import os
import uuid

import pytest
from buckets import S3, Azure, Google
from det import Det
from drover.v1 import experiment_pb2
from harness import report, wait_until
from rpc import Api, spec
from web import fetch

NAME = str(uuid.UUID(int=1))
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="without an image, it needs root")
FILL = """mkdir -p deep/er empty; echo 1 > "a &+%.pt"; echo 22 > deep/er/b.pt; : > deep/none
    echo 333 > .hidden.pt; ln -s deep/er/b.pt link"""
FILES = {"a &+%.pt": "1\n", "deep/er/b.pt": "22\n", "deep/none": "", ".hidden.pt": "333\n"}


def saving(script, name=NAME):
    """Shell code that runs `script` in a checkpoint's folder, and reports that."""
    folder = f"$DROVER_CHECKPOINT_DIR/{name}"
    return f"mkdir -p {folder}; cd {folder}; {script}; {report(step=1, checkpoint=name)}"


def submit(cluster, script, replicas=1, **fields):
    job = spec(script, publish_checkpoints=True, **fields)
    job["roles"][0] |= {"replicas": replicas, "restart_policy": "RESTART_POLICY_ON_FAILURE"}
    return Api(cluster)("SubmitJob", spec=job).references[0]


def run(cluster, script, **fields):
    """Returns the job, and the identifiers of its checkpoints."""
    ref = submit(cluster, script, **fields)
    cluster.complete(ref)
    return ref, [each["location"]["id"] for each in cluster.json("list", "checkpoints", ref)]


def content_of(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def download(cluster, which, tmp_path):
    folder = tmp_path / uuid.uuid4().hex
    cluster.cli("checkpoint", "download", which, folder)
    return folder


def call(cluster, method, path, body=None):
    answer = fetch(
        cluster.client["http"] + path,
        method,
        body and json.dumps(body),
        authorization="Bearer " + cluster.client["token"],
    )
    assert answer.status == 200, answer.body
    return json.loads(answer.body)


def describe(cluster, name):
    return call(cluster, "GET", f"/api/v1/checkpoints/{name}")["checkpoint"]


def move_to_top(cluster, checkpoint, **location):
    """Makes its record that of a checkpoint which Determined has written."""
    where = f"WHERE id = '{checkpoint}'"
    stored = cluster.sql(f"SELECT encode(record, 'hex') FROM drover.checkpoints {where}")
    record = experiment_pb2.Checkpoint.FromString(bytes.fromhex(stored))
    record.location.folder = ""
    record.location.ClearField("shard_folders")
    record.location.MergeFrom(type(record.location)(**location))
    record.agent = ""
    text = record.SerializeToString().hex()
    cluster.sql(f"UPDATE drover.checkpoints SET record = decode('{text}', 'hex') {where}")


@pytest.mark.parametrize("kind", [S3, Google, Azure])
def test_in_a_bucket_each_file_is_an_object(kind, new_cluster, tmp_path):
    with kind(tmp_path) as bucket:
        cluster = new_cluster(agents=0, config={"checkpoint_storage": bucket.storage})
        cluster.add_agent("a", env=bucket.env)
        resume = '[ -z "$DROVER_LATEST_CHECKPOINT" ] || exec cat $DROVER_LATEST_CHECKPOINT/link'
        large = "head -c 17000000 /dev/zero > large"
        ref, [saved] = run(
            cluster, f"{resume}; {saving(f'{FILL}; {large}')}; false", max_restarts=1
        )
        assert cluster.logs(ref).endswith("22\n")
        objects = {name.removeprefix(NAME + "/") for name in bucket.names() if name[0] != "."}
        assert objects == {*FILES, "empty/", "large"}
        got = download(cluster, saved, tmp_path)
        assert content_of(got) == FILES | {"large": "\0" * 17000000}
        assert (got / "empty").is_dir() and os.readlink(got / "link") == "deep/er/b.pt"

        cluster.cli("checkpoint", "delete", saved, "--files", "**/*.pt", "--files", "l*")
        assert set(content_of(download(cluster, saved, tmp_path))) == {"deep/none", ".hidden.pt"}
        assert cluster.json("list", "checkpoints", ref)[0]["bytes"] == 4
        cluster.cli("delete", ref)
        wait_until(lambda: not bucket.names(), "its objects to go")


def test_a_name_in_a_bucket_belongs_to_the_tasks_of_one_job(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage | {"prefix": "p"}})
        _, [first] = run(cluster, saving("echo $DROVER_RANK > $DROVER_RANK"), replicas=2)
        assert content_of(download(cluster, first, tmp_path)) == {"0": "0\n", "1": "1\n"}
        foreign = str(uuid.UUID(int=2))
        bucket.objects[f"p/{foreign}/0"] = b"theirs"
        before = bucket.objects.copy()

        script = f"{saving('echo new > 0')}; {saving('echo new > 0', foreign)}"
        second, stored = run(cluster, script)
        assert not stored and cluster.logs(second).count("another checkpoint of that name") == 2
        cluster.cli("delete", second)
        wait_until(lambda: cluster.sql("SELECT count(*) FROM drover.trash") == "0")
        assert bucket.objects == before


def test_an_archive_in_a_bucket_is_pruned_and_determineds_objects_are_read(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage})
        resume = '[ -z "$DROVER_LATEST_CHECKPOINT" ] || exec cat $DROVER_LATEST_CHECKPOINT/code/a'
        ref = cluster.submit(f"{resume}; {saving(FILL)}")
        cluster.complete(ref)
        [saved] = [each["location"]["id"] for each in cluster.json("list", "checkpoints", ref)]
        assert (
            "2 files left"
            in cluster.cli(
                "checkpoint", "delete", saved, "--files", "*.pt", "--files", "deep/"
            ).stdout
        )
        assert content_of(download(cluster, saved, tmp_path)) == {".hidden.pt": "333\n"}
        config = describe(cluster, NAME)["training"]["experimentConfig"]
        assert config["checkpoint_storage"]["type"] == "directory"

        # As when an older agent has uploaded an archive where the master expects objects.
        [archive] = bucket.names()
        move_to_top(cluster, saved, unpacked=True, shard_folders=[os.path.dirname(archive)])
        assert content_of(download(cluster, saved, tmp_path)) == {".hidden.pt": "333\n"}

        bucket.objects = {f"{NAME}/code/": b"", f"{NAME}/code/a": b"old\n", f"{NAME}-2/b": b"b"}
        assert "404" in cluster.refusal("checkpoint", "download", saved, tmp_path / "foreign")
        move_to_top(cluster, saved, unpacked=True, shard_folders=[])
        assert content_of(download(cluster, saved, tmp_path)) == {"code/a": "old\n"}
        cluster.cli("continue", ref)
        cluster.complete(ref)
        assert cluster.logs(ref).endswith("old\n")
        cluster.cli("checkpoint", "delete", saved)
        wait_until(lambda: f"{NAME}/code/" not in bucket.names(), "its objects to go")
        assert f"{NAME}-2/b" in bucket.names()


def test_a_link_in_a_folder_belongs_to_its_checkpoint(new_cluster, tmp_path):
    cluster = new_cluster()
    link = cluster.dir / "checkpoints" / NAME
    first, [saved] = run(cluster, saving(FILL))
    assert content_of(link) == FILES and not os.path.isabs(os.readlink(link))

    second, [other] = run(cluster, saving("echo new > 0"))
    assert "only through the master" in cluster.logs(second)
    assert content_of(download(cluster, other, tmp_path)) == {"0": "new\n"}
    cluster.cli("delete", second)
    wait_until(lambda: not list(link.parent.glob("*/job-2-*")), "its folder to go")
    assert content_of(link) == FILES

    cluster.cli("checkpoint", "pin", saved)
    assert "pinned" in cluster.refusal("checkpoint", "delete", saved, "--files", "*.pt")
    cluster.cli("checkpoint", "unpin", saved)
    for glob in ("../*", "/etc", ""):
        assert "within" in cluster.refusal("checkpoint", "delete", saved, "--files", glob)
    running = submit(cluster, saving("echo > 0", "c") + "; sleep 999")
    latest = wait_until(lambda: cluster.json("list", "checkpoints", running))[0]["location"]["id"]
    assert "resume" in cluster.refusal("checkpoint", "delete", latest, "--files", "0")
    assert content_of(link) == FILES

    cluster.cli("delete", first)
    wait_until(lambda: not link.is_symlink(), "the link to go")


@pytest.mark.parametrize("in_container", [False, True])
def test_determineds_own_folder_is_resumed_from_and_deleted(
    new_cluster, tmp_path, request, in_container
):
    cluster = new_cluster()
    ref = cluster.submit(saving("echo old > step"))
    cluster.complete(ref)
    [saved] = [each["location"]["id"] for each in cluster.json("list", "checkpoints", ref)]
    storage = cluster.dir / "checkpoints"
    next(storage.glob(f"*/*/{NAME}")).rename(storage / NAME)
    move_to_top(cluster, saved)
    assert content_of(download(cluster, saved, tmp_path)) == {"step": "old\n"}

    environment = {"image": request.getfixturevalue("image")} if in_container else {}
    script = "cat $DROVER_LATEST_CHECKPOINT/step; ls $DROVER_LATEST_CHECKPOINT/.."
    warm = cluster.apply(script, searcher={"source_checkpoint_uuid": NAME}, environment=environment)
    cluster.complete(warm)
    content, *seen = cluster.logs(warm).split()
    # A container sees nothing else of the storage.
    assert content == "old" and (seen == [NAME]) == in_container
    cluster.cli("delete", warm)
    cluster.cli("checkpoint", "delete", saved)
    wait_until(lambda: not (storage / NAME).exists(), "its folder to go")
    assert storage.exists()


@needs_root
def test_det_downloads_from_a_folder_and_removes_files(new_cluster, tmp_path):
    cluster = new_cluster()
    det = Det(cluster, tmp_path)
    storage = {"type": "shared_fs", "host_path": str(tmp_path), "storage_path": "saved"}
    det.create("python3 count.py 1", checkpoint_storage=storage)
    cluster.complete("experiment/1")
    name = cluster.json("list", "checkpoints", "job/1")[0]["location"]["name"]
    top = tmp_path / "saved"
    det("checkpoint download --mode direct -o a", name)
    assert content_of(tmp_path / "a") == content_of(top / name) and (top / name / "step").exists()
    (top / name).rename(top / "away")
    det("checkpoint download -o b", name)
    assert content_of(tmp_path / "b") == content_of(tmp_path / "a")
    (top / "away").rename(top / name)

    flags = "--save-experiment-best 0 --save-trial-best 0 --save-trial-latest 0"
    preview = det(f"experiment set gc-policy 1 {flags}", input="n\n")
    assert name in preview and "delete 1 checkpoints with validations" in preview

    def remove(*globs):
        body = {"checkpointUuids": [name], "checkpointGlobs": globs}
        call(cluster, "POST", "/api/v1/checkpoints/rm", body)
        return describe(cluster, name)

    whole = describe(cluster, name)
    assert whole["storageId"] > 0 and remove() == whole
    det("checkpoint rm --yes --glob st*", name)
    part = describe(cluster, name)
    assert part["state"] == "STATE_PARTIALLY_DELETED" and not (top / name / "step").exists()
    assert part["resources"] == {"metadata.json": whole["resources"]["metadata.json"]}
    experiment = call(cluster, "GET", "/api/v1/experiments/1")["experiment"]
    assert experiment["checkpointSize"] == part["resources"]["metadata.json"]

    (top / name / "x[1]").write_text("x")
    assert "x[1]" in remove()["resources"]
    patch = {"uuid": name, "resources": {"resources": part["resources"]}}
    call(cluster, "PATCH", "/api/v1/checkpoints", {"checkpoints": [patch, {"uuid": name}]})
    assert describe(cluster, name) == part and not (top / name / "x[1]").exists()
    assert remove("*") == part | {"state": "STATE_DELETED"}
    wait_until(lambda: not (top / name).is_symlink(), "the link to go")

    events = top / call(cluster, "GET", "/info")["cluster_id"] / "tensorboard/experiment/1"
    assert list(next(events.glob("trial/1/*")).rglob("*tfevents*"))
    det("experiment delete-tb-files 1")
    wait_until(lambda: not events.exists() and not list(top.rglob("*tfevents*")))
    (events / "trial").mkdir(parents=True)
    call(cluster, "DELETE", "/api/v1/experiments/1")
    wait_until(lambda: not events.exists(), "the links to go with the experiment")


@needs_root
def test_det_downloads_from_a_bucket_with_its_own_credentials(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage | {"prefix": "p/q"}})
        det = Det(cluster, tmp_path)
        det.create("python3 count.py 1")
        cluster.complete("experiment/1")
        name = cluster.json("list", "checkpoints", "job/1")[0]["location"]["name"]
        assert bucket.objects[f"p/q/{name}/step"] == b"1"
        assert "dummy" not in json.dumps(describe(cluster, name))
        det("checkpoint download -o through-master", name)
        det.env |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
        det("checkpoint download --mode direct -o direct", name)
        assert content_of(tmp_path / "direct") == content_of(tmp_path / "through-master")
        assert (tmp_path / "direct/step").exists()

        assert "tfevents" in cluster.cli("ls", "-R", "job/1").stdout
        call(cluster, "DELETE", "/api/v1/experiments/1/tensorboard-files")
        wait_until(lambda: "tfevents" not in cluster.cli("ls", "-R", "job/1").stdout)
