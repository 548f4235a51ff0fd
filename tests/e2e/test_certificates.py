"""TLS, and agents' certificates."""

import json
import socket
import ssl

import pytest
from harness import execute, free_port, wait_until
from installation import Installation
from web import fetch


@pytest.fixture
def site(new_cluster):
    return new_cluster(Installation)


def membership(site, name):
    return json.loads((site.dir / name / "membership.json").read_text())


def served_certificate(site, port):
    tls = site.tls
    tls.set_alpn_protocols(["h2", "http/1.1"])
    with tls.wrap_socket(
        socket.create_connection(("127.0.0.1", port)), server_hostname="localhost"
    ) as link:
        return link.getpeercert()


def test_from_init_to_a_job(site, tmp_path):
    assert site.join("a").returncode == 0
    site.add_agent("a")
    (tmp_path / "context").mkdir()
    (tmp_path / "context/file").write_text("hello")
    assert site.run("cat file", "--context", tmp_path / "context").stdout == "hello"
    assert len(list((site.dir / "cache").iterdir())) == 1
    assert fetch(site.client["http"] + "/health", tls=site.tls).status == 200
    for secret in ("keys/authority.key", "keys/master.key", "keys/secret.key", "a/membership.json"):
        assert (site.dir / secret).stat().st_mode & 0o077 == 0

    again = execute("drover-master", "--config-file", site.dir / "m0.yaml", "--init").stdout
    assert "password" not in again and site.join_command.split()[-1] in again


def test_nothing_is_served_in_plain_text_or_taken_from_an_unknown_master(site):
    with pytest.raises(OSError):
        fetch(site.client["http"] + "/health")
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch(site.client["http"] + "/health", tls=ssl.create_default_context())
    for flags in (["--plain-text"], [], ["--fingerprint", "0" * 64]):
        site.refusal("login", site.addresses[0], "--user", "admin", *flags, input=site.password)
    assert "fingerprint" in site.join("a", site.join_command[:-8] + "0" * 8).stderr


def test_plain_text_beyond_loopback_needs_a_setting(tmp_path):
    master = ["drover-master", "--check", "--config-file=/dev/null", "--bind-address=0.0.0.0"]
    assert "allow_plain_text" in execute(*master, check=False).stderr
    execute(*master, "--security-allow-plain-text=true")
    agent = ["drover-agent", "--config-file=/dev/null", f"--state-dir={tmp_path}", "--doctor"]
    flags = ["--master-host=master.invalid", "--slot-type=cpu"]
    assert "allow_plain_text" in execute(*agent, *flags, check=False).stdout


def test_an_invitation_expires_and_may_be_for_one_pool(new_cluster):
    site = new_cluster(
        Installation, config={"resource_pools": [{"pool_name": n} for n in ("default", "b")]}
    )
    brief = site.json("agent", "invite", "--lifetime", "1s")
    wait_until(lambda: brief["id"] not in site.cli("token", "list").stdout)
    assert site.join("a", brief["join_command"]).returncode == 1
    assert site.join("a", site.cli("agent", "invite", "--pool", "b").stdout).returncode == 0
    site.start_agent("a", resource_pool="default")
    site.await_message("a", "invited to the pool b only")
    site.kill("a")
    site.add_agent("a")
    assert site.json("list", "agents")[0]["info"]["pool"] == "b"


def test_one_agent_cannot_speak_for_another(site):
    for name in "ab":
        assert site.join(name).returncode == 0
    site.start_agent("b", agent_id="a")
    site.await_message("b", 'the certificate is for "b", and not for "a"')
    assert "another node has joined" in site.join("c", agent_id="a").stderr
    token = execute(
        "drover-master", "--config-file", site.dir / "m0.yaml", "--create-agent-token=t"
    )
    tls = {"enabled": True, "master_cert": str(site.dir / "keys/authority.crt")}
    site.start_agent("d", agent_token=token.stdout.strip(), security={"tls": tls})
    site.await_message("d", "agents need a certificate")
    assert site.json("list", "agents") == []
    wait_until(
        lambda: {"Connect", "Certify"} <= {e["method"] for e in site.json("audit", "--refusals")}
    )


def test_a_certificate_is_renewed_until_it_is_revoked(new_cluster):
    site = new_cluster(
        Installation, config={"resource_manager": {"agent_certificate_lifetime": "12s"}}
    )
    site.join("a")
    first = membership(site, "a")["certificate"]
    site.add_agent("a")
    wait_until(lambda: membership(site, "a")["certificate"] != first)
    site.reload(lambda s: s["resource_manager"].pop("agent_certificate_lifetime"), name="m0")
    site.run("true")

    site.cli("agent", "revoke", "a")
    site.await_message("a", "has been revoked")
    wait_until(lambda: site.agent_state("a") != "connected")
    site.kill("a")
    assert site.join("a").returncode == 0
    site.add_agent("a")


def test_a_reload_changes_the_certificate_of_both_ports(site):
    address = f"new.invalid:{free_port()}"
    site.reload(lambda settings: settings["addresses"].append(address), name="m0")
    names = [served_certificate(site, port)["subjectAltName"] for port in site.ports["m0"]]
    assert all(("DNS", "new.invalid") in each for each in names)

    (site.dir / "keys/master.crt").write_text("broken")
    assert "master.crt" in site.reload(lambda settings: None, "old settings stay", name="m0")
    assert [served_certificate(site, port)["subjectAltName"] for port in site.ports["m0"]] == names


def test_an_agent_with_a_certificate_that_the_operator_issued(site, tmp_path):
    site.join("a")
    issued = membership(site, "a")
    (site.dir / "a/membership.json").unlink()
    site.reload(lambda settings: settings["resource_manager"].pop("client_ca_key"), name="m0")
    assert "client_ca_key" in site.refusal("agent", "invite")
    tls = {"enabled": True, "master_cert": str(site.dir / "keys/authority.crt")}
    for key, part in (("client_cert", "certificate"), ("client_key", "key")):
        (tmp_path / part).write_text(issued[part])
        tls[key] = str(tmp_path / part)
    site.add_agent("a", security={"tls": tls})
    site.run("true")
