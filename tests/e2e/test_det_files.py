"""Experiments and settings that Determined accepts or refuses."""

import json
import re

import pytest
import yaml
from harness import execute
from rpc import Api
from web import fetch

EXPERIMENT = {"entrypoint": "true", "searcher": {"name": "single", "metric": "loss"}}


def validate(**keys):
    return execute("drover", "validate", "-", input=yaml.safe_dump(EXPERIMENT | keys), check=False)


def check(tmp_path, settings):
    file = tmp_path / "master.yaml"
    file.write_text(yaml.safe_dump(settings))
    return execute("drover-master", "--config-file", file, "--check", check=False)


def warned(result):
    assert result.returncode == 0, result.stderr
    return sorted(re.findall(r"warning: ([\w.\[\]]+)", result.stderr))


def test_a_key_without_effect_draws_a_warning():
    assert warned(validate(resources={"slots": 2})) == ["resources.slots"]
    assert warned(validate(profiling={"enabled": True})) == ["profiling"]
    assert warned(validate(profiling={"enabled": True}, entrypoint="model:Trial")) == []
    excluded = validate(integrations={"webhooks": {"exclude": True}})
    assert warned(excluded) == ["integrations.webhooks.exclude"]


@pytest.mark.parametrize(
    "keys, valid",
    [
        ({}, False),
        ({"account_url": "http://127.0.0.1:9"}, False),
        ({"account_url": "http://127.0.0.1:9", "save_trial_best": 2}, False),
        ({"account_url": "http://127.0.0.1:9", "container": "c"}, True),
        ({"save_trial_best": 2}, True),
    ],
)
def test_storage_in_azure_needs_its_container(keys, valid):
    result = validate(checkpoint_storage={"type": "azure"} | keys)
    assert (result.returncode == 0) == valid
    assert ("checkpoint_storage.container: is required" in result.stderr) != valid


def test_the_config_is_shown_complete_and_can_be_used_again(new_cluster):
    defaults = {"environment_variables": {"cpu": ["POOL=1", "BOTH=pool"], "cuda": ["GPU=1"]}}
    pools = [{"pool_name": "default", "task_container_defaults": defaults}]
    cluster = new_cluster(config={"resource_pools": pools})
    webhooks = {"webhook_name": ["chat"], "webhook_id": [12]}
    file = EXPERIMENT | {"environment": {"environment_variables": ["BOTH=own"]}, "data": {"a": 1}}
    file["integrations"] = {"webhooks": webhooks}

    def shown(number, token=cluster.client["token"]):
        url = f"{cluster.client['http']}/api/v1/experiments/{number}"
        return json.loads(fetch(url, authorization=f"Bearer {token}").body)["config"]

    def apply(content):
        flags = ["--determined", "--paused"]
        return cluster.cli("apply", "-f", "-", *flags, input=json.dumps(content)).stderr

    assert "warning" not in apply(file)
    assert Api(cluster)("GetExperiment", id=1).spec.trial.webhooks == ["chat", "#12"]
    config = shown(1)
    assert config["environment"]["environment_variables"] == {
        "cpu": ["POOL=1", "BOTH=own"],
        "cuda": ["GPU=1", "BOTH=own"],
        "rocm": ["BOTH=own"],
    }
    assert set(config["environment"]["image"]) == {"cpu", "cuda", "rocm"}
    assert config["integrations"]["webhooks"].items() >= webhooks.items()
    apply(config)
    assert shown(2) == config
    others = shown(1, cluster.add_user("ann").token)["environment"]["environment_variables"]
    assert others["cpu"] == ["POOL=********", "BOTH=********"]


def test_older_keys_of_kubernetes_work(tmp_path):
    manager = {"type": "kubernetes", "determined_master_ip": "127.0.0.1"}
    more = {"resource_manager": {"type": "kubernetes", "default_aux_resource_pool": "b"}}
    more["resource_pools"] = [{"pool_name": "b"}]
    result = check(tmp_path, {"resource_manager": manager, "additional_resource_managers": [more]})
    assert warned(result) == [
        "additional_resource_managers[0].resource_manager.default_aux_resource_pool",
        "resource_manager.determined_master_ip",
    ]
    shown = yaml.safe_load(result.stdout)
    assert shown["resource_manager"]["determined_master_host"] == "127.0.0.1"


@pytest.mark.parametrize(
    "settings, place",
    [
        ({"scheduler": {"fit": "worst"}}, "resource_manager.scheduler"),
        ({"provisioner": {"provider": "aws"}}, "resource_pools"),
    ],
)
def test_a_section_that_has_moved_is_refused_with_its_new_place(tmp_path, settings, place):
    result = check(tmp_path, settings)
    assert result.returncode != 0 and place in result.stderr


def test_with_scim_a_login_creates_no_user(tmp_path):
    oidc = {"auto_provision_users": True}
    assert yaml.safe_load(check(tmp_path, {"oidc": oidc}).stdout)["oidc"]["auto_provision_users"]
    result = check(tmp_path, {"oidc": oidc, "scim": {"enabled": True}})
    assert warned(result) == ["oidc.auto_provision_users", "scim"]
    assert not yaml.safe_load(result.stdout)["oidc"]["auto_provision_users"]
