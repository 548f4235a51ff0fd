"""Determined's own command and package, unmodified."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import PATIENCE, ROOT, clean_environment

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PROGRAMS = CACHE / "drover-test/determined/bin"
CODE = ROOT / "tests/determined"
PASSWORD = "Long-enough-1"
# Under Python 3.11, Debian's torchrun cannot parse its own defaults for the last two.
VARIABLES = [
    f"PATH={PROGRAMS}:{os.defpath}",
    "GLOO_SOCKET_IFNAME=lo",
    "PET_REDIRECTS=1",
    "PET_TEE=1",
]


class Det:
    def __init__(self, cluster, folder, user="admin", password=None):
        if not (PROGRAMS / "det").exists():
            assert not os.environ.get("CI"), "CI must have Determined's package"
            pytest.skip("scripts/test.sh installs Determined's package")
        self.folder = folder
        self.env = clean_environment(
            DET_MASTER=cluster.client["http"],
            DET_USER=user,
            DET_PASS=password or cluster.client["password"],
            XDG_CONFIG_HOME=str(folder / user),
            NO_PROXY="*",
            # A direct download must not look for a cloud's metadata service.
            AWS_EC2_METADATA_DISABLED="true",
            NO_GCE_CHECK="true",
            GCE_METADATA_IP="127.0.0.1:9",
        )
        # These would override the package's own choice of certificate.
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            self.env.pop(name, None)

    def run(self, *command, check=True, **options):
        # Without a terminal, it reads passwords from standard input.
        options |= {"env": self.env, "cwd": self.folder, "start_new_session": True}
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=4 * PATIENCE, **options
        )
        assert (result.returncode == 0) == check, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout if check else result.stdout + result.stderr

    def __call__(self, words, *more, **options):
        return self.run(PROGRAMS / "det", *words.split(), *map(str, more), **options)

    def json(self, words, *more):
        return json.loads(self(words, *more, "--json"))

    def sdk(self, script):
        """The script has `client`, and what it prints is JSON."""
        start = "import json\nfrom determined.experimental import client\n"
        return json.loads(self.run(PROGRAMS / "python", "-c", start + script))

    def create(self, entrypoint, *flags, **keys):
        """Returns the experiment's number, and the command's output."""
        keys["searcher"] = {"name": "single", "metric": "loss"} | keys.get("searcher", {})
        variables = [*VARIABLES, f"GATES={self.folder}"]
        usual = {"max_restarts": 0, "environment": {"environment_variables": variables}}
        (self.folder / "file.yaml").write_text(
            yaml.safe_dump(usual | {"entrypoint": entrypoint} | keys)
        )
        output = self("experiment create file.yaml", CODE, *flags)
        return re.search(r"Created experiment (\d+)", output)[1], output
