"""Checkpoints in buckets and in folders."""

import hashlib
import importlib.util
import json
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest
from buckets import S3, Azure, AzureWithSignature, Google
from harness import RESUME, ROOT, report, save, until_exists, wait_until
from island import Island
from rpc import Api, spec
from web import fetch


def seaweed(island):
    identity = {"name": "a", "credentials": [{"accessKey": "dummy", "secretKey": "dummy-secret"}]}
    identity["actions"] = ["Admin", "Read", "Write", "List"]
    (island.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = """-ip=127.0.0.1 -dir=. -s3 -s3.config=s3.json -master.telemetry=false -volume.max=50
        -master.volumeSizeLimitMB=100"""
    url = island.serve(8333, "/", "weed", "server", *flags.split())
    island.do(
        subprocess.run,
        ["weed", "shell", "-master=127.0.0.1:9333"],
        input=b"s3.bucket.create -name saved",
        check=True,
    )

    def names(folder=""):
        listing = island.do(
            fetch, f"http://127.0.0.1:8888/buckets/saved/{folder}", accept="application/json"
        )
        found = []
        for entry in json.loads(listing.body)["Entries"] or []:
            name = entry["FullPath"].removeprefix("/buckets/saved/")
            found += [name] if name.endswith(".tar") else names(name + "/")
        return sorted(found)

    storage = {"type": "s3", "bucket": "saved", "endpoint_url": url}
    storage |= {"access_key": "dummy", "secret_key": "dummy-secret"}
    return types.SimpleNamespace(storage=storage, env=None, names=names)


@pytest.fixture(
    params=[S3, Google, Azure, AzureWithSignature, pytest.param(seaweed, marks=pytest.mark.full)]
)
def bucket(request, tmp_path):
    if request.param is seaweed:
        with Island(tmp_path) as island:
            yield seaweed(island)
    else:
        with request.param(tmp_path) as server:
            yield server


def test_resume_on_another_node_download_and_clean_up(bucket, new_cluster, tmp_path):
    cluster = new_cluster(agents=0, config={"checkpoint_storage": bucket.storage})
    cluster.add_agent("a", env=bucket.env)
    # Three parts, and a name that needs escaping.
    script = f"""{RESUME}; cd $DROVER_CHECKPOINT_DIR
        if [ $step = 2 ]; then cat "$DROVER_LATEST_CHECKPOINT"/deep/* | sha256sum; exit; fi
        {save(1, 0.9)}
        mkdir -p "last +%/deep"; echo 2 > "last +%/step"
        head -c 40000000 /dev/urandom > "last +%/deep/weights"
        cat last*/deep/* | sha256sum
        {report(step=2, validation={"loss": 0.1}, checkpoint="last +%")}
        sleep 999"""
    ref = cluster.apply(script)
    wait_until(lambda: len(cluster.json("list", "checkpoints", ref)) == 2)
    assert len(bucket.names()) == 2
    cluster.add_agent("b", env=bucket.env)
    cluster.cli("agent", "disable", "a")
    cluster.complete(ref)
    written, read = re.findall(r"\w{64}", cluster.logs(ref))
    assert written == read

    cluster.cli("checkpoint", "download", ref, tmp_path / "got")
    assert hashlib.sha256((tmp_path / "got/deep/weights").read_bytes()).hexdigest() == written
    wait_until(lambda: len(bucket.names()) == 1, "the worse checkpoint to go")
    assert bucket.names()[0].endswith("/last +%.tar")
    wait_until(lambda: not any(cluster.dir.glob("[ab]/attempts/*")), "local copies to go")
    assert "dummy-secret" not in cluster.cli("show", ref, "-o", "json").stdout


def test_a_checkpoint_counts_only_once_it_is_in_the_bucket(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster()
        bucket.outages = 10**6
        script = f"{save(1, 0.5)}; {until_exists(tmp_path / 'go')}; touch {tmp_path}/done"
        ref = cluster.apply(script, checkpoint_storage=bucket.storage)
        (tmp_path / "go").touch()
        wait_until(lambda: bucket.outages < 10**6 - 2 and (tmp_path / "done").exists())
        assert cluster.json("list", "checkpoints", ref) == []
        assert cluster.show(ref)["phase"] == "running"
        cluster.kill("agent-1")
        bucket.outages = 0
        cluster.up()
        cluster.complete(ref)
        assert len(bucket.names()) == len(cluster.json("list", "checkpoints", ref)) == 1
    dump = cluster.sql("SELECT * FROM drover.job_specs; SELECT * FROM drover.experiments")
    assert b"saved".hex() in dump and b"dummy-secret".hex() not in dump


def test_a_refusal_by_the_bucket_is_in_the_log(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(
            config={"checkpoint_storage": bucket.storage | {"access_key": "wrong"}}
        )
        ref = cluster.apply(save(1, 0.5))
        cluster.finish(ref)
    assert "403 AccessDenied" in cluster.logs(ref)
    assert cluster.json("list", "checkpoints", ref) == []


def test_a_checkpoint_beyond_the_limit_is_refused_before_any_of_it_is_sent(new_cluster, tmp_path):
    with S3(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage})
        bucket.outages = 1
        script = "cd $DROVER_CHECKPOINT_DIR; mkdir c; truncate -s 1450G c/a; echo >c/b"
        ref = cluster.apply(f"{script}; {report(step=1, checkpoint='c')}")
        cluster.finish(ref)
        assert bucket.outages == 1
    assert "larger than the limit of 1.4 TiB" in cluster.logs(ref)
    assert cluster.json("list", "checkpoints", ref) == []


def test_a_large_checkpoint_passes_through_an_agent_in_pieces(new_cluster, tmp_path):
    sizes = []

    class Measuring(S3):
        def answer(self, request):
            answer = super().answer(request)
            sizes.append(max(len(request.body), len(answer.body)))
            return answer

    with Measuring(tmp_path) as bucket:
        cluster = new_cluster(config={"checkpoint_storage": bucket.storage})
        script = "cd $DROVER_CHECKPOINT_DIR; mkdir c; yes | head -c 100M > c/f"
        ref = cluster.submit(f"{script}; {report(step=1, checkpoint='c')}")
        cluster.complete(ref)
        cluster.cli("checkpoint", "download", ref, tmp_path / "got")
    assert Path(tmp_path / "got/f").stat().st_size == 100 << 20
    assert max(sizes) == 16 << 20


def test_resume_download_and_clean_up_in_a_directory(new_cluster, tmp_path):
    saved = tmp_path / "saved"
    cluster = new_cluster(
        config={"checkpoint_storage": {"type": "directory", "container_path": str(saved)}}
    )
    script = f"{RESUME}; if [ $step = 0 ]; then {save(1, 0.9)}; exit 1; fi; {save(2, 0.1)}"
    ref = cluster.apply(script)
    cluster.complete(ref)
    assert cluster.logs(ref) == "from 0\nfrom 1\n"
    cluster.cli("checkpoint", "download", ref, tmp_path / "got")
    assert (tmp_path / "got/step").read_text() == "2\n"
    wait_until(lambda: [path.name for path in saved.glob("*/*/*")] == ["s2"])


@pytest.fixture
def squashed(public_folder):
    """The folder "mount" shows "export", and does not trust root."""
    if os.geteuid() != 0 or not importlib.util.find_spec("fusepy"):
        pytest.skip("needs root and Debian's python3-fusepy")
    export, mount = public_folder / "export", public_folder / "mount"
    export.mkdir()
    mount.mkdir()
    server = subprocess.Popen([sys.executable, ROOT / "tests/e2e/squashing.py", export, mount])
    wait_until(lambda: mount.is_mount() or server.poll() is not None)
    yield export, mount
    subprocess.check_call(["umount", "--lazy", mount])
    server.kill()
    server.wait()


@pytest.mark.parametrize("in_container", [True, False])
def test_files_are_kept_where_root_is_squashed(
    squashed, new_cluster, public_folder, image, tmp_path, in_container
):
    export, mount = squashed
    export.chmod(0o1777)
    storage = {"type": "shared_fs", "host_path": str(mount)}
    cluster = new_cluster(agents=0, config={"checkpoint_storage": storage})
    cluster.add_agent("a", state_dir=str(public_folder / "state"))
    user = cluster.add_user("ann", "--unix-user", "2001:3000")
    script = "umask 077; mkdir -p d; echo x >> d/w; echo y >> $DROVER_OUTPUT_DIR/o; [ -s d/2 ]"
    flags = ["--image", image] if in_container else []
    ref = user.submit(f"{script} || {{ echo > d/2; exit 1; }}", "--max-restarts", 1, *flags)
    user.complete(ref)
    user.cli("cp", ref, tmp_path / "got")
    assert [(tmp_path / "got" / name).read_text() for name in ("d/w", "o")] == ["x\nx\n", "y\ny\n"]
    user.cli("delete", ref)
    wait_until(lambda: not any(export.glob("*/*")), "its folders to go")


@pytest.mark.parametrize("mode", [0o1777, 0o2770], ids=oct)
def test_a_checkpoint_is_linked_where_root_is_squashed(squashed, new_cluster, public_folder, mode):
    export, mount = squashed
    os.chown(export, 3000, 3000)
    export.chmod(mode)
    storage = {"type": "shared_fs", "host_path": str(mount)}
    cluster = new_cluster(agents=0, config={"checkpoint_storage": storage})
    cluster.add_agent("a", state_dir=str(public_folder / "state"))
    user = cluster.add_user("ann", "--unix-user", "2001:3000")
    name = "00000000-0000-4000-8000-000000000001"
    script = f"cd $DROVER_CHECKPOINT_DIR; mkdir {name}; echo 1 > {name}/step"
    job = spec(f"{script}; {report(step=1, checkpoint=name)}", publish_checkpoints=True)
    [ref] = Api(cluster, user.token)("SubmitJob", spec=job).references
    user.complete(ref)
    read = subprocess.check_output(["cat", mount / name / "step"], user=2001, group=3000)
    assert read == b"1\n"
    user.cli("delete", ref)
    wait_until(lambda: not (export / name).is_symlink(), "the link to go")


@pytest.mark.parametrize(
    "mode, in_container", [(0o1777, True), (0o2775, True), (0o2770, False)], ids=str
)
def test_checkpoints_work_where_root_is_squashed(
    squashed, new_cluster, public_folder, image, tmp_path, mode, in_container
):
    export, mount = squashed
    os.chown(export, 3000, 3000)
    export.chmod(mode)
    storage = {"type": "shared_fs", "host_path": str(mount)}
    cluster = new_cluster(agents=0, config={"checkpoint_storage": storage})
    cluster.add_agent("a", state_dir=str(public_folder / "state"))
    script = (
        f"umask 077; {RESUME}; if [ $step = 0 ]; then {save(1, 0.9)}; exit 1; fi; {save(2, 0.1)}"
    )
    for uid in (2001, 2002):
        user = cluster.add_user(f"user{uid}", "--unix-user", f"{uid}:3000")
        ref = user.apply(script, environment={"image": image} if in_container else {})
        user.complete(ref)
        assert user.logs(ref) == "from 0\nfrom 1\n"
        user.cli("checkpoint", "download", ref, tmp_path / f"got{uid}")
        assert (tmp_path / f"got{uid}/step").read_text() == "2\n"
    kept = [("s2", 2001), ("s2", 2002)]
    wait_until(lambda: sorted((p.name, p.stat().st_uid) for p in export.glob("*/*/*")) == kept)
    wait_until(lambda: len(list(export.glob("*/*"))) == 2, "empty folders to go")
