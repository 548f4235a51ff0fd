import os
import socket
import subprocess

from .system import SLOTS, System
from .tools import output_of, wait_until

# The one that run.sh gives the namespace.
ADDRESS = "192.0.2.1"


class Slurm(System):
    name = "Slurm"
    jobs = 1000
    samples = 30

    def start(self) -> None:
        folder, host = self.folder, socket.gethostname().split(".")[0]
        settings = f"""
            ClusterName=bench
            SlurmctldHost={host}({ADDRESS})
            SlurmUser=root
            MaxArraySize=100001
            MaxJobCount=200000
            AuthInfo=socket={folder}/munge.socket
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            SlurmctldDebug=error
            SlurmdDebug=error
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            ProctrackType=proctrack/pgid
            NodeName={host} NodeAddr={ADDRESS} CPUs={SLOTS}
            PartitionName=all Nodes=ALL Default=YES
        """
        (folder / "slurm.conf").write_text("\n".join(map(str.strip, settings.splitlines())))
        self.env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        output_of("mungekey", "--keyfile", folder / "munge.key")
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        flags = [f"--{flag}={folder}/munge.{name}" for flag, name in files.items()]
        self.daemon("munged", "--foreground", "--force", *flags)
        wait_until((folder / "munge.socket").exists)
        self.server_pid = self.daemon("slurmctld", "-D", env=self.env).pid
        self.daemon("slurmd", "-D", env=self.env)
        wait_until(
            lambda: b"idle" in subprocess.run("sinfo", env=self.env, capture_output=True).stdout
        )

    def by_cli(self, script: str, *flags: str) -> None:
        log = f"--output={self.folder}/%j.out"
        output_of("sbatch", log, *flags, "--wrap", script, env=self.env)

    def as_array(self, script: str, count: int) -> None:
        self.by_cli(script, f"--array=0-{count - 1}")

    def finish(self) -> None:
        wait_until(lambda: not output_of("squeue", "--noheader", env=self.env), 0.25)
