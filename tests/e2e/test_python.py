"""The Python package as pip installs it, and the manual's examples."""

import re
import shutil
import socket
import subprocess
import sys
import textwrap

import pytest
from checkouts import make_checkout
from det import PROGRAMS
from harness import PATIENCE, ROOT, clean_environment, until_exists
from installation import Installation
from proxy import Proxy

pytestmark = pytest.mark.skipif(not PROGRAMS.exists(), reason="scripts/test.sh installs pandas")
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def run(*command, env=None, **options):
    options |= {"env": clean_environment(**(env or {})), "timeout": 2 * PATIENCE}
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variable that finds the package, which came from a wheel and equals that from Git."""
    folder = tmp_path_factory.mktemp("python")
    repository = folder / "repository"
    shutil.copytree(ROOT / "clients", repository / "clients")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "all"]):
        run("git", *words, cwd=repository)
    pip = PROGRAMS / "pip"
    run(pip, "wheel", *OFFLINE, repository / "clients/python", cwd=folder)
    url = f"git+file://{repository}#subdirectory=clients/python"
    for source, target in ((next(folder.glob("*.whl")), "wheel"), (url, "git")):
        run(pip, "install", *OFFLINE, "--target", folder / target, source)
        assert (folder / target / "drover/py.typed").exists()
    run("diff", "-r", "-x", "__pycache__", folder / "wheel/drover", folder / "git/drover")
    return {"PYTHONPATH": str(folder / "wheel")}


@pytest.fixture
def start(new_cluster, installed, tmp_path):
    """Gives a cluster whose tasks have the package, and a way to run scripts against it."""

    def cluster_with(**options):
        variables = [f"PYTHONPATH={installed['PYTHONPATH']}"]
        config = {"task_container_defaults": {"environment_variables": variables}}
        cluster = new_cluster(config=config, **options)

        def script(text, background=False):
            command = [
                PROGRAMS / "python",
                "-uc",
                "import drover, pytest\n" + textwrap.dedent(text),
            ]
            if not background:
                return run(*command, env=cluster.env | installed, cwd=tmp_path).stdout
            environment = clean_environment(**cluster.env, **installed)
            return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

        return cluster, script

    return cluster_with


def test_the_manuals_python_on_and_off_the_cluster(start, installed, tmp_path):
    training, client = examples("guides/python.md", "python")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(training)
    alone = run(sys.executable, "-S", "code/train.py", env=installed, cwd=tmp_path)
    assert alone.stdout == "weight 2.64\n" and len(alone.stderr.splitlines()) == 22
    assert (tmp_path / "checkpoints/step-20/weight").exists()

    _, script = start()
    output = script(client)
    assert output.startswith("weight 2.64\nhparams.rate\n0.01 ")
    assert float((tmp_path / "best/weight").read_text()) == pytest.approx(3 - 3 * 0.5**20)


@pytest.mark.parametrize(("index", "expected"), [(0, "PHASE_COMPLETED"), (1, "PHASE_PAUSED")])
def test_the_manuals_grpcurl_and_curl(new_cluster, index, expected):
    text = examples("reference/api.md", "sh")[index]
    if not shutil.which(text.split()[0]):
        pytest.skip("scripts/test.sh installs grpcurl with micromamba")
    cluster = new_cluster()
    text = text.replace("127.0.0.1:8081", cluster.client["master"])
    text = text.replace("http://127.0.0.1:8080", cluster.client["http"])
    variables = {"TOKEN": cluster.client["token"], "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    output = run("sh", "-ec", text, env=variables).stdout
    assert "job/1" in output and expected in output


def test_a_pause_saves_and_the_job_goes_on_from_there(start):
    cluster, script = start()
    training = """
import time
from drover import task
print("from", task.latest_step(), task.stop_requested())
while not task.latest_checkpoint() and not task.stop_requested():
    time.sleep(0.05)
with task.checkpoint(7) as folder:
    (folder / "link").symlink_to("/etc/passwd")
