"""Follows docs/operating/three-nodes.md, on containers that stand for its servers.

Each container has this machine's /usr under an overlay, an almost empty /etc and /var, and no route
out. Its systemd, PostgreSQL and Docker engine are real, and so are Drover's units, settings files
and postinst script. These are stand-ins:

- `apt` downloads nothing. It starts this machine's PostgreSQL or Docker, or puts the built programs
  and the files of packaging/ where the packages would. test_packages.py tests the real packages.
- `sudo` only changes the user, since the operator is root.
- /mnt/shared is a mount of one folder. The page's commands for NFS and for GPUs are not run.
- The job's image is a local busybox under the page's name, and each node has two CPU slots.
- Passwords go to standard input, so the prompts for them do not appear.
"""

import io
import re
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest
from containers import build_layer, docker
from guides import differences, steps_of
from harness import BIN, METADATA_VARIABLES, PATIENCE, ROOT, wait_until
from hosts import OWN_CGROUPS, SERVER, Host

pytestmark = pytest.mark.full

PAGE = "docs/operating/three-nodes.md"
NODES = ("node1", "node2", "node3")
JOB_IMAGE = "debian:12"
PROMPT = re.compile(r"^(?:Password|New password|Again):\n", re.M)
# What --init makes up. Later commands have it in capitals, for the reader to fill in.
PRINTED_ONCE = {
    "PASSWORD": r"not shown again, is (\S+)",
    "TOKEN": r"--token (\S+)",
    "FINGERPRINT": r"--fingerprint (\S+)",
}
VARYING = (
    r"(?<![0-9a-f])[0-9a-f]{12,}",
    r"(?<=PostgreSQL ).*",
    r"(?<=valid until )\S+",
    r"(?<=docker,pods ).+(?= -)",
    r"(?<=is on )node\d",
)

# Without the links to this machine's units, systemd starts only what the page does.
BOOT = f"""set -e
mkdir -p /var/overlay/upper /var/overlay/work /var/lib /var/log /var/cache
mkdir -m 1777 /var/tmp
ln -s /run /var/run
mount -t overlay -o lowerdir=/usr,upperdir=/var/overlay/upper,workdir=/var/overlay/work none /usr
rm -r /usr/lib/systemd/system/*.wants /usr/lib/systemd/system-generators
{OWN_CGROUPS}
exec /usr/lib/systemd/systemd --unit=multi-user.target"""

APT = r"""#!/bin/bash
set -e
for package in "${@:2}"; do
  case $package in
    postgresql)
      install -d -o postgres /run/postgresql /var/lib/postgresql
      version=$(ls /usr/lib/postgresql | sort -n | tail -n 1)
      pg_createcluster "$version" main -- --no-sync
      systemctl start "postgresql@$version-main"
      ;;
    docker.io)
      systemctl start docker
      docker import /built/layer.tar "$JOB_IMAGE"
      ;;
    ./drover_\*.deb) ln -s /built/bin/drover /usr/bin ;;
    ./drover-master_\*.deb | ./drover-agent_\*.deb)
      part=${package#./drover-} part=${part%_*}
      ln -s "/built/bin/drover-$part" /usr/bin
      cp "/built/packaging/$part/drover-$part.service" /usr/lib/systemd/system
      install -D -m 644 "/built/etc/$part.yaml" "/usr/share/drover/$part.yaml"
      sed "s/@part@/$part/" /built/packaging/postinst.sh | sh -s configure
      ;;
    *) exit 100 ;;
  esac
done
"""
SUDO = """#!/bin/sh
[ "$1" = -u ] || exec "$@"
user=$2
shift 2
exec setpriv --reuid "$user" --regid "$user" --init-groups "$@"
"""
FILES = {
    "opt/bin/apt": APT,
    "opt/bin/sudo": SUDO,
    "etc/passwd": "root:x:0:0::/root:/bin/sh\npostgres:x:100:100::/var/lib/postgresql:/bin/sh\n",
    "etc/group": "root:x:0:\npostgres:x:100:\ndocker:x:101:\n",
    "etc/machine-id": f"{uuid.uuid4().hex}\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
    # As in test_distributions.py, the engine inside a container has no bridge.
    "etc/default/docker": "DOCKER_OPTS=--bridge none --iptables=false --ip-masq=false "
    "--ip-forward=false --storage-driver vfs\n",
    "etc/systemd/system.conf": "[Manager]\nDefaultEnvironment=DROVER_CPU_SLOTS=2 DROVER_CPUS=2 "
    + " ".join(f"{name}=http://127.0.0.1:9" for name in METADATA_VARIABLES),
}
LINKS = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")} | {
    "etc/systemd/system/sysinit.target.wants/systemd-journald.service": (
        "/usr/lib/systemd/system/systemd-journald.service"
    )
}


