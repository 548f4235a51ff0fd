"""Settings and experiment files, which need no cluster."""

import re
import subprocess

import pytest
import yaml
from harness import BIN, ROOT, execute

CORPUS = ROOT.parent / "shared" / "corpus" / "determined"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of real files is absent")


def check(file, *flags, **options):
    return execute("drover-master", "--config-file", file, "--check", *flags, **options)


def test_flags_override_variables_which_override_the_file(tmp_path):
    file = tmp_path / "master.yaml"
    file.write_text(
        "cluster_name: file\nport: 1\ndb: {host: file, name: file, password: hunter2}\n"
    )
    env = {
        "DROVER_DB_HOST": "variable",
        "DROVER_PORT": "2",
        "DROVER_RESOURCE_POOLS": "[{pool_name: default, description: d}]",
    }
    output = check(
        file, "--port=3", "--resource-manager-scheduler-type", "priority", env=env
    ).stdout
    settings = yaml.safe_load(output)
    assert (settings["cluster_name"], settings["db"]["host"], settings["port"]) == (
        "file",
        "variable",
        3,
    )
    assert settings["resource_pools"][0]["description"] == "d"
    assert settings["resource_pools"][0]["scheduler"]["default_priority"] == 42
    assert "hunter2" not in output


def test_check_gives_every_error_with_its_source(tmp_path):
    file = tmp_path / "master.yaml"
    file.write_text("db:\n  hots: x\nlaunch_error: maybe\n")
    result = check(file, env={"DROVER_PORT": "http"}, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        'DROVER_PORT: port: must be a whole number, not "http"',
        f"{file}:2:3: db.hots: unknown key; did you mean host?",
        f'{file}:3:1: launch_error: must be true or false, not "maybe"',
    ]


def test_validate_gives_every_error_of_every_file(tmp_path):
    file = tmp_path / "exp.yaml"
    file.write_text(
        "entrypoint: x\nsearcher:\n  name: random\n  metric: m\n  max_trails: 3\n"
        "hyperparameters: {a: {type: int}}\n"
    )
    result = execute("drover", "validate", file, tmp_path / "absent.yaml", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert (
        f"{file}:5:3: searcher.max_trails: unknown key; did you mean max_trials?" in result.stderr
    )
    assert (
        "hyperparameters.a.minval: is required" in result.stderr and "absent.yaml" in result.stderr
    )


def test_the_shipped_files_draw_no_warning():
    assert check(ROOT / "etc" / "master.yaml").stderr == ""
    assert (
        execute("drover-agent", "--config-file", ROOT / "etc" / "agent.yaml", "--check").stderr
        == ""
    )
    assert execute("drover", "validate", *ROOT.glob("examples/*/*.yaml")).stderr == ""


@needs_corpus
def test_real_determined_files_are_read():
    experiments, masters = (
        list(CORPUS.glob("experiment-*.yaml")),
        list(CORPUS.glob("master-*.yaml")),
    )
    assert experiments and masters
    execute("drover", "validate", *experiments)
    for file in masters:
        assert yaml.safe_load(check(file).stdout)["checkpoint_storage"]["type"] == "shared_fs"


def test_determineds_keys_and_variables_load_and_what_drover_lacks_draws_a_warning(tmp_path):
    file = tmp_path / "master.yaml"
    file.write_text(
        "root: /usr/share/determined/master\n"
        "db: {port: '5432', migrations: 'file:///usr/share/determined/master/static/migrations'}\n"
        "scim: {enabled: true, auth: {type: basic, password: hunter2}}\n"
        "security: {authz: {_strict_ntsc_enabled: true}}\n"
    )
    result = check(file, env={"DET_DB_HOST": "old", "DET_DB_NAME": "old", "DROVER_DB_NAME": "new"})
    database = yaml.safe_load(result.stdout)["db"]
    assert (database["host"], database["name"]) == ("old", "new") and "hunter2" not in result.stdout
    assert sorted(re.findall(r":(\d):\d+: warning: ([\w.]+)", result.stderr)) == [
        ("3", "scim"),
        ("4", "security.authz._strict_ntsc_enabled"),
    ]
    file.write_text(
        "master_host: m\nmaster_port: 8080\nslot_type: gpu\nhooks: {on_connection_lost: [a]}"
    )
    agent = execute("drover-agent", "--config-file", file, "--check", env={"DET_AGENT_ID": "a"})
    assert yaml.safe_load(agent.stdout)["agent_id"] == "a"
    assert re.findall(r"warning: (\w+)", agent.stderr) == ["master_port", "hooks"]


def test_the_reference_page_is_current():
    expected = subprocess.check_output([ROOT / "scripts/reference.sh", BIN], text=True)
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert page == expected, "run: scripts/reference.sh > docs/reference/settings.md"
