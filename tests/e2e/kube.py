"""A real Kubernetes of two nodes, in a network namespace with no route out."""

import contextlib
import ctypes
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

import yaml
from containers import build_layer
from det import CACHE
from harness import BIN, ROOT, wait_until

PROGRAMS = CACHE / "drover-test/kubernetes/bin"
ADDRESS = "192.0.2.1"
SERVER = "https://localhost:6443"
NODES = ["node-1", "node-2"]
TASK_IMAGE, DROVER_IMAGE = "task.test/busybox:1", "task.test/drover:1"
REGISTERED_IMAGE = f"{ADDRESS}:5000/private/image:1"
SERVER_FLAGS = f"""--etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --allow-privileged
    --advertise-address={ADDRESS} --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=tokens
    --authorization-mode=RBAC --service-account-issuer=https://kubernetes.test
    --kubelet-preferred-address-types=InternalIP --client-ca-file=accounts.crt
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
CONTROLLER_FLAGS = """--node-monitor-grace-period=20s --node-monitor-period=1s
    --root-ca-file=certs/apiserver.crt"""
CLONE_NEWNET = 0x40000000
# The kubelet and containerd get their own view of what they would change on the host.
NODE_SCRIPT = """
mount --make-rshared /
for folder in /run /var/log /var/lib /opt; do mount -t tmpfs none $folder; done
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \\
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  [ -e /proc/sys/$name ] || continue
  cat /proc/sys/$name >/run/${name##*/}
  mount --bind /run/${name##*/} /proc/sys/$name
done
containerd --config containerd.toml &
for image in ../*.image; do
  until ctr --address containerd.sock --namespace k8s.io images import "$image"; do sleep 0.2; done
done
"$1" --config kubelet.yaml --kubeconfig ../admin.yaml --root-dir "$PWD/kubelet" --cert-dir certs \\
  --hostname-override "${PWD##*/}" --node-ip "$2" &
wait
"""


@contextlib.contextmanager
def own_network():
    """Moves this thread there, with whatever it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            script = f"""ip link set lo up; ip link add near type veth peer name far
                ip address add {ADDRESS}/24 dev near; ip link set near up; ip link set far up"""
            subprocess.run(["sh", "-ec", script], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


def archive_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def image_of(names, layer, **config):
    """As `docker save` writes it."""
    config["Env"] = ["PATH=/usr/bin:/bin"]
    root = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}
    machine = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    described = {"os": "linux", "architecture": machine, "rootfs": root, "config": config}
    manifest = [{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]
    files = {"config.json": described, "manifest.json": manifest}
    return archive_of({n: json.dumps(v).encode() for n, v in files.items()} | {"layer.tar": layer})


def drover_layer(files):
    """The programs as they were built, with their libraries."""
    programs = [BIN / f"drover-{name}" for name in ("master", "agent", "supervisor")]
    libraries = re.findall(
        r"\s(/\S+) \(", subprocess.check_output(["ldd", *programs[:2]], text=True)
    )
    # The packaged programs find their own libraries relative to themselves.
    paths = {
        os.path.normpath(str(path).replace(str(BIN), "/usr/bin")): Path(path)
        for path in [*programs, *libraries]
    }
    return archive_of({name: path.read_bytes() for name, path in paths.items()} | files)


class Kubernetes(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.dir = folder
        self.processes = {}

    def start(self):
        self.enter_context(own_network())
        self.callback(self.remove_cgroups)
        self.callback(lambda: [self.kill(name) for name in reversed(self.processes)])
        self.write_files()
        self.launch("etcd", "--unsafe-no-fsync", "--data-dir=etcd")
        self.start_api_server()
        common = ["--kubeconfig=admin.yaml", "--leader-elect=false", "--secure-port=0"]
        self.launch("kube-scheduler", *common)
        self.launch("kube-controller-manager", *common, *CONTROLLER_FLAGS.split())
        for number, name in enumerate(NODES):
            self.write_node_files(name, number)
        self.start_nodes(*NODES)

    def start_api_server(self):
        self.launch("kube-apiserver", *SERVER_FLAGS.split())
        wait_until(lambda: self.kubectl("get", "--raw", "/readyz", check=False) == "ok", "the API")

    def start_nodes(self, *names):
        """Each has a process namespace, so that killing it is like pulling its plug."""
        flags = ["--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", NODE_SCRIPT, "sh"]
        for name in names:
            self.launch("/usr/bin/unshare", *flags, PROGRAMS / "kubelet", ADDRESS, node=name)
        wait_until(lambda: self.kubectl("get", "nodes").count(" Ready") == len(NODES), "the nodes")
        wait_until(lambda: not any("taints" in n["spec"] for n in self.get("nodes")), "no taints")
        # Without a device plugin, the kubelet counts these and gives a pod nothing for them.
        gpus = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "4"}}})
        for name in names:
            self.kubectl("patch", "node", name, "--subresource=status", "--patch", gpus)
        wait_until(
            lambda: all(
                n["status"]["allocatable"].get("nvidia.com/gpu") == "4" for n in self.get("nodes")
            )
        )

    def launch(self, program, *arguments, node=""):
        with (self.dir / f"{node or program}.log").open("a") as log:
            self.processes[node or program] = subprocess.Popen(
                [PROGRAMS / program, *arguments],
                cwd=self.dir / node,
                env={"PATH": "/usr/bin:/usr/sbin"},
                stdout=log,
                stderr=log,
            )

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def remove_cgroups(self):
        """Those of containers that died with their node."""
        for container in self.dir.glob("*/root/io.containerd.grpc.v1.cri/*/*"):
            for pattern in (f"*/k8s.io/{container.name}", f"k8s.io/{container.name}"):
                for cgroup in Path("/sys/fs/cgroup").glob(pattern):
                    with contextlib.suppress(OSError):
                        cgroup.rmdir()

    def write_files(self):
        for name, host in (("accounts", "127.0.0.1"), ("registry", ADDRESS)):
            command = f"""openssl req -x509 -newkey rsa:2048 -nodes
                -subj /CN={name}/O=system:masters -addext subjectAltName=IP:{host}
                -keyout {name}.key -out {name}.crt"""
            subprocess.run(command.split(), cwd=self.dir, check=True, capture_output=True)
        (self.dir / "tokens").write_text("admin-token,admin,1,system:masters\n")
        self.write_kubeconfig("admin.yaml", token="admin-token")
        trusted = {"/etc/ssl/certs/ca-certificates.crt": (self.dir / "registry.crt").read_bytes()}
        tasks = image_of([TASK_IMAGE, REGISTERED_IMAGE], build_layer(), Cmd=["sleep", "9999999"])
        (self.dir / "task.image").write_bytes(tasks)
        (self.dir / "drover.image").write_bytes(image_of([DROVER_IMAGE], drover_layer(trusted)))

    def write_node_files(self, name, number):
        home = self.dir / name
        (home / "cni").mkdir(parents=True)
        (home / "containerd.toml").write_text(f"""version = 2
            root = "{home}/root"
            grpc.address = "{home}/containerd.sock"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{TASK_IMAGE}"
            restrict_oom_score_adj = true
            cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{home}/cni"}}""")
        addresses = {"type": "host-local", "subnet": f"10.88.{number}.0/24", "dataDir": str(home)}
        bridge = {"type": "bridge", "bridge": name, "isDefaultGateway": True, "ipam": addresses}
        (home / "cni/pods.conflist").write_text(
            json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
        )
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{home}/containerd.sock",
            "port": 10250 + number,
            "healthzPort": 0,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "failCgroupV1": False,
            "makeIPTablesUtilChains": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            "nodeStatusUpdateFrequency": "1s",
            "nodeLeaseDurationSeconds": 8,
            "resolvConf": "",
        }
        (home / "kubelet.yaml").write_text(yaml.safe_dump(kubelet))

    def write_kubeconfig(self, name, server=SERVER, **user):
        cluster = {"server": server, "certificate-authority": "certs/apiserver.crt"}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
        (self.dir / name).write_text(yaml.safe_dump(config))
        return str(self.dir / name)

    def kubectl(self, *arguments, check=True, **options):
        command = [PROGRAMS / "kubectl", "--kubeconfig", self.dir / "admin.yaml", *arguments]
        environment = {"HOME": str(self.dir)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
        assert not check or result.returncode == 0, result.stderr
        return result.stdout

    def get(self, kind, *flags):
        return json.loads(self.kubectl("get", kind, "-o", "json", *flags))["items"]

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects))

    def chart(self, values, *flags):
        """The objects of Drover's chart, as the release "drover" in the namespace "drover"."""
        command = [PROGRAMS / "helm", "template", "drover", ROOT / "packaging/helm", "-n", "drover"]
        given = yaml.safe_dump({"image": DROVER_IMAGE} | values)
        text = subprocess.check_output([*command, "-f", "-", *flags], input=given, text=True)
        return list(filter(None, yaml.safe_load_all(text)))