@pytest.fixture
def bare_image(image):
    """A root with nothing but FILES and LINKS, onto which /usr is mounted."""
    for path in ("/usr/lib/systemd/systemd", "/usr/bin/pg_createcluster", "/usr/sbin/dockerd"):
        if not Path(path).exists():
            pytest.skip(f"needs Debian's {path}")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in FILES.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755 if text.startswith("#!") else 0o644
            archive.addfile(entry, io.BytesIO(text.encode()))
        for path, target in LINKS.items():
            entry = tarfile.TarInfo(path)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    name = f"drover-test-{uuid.uuid4().hex[:12]}:1"
    variables = f"ENV PATH=/opt/bin:/usr/local/bin:/usr/sbin:/usr/bin JOB_IMAGE={JOB_IMAGE}"
    docker("import", "--change", variables, "-", name, input=buffer.getvalue())
    yield name
    docker("rmi", name)


@pytest.fixture
def machines(bare_image, public_folder, lan, tmp_path):
    """The three servers and the user's laptop, by name."""
    (tmp_path / "layer.tar").write_bytes(build_layer())
    # The vfs driver would close a folder that has no entry to all users but root.
    with tarfile.open(tmp_path / "layer.tar", "a") as layer:
        layer.add("/usr/bin", "bin", recursive=False)
    mounts = {
        "/usr": "/usr",
        "/etc/alternatives": "/etc/alternatives",
        BIN: "/built/bin",
        ROOT / "etc": "/built/etc",
        ROOT / "packaging": "/built/packaging",
        tmp_path / "layer.tar": "/built/layer.tar",
    }
    flags = [*SERVER, "--tmpfs=/var:exec,dev,mode=755", "--tmpfs=/tmp:exec", "--workdir=/tmp"]
    flags += [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    shared = f"--volume={public_folder}:/mnt/shared"
    hosts = {name: Host(lan, bare_image, name, [*flags, shared], BOOT) for name in NODES}
    hosts["laptop"] = Host(lan, bare_image, "laptop", flags, BOOT)
    for host in hosts.values():
        wait_until(
            lambda h=host: h.run("systemctl is-active multi-user.target", check=False) == "active"
        )
    return hosts


def places_of_steps():
    """For each command, the machines that its block's caption names, as in "**On node1**"."""
    places, names = [], []
    for found in re.finditer(r"\*\*On ([^*]+)\*\*|^\$ ", (ROOT / PAGE).read_text(), re.M):
        if found[1]:
            names = NODES if "all three" in found[1] else re.findall(r"node\d|laptop", found[1])
        else:
            assert names, f"{PAGE} does not say where a command runs"
            places.append(names)
    return places


def run(host, command, password):
    result = subprocess.run(
        ["docker", "exec", "-i", host.container, "bash", "-c", f"exec 2>&1; {command}"],
        input=password,
        text=True,
        capture_output=True,
        timeout=2 * PATIENCE,
    )
    if result.returncode != 0:
        journal = host.run("journalctl --lines 40", check=False)
        pytest.fail(f"{host.name}$ {command}\n{result.stdout}{result.stderr}\n{journal}")
    return result.stdout


def test_the_guide_leads_from_bare_servers_to_a_users_job(machines):
    known = {}
    for step, names in zip(steps_of(PAGE), places_of_steps(), strict=True):
        command = step.command
        for word, value in known.items():
            command = command.replace(word, value)
        password = known["PASSWORD"] if "--user admin" in command else "ann's password"
        for name in names:
            printed = run(machines[name], command, password)
            print(f"{name}$ {command}\n{printed}", end="")
            shown = PROMPT.sub("", step.output).replace("node1 has joined", f"{name} has joined")
            problems = differences(shown, printed, VARYING)
            assert not problems, "\n".join([f"{name}$ {command}", printed, *problems])
        if "--init" in command:
            known = {word: re.search(form, printed)[1] for word, form in PRINTED_ONCE.items()}
        if "enable --now drover-agent" in command:
            for name in names:
                wait_until(lambda n=name: n in machines["node1"].run("drover list agents"))