task.report(7, training={"step": 1, "odd": float("nan")})
"""
    output = script(f"""
        job = drover.Client().run(["python3", "-c", {training!r}])
        next(job.logs(follow=True))
        with pytest.raises(TimeoutError):
            job.wait(timeout=0.1)
        job.pause()
        while job.phase() != "paused":
            pass
        job.resume()
        print(*job.wait().logs(), sep=",")
        row = job.metrics()[0]
        print(row["step"], row["metric.step"], row["odd"])
        print((job.checkpoints()[0].download("got") / "link").readlink())
        with pytest.raises(FileExistsError):
            job.checkpoints()[0].download("got")""")
    assert output.splitlines() == ["from 0 False,from 7 False", "7 1.0 nan", "/etc/passwd"]


def test_logs_and_waiting_go_on_across_a_restart(start, tmp_path):
    cluster, script = start()
    command = (
        f"printf 'one\\ntw\\303'; {until_exists(tmp_path / 'go')}; printf '\\266\\nthree'; exit 3"
    )
    reader = script(
        f"""
        job = drover.Client().run({command!r})
        for line in job.logs(follow=True):
            print(line)
        with pytest.raises(drover.Failed, match="code 3"):
            job.wait()""",
        background=True,
    )
    assert reader.stdout.readline() == "one\n"
    cluster.kill("master")
    (tmp_path / "go").touch()
    cluster.up()
    assert (reader.communicate(timeout=PATIENCE)[0], reader.returncode) == ("twö\nthree\n", 0)


def test_a_submission_whose_answer_is_lost_makes_one_job(start):
    cluster, script = start(agents=0)
    port = int(cluster.client["http"].rsplit(":", 1)[1])
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        client = f"drover.Client({url!r}, {cluster.client['token']!r})"
        submitter = script(f"print({client}.run('true').ref)", background=True)
        with server.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            while not (piece := near.recv(65536)).endswith(b"}"):
                far.sendall(piece)
            far.sendall(piece)
            assert b"200 OK" in far.recv(100)
        with Proxy(lambda: socket.create_connection(("127.0.0.1", port)), server):
            assert submitter.communicate(timeout=PATIENCE)[0] == "job/1\n"
    assert len(cluster.json("list", "jobs")) == 1


def test_contexts_errors_and_warnings_are_as_the_commands(start, tmp_path):
    cluster, script = start()
    for name in ("kept", "data/big", "data/small", "a.pyc", ".git/config", "deep/shared_fs"):
        (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "code" / name).write_text(name)
    (tmp_path / "code/.droverignore").write_bytes(b"\xef\xbb\xbfdata/*\r\n!data/small\r\n")
    (tmp_path / "bad.yaml").write_text("entrypoint: x\nsearcher: {name: single, metrik: m}")
    listing = "find . -type f | sort"
    output = script(f"""
        client = drover.Client()
        print(*client.run({listing!r}, context="code").wait().logs(), sep="\\n")
        with pytest.raises(drover.Error, match="bad.yaml:2:.*did you mean metric"):
            client.apply("bad.yaml")
        file = dict(entrypoint="x", searcher=dict(name="single", metric="m"))
        file["profiling"] = dict(enabled=True)
        with pytest.warns(UserWarning, match="profiling"):
            client.apply(file, dry_run=True)
        with pytest.raises(ValueError, match="needs https"):
            drover.Client("http://example.invalid", "token")""")
    assert output == cluster.run(listing, "--context", tmp_path / "code").stdout
    assert output.split() == ["./data/small", "./deep/shared_fs", "./kept"]


def test_a_jobs_files_are_listed_downloaded_and_deleted(start, tmp_path):
    _, script = start()
    output = script("""
        job = drover.Client().run("mkdir -p a/b; echo w > a/b/model; touch top").wait()
        print(*(f"{each['path']}:{each['size']}" for each in job.files(recursive=True)))
        print(job.download("a/b/model"), job.download("a/b", "part"), job.download(folder="all"))
        with pytest.raises(drover.Error, match="no file"):
            job.download("nope")
        job.delete()
        with pytest.raises(drover.Error, match="there is no job/1"):
            job.files()""")
    assert output == "a:0 a/b:0 a/b/model:2 top:0\nmodel part/b all\n"
    for path in ("model", "part/b/model", "all/a/b/model"):
        assert (tmp_path / path).read_text() == "w\n"


def test_a_login_with_a_private_authority_serves_the_client_too(start):
    site, script = start(kind=Installation)
    assert script("print(drover.Client().call('GetCluster')['user'])") == "admin\n"
    stranger = f"drover.Client({site.client['http']!r}, 'token').call('GetCluster')"
    script(f"with pytest.raises(drover.Error, match='not trusted'): {stranger}")


def test_a_sweep_is_compared_rerun_extended_and_traced(start, tmp_path):
    cluster, script = start()
    make_checkout(tmp_path / "code")
    script(
        """
        import pandas
        client = drover.Client()
        with pytest.raises(ValueError, match="never uses the parameter x"):
            client.sweep("true", {"x": [1]}, metric="loss")
        search = client.sweep(
            "sh run.sh loss={{x}}", {"x": drover.Int(1, 9)}, metric="loss", trials=2, context="code"
        ).wait().extend(1).wait()
        again = client.rerun(search, params={"x": 0}, name="again").wait()
        frame = pandas.DataFrame(client.compare(search, again))
        assert len(frame) == 4 and list(frame["hparams.x"]) == list(frame["validation/loss"])
        assert again.hparams() == {"x": 0} and frame["name"].iloc[-1] == "again"
        assert search.best_trial().value() == frame["best_value"].min()
        assert len(search.results()) == 3 and frame["dirty"].all()
        assert (again.code("back") / "run.sh").exists()
        """
    )
    theirs = cluster.submit("true", "--context", tmp_path / "code")
    assert cluster.show("job/1")["spec"]["provenance"] == cluster.show(theirs)["spec"]["provenance"]


def test_pipelines_filters_and_log_tails(start):
    _, script = start()
    script(
        """
        from datetime import timedelta
        client = drover.Client()
        first = client.run("seq 20000 | tee data; printf open", setup="true")
        command = "tail -1 in/data; exit $DROVER_ARRAY_INDEX"
        array = client.run_array(command, 2, inputs={"in": first})
        with pytest.raises(drover.Failed, match="1 of array/2"):
            array.wait()
        assert list(array.logs()) == ["20000"] * 2
        client.rerun(array, failed=True, command="true").wait()
        assert list(first.logs(tail=2)) == ["20000", "open"]
        assert next(first.logs(tail=9001, follow=True)) == "11000"
        assert list(first.logs(since=timedelta(hours=-1))) == []
        assert next(first.logs(tail=1, timestamps=True)).endswith("+00:00 open")

        waiting = client.run("sleep 999", labels=["x"], name="Long")
        assert list(client.jobs(mine=True, name="long", since=timedelta(hours=1))) == [waiting]
        with pytest.raises(TypeError, match="no argument 'lable'; did you mean 'label'"):
            client.kill(lable="x")
        with pytest.raises(TypeError, match="did you mean 'slots'"):
            client.run("true", slot=2)
        with pytest.raises(ValueError, match="say which"):
            client.kill(label="")
        assert client.kill(label="x") == [waiting.ref]
        """
    )


def test_the_client_knows_every_field_that_a_user_may_give(installed):
    from drover.v1 import api_pb2, job_pb2

    names = (
        "from drover.arguments import *; print(JOB_FIELDS, APPLY_FIELDS, FILTER_FIELDS, sep='|')"
    )
    known = run(PROGRAMS / "python", "-c", names, env=installed).stdout.split("|")
    own = {"origin", "unmanaged", "secrets_owner", "file_name", "content", "idempotency_key"}
    for message, fields in zip(
        (job_pb2.JobSpec, api_pb2.ApplyRequest, api_pb2.Filter), known, strict=True
    ):
        assert set(message.DESCRIPTOR.fields_by_name) - own <= set(fields.split())


def test_drover_master_names_the_cluster_as_it_does_for_the_command(cluster, installed, tmp_path):
    variables = {"DROVER_MASTER": cluster.client["master"], "HOME": str(tmp_path)}
    variables |= installed | {"DROVER_TOKEN": cluster.client["token"]}
    user = "import drover; print(drover.Client().call('GetCluster')['user'])"
    assert run(sys.executable, "-c", user, env=variables).stdout == "admin\n"
