"""Requirements and setup commands, which a node runs once."""

import zipfile

import pytest
from containers import docker
from det import PROGRAMS
from environments import conda_environment
from harness import until_exists, wait_until


def write_wheel(folder):
    with zipfile.ZipFile(folder / "answer-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "VALUE = 42")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"answer-1.dist-info/{name}", text)


@pytest.mark.parametrize("installer", ["pip", pytest.param("uv", marks=pytest.mark.full)])
def test_requirements_are_installed_once(new_cluster, tmp_path, installer):
    cluster, code = new_cluster(), tmp_path / "code"
    (code / "wheels").mkdir(parents=True)
    write_wheel(code / "wheels")
    path = f"{PROGRAMS}:/usr/bin:/bin"
    if installer == "uv":
        path += f":{conda_environment('frameworks')}/bin"
    (code / "wheels/r.txt").write_text("-r base.txt\n")
    (code / "wheels/base.txt").write_bytes(
        "\ufeff--no-index\r\n\r\n--find-links ../wheels\r\nanswer\r\n".encode()
    )
    flags = ["--context", code, "--requirements", code / "wheels/r.txt", "--env", f"PATH={path}"]
    script = "python -c 'import answer, yaml; print(answer.VALUE)'"
    first = cluster.run(script, *flags).stdout
    assert first.endswith("42\n") and ("+ answer==1" in first) == (installer == "uv")
    (code / "train.py").touch()
    assert cluster.run(script, *flags).stdout == "42\n"


def test_a_setup_runs_once_for_each_user_and_content_and_a_failure_is_not_kept(
    new_cluster, tmp_path
):
    cluster = new_cluster()
    setup = f"""echo ran >> {tmp_path}/count; [ -e {tmp_path}/fixed ]; echo 1 > made
        {until_exists(tmp_path / "go")}; ln -s /bin/cat $DROVER_ENVIRONMENT/bin/tool"""
    assert "its setup failed" in cluster.finish(cluster.submit("true", "--setup", setup))["reason"]
    (tmp_path / "fixed").touch()
    both = cluster.submit("tool made", "--setup", setup, "--array", 2).split()
    wait_until(lambda: len((tmp_path / "count").read_text().split()) == 2)
    cluster.kill("agent-1")
    cluster.up()
    (tmp_path / "go").touch()
    cluster.complete(*both)
    assert all(cluster.logs(job).endswith("1\n") for job in both)
    for who, text, count in (
        (cluster, setup, 2),
        (cluster, setup + " ", 3),
        (cluster.add_user("b"), setup, 4),
    ):
        who.run("tool made", "--setup", text)
        assert len((tmp_path / "count").read_text().split()) == count


def test_a_setup_runs_again_when_a_file_that_it_used_has_changed(new_cluster, tmp_path):
    cluster, code = new_cluster(), tmp_path / "code"
    # None is named outright: they are changed, read, and matched.
    setup = "chmod +x $(echo run).sh; cat $(echo in)put dist/*.whl > made"
    files = {"run.sh": "cat made; echo 1", "input": "a", "dist/1.whl": "b", "other": ""}
    (code / "dist").mkdir(parents=True)

    def output(**changes):
        for name, text in (files | changes).items():
            (code / name).write_text(text)
        return cluster.run("./run.sh", "--context", code, "--setup", setup).stdout

    assert output().endswith("ab1\n")
    assert output(**{"run.sh": "echo 2"}).endswith("2\n")
    assert output(input="c").endswith("cb1\n")
    assert output(other="d") == "ab1\n"
    assert output(**{"dist/2.whl": "e"}).endswith("abe1\n")


def test_a_setup_changes_the_image_and_the_cache_keeps_its_bound(new_cluster, image):
    cluster = new_cluster(agents=0)
    cluster.add_agent("a", environment_cache_limit="3MiB")
    before = set(docker("images", "--quiet", "drover-environment").split())

    def run(name):
        setup = f"echo installing; head -c 2000000 /dev/urandom > /tmp/{name}"
        return cluster.run(f"ls /tmp/{name}", "--image", image, "--setup", setup).stdout

    def made():
        return set(docker("images", "--quiet", "drover-environment").split()) - before

    try:
        assert "installing" in run("a")
        assert run("a") == "/tmp/a\n"
        assert "installing" in run("b")
        wait_until(lambda: len(made()) == 1)
        assert "installing" in run("a")
    finally:
        cluster.extra_agents["a"].kill()
        for each in made():
            docker("rmi", each)
