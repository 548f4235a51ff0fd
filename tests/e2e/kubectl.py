"""Real Kubernetes clients, with the kubeconfig that a cluster on loopback gives its caller."""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from det import CACHE
from harness import PATIENCE, ROOT
from kube import PROGRAMS
from web import fetch

PYTHON = CACHE / "drover-test/kubeflow/bin/python"


def call(cluster, method, path, body=None, content_type="application/json"):
    """One request, without a client."""
    text = body if body is None or isinstance(body, (str, bytes)) else json.dumps(body)
    return fetch(
        f"{cluster.client['http']}/kubernetes{path}",
        method,
        text,
        authorization=f"Bearer {getattr(cluster, 'token', None) or cluster.client['token']}",
        content_type=content_type,
    )


class Kubectl:
    def __init__(self, cluster, folder, *flags):
        if not (PROGRAMS / "kubectl").exists():
            pytest.skip("kubectl is not installed")
        self.home = Path(tempfile.mkdtemp(dir=folder))
        (self.home / "config").write_text(cluster.cli("kubeconfig", *flags).stdout)
        self.env = {"HOME": str(self.home), "KUBECONFIG": str(self.home / "config")}

    def run(self, line, *more, input=None):
        command = [PROGRAMS / "kubectl", *line.split(), *map(str, more)]
        return subprocess.run(
            command, env=self.env, input=input, capture_output=True, text=True, timeout=2 * PATIENCE
        )

    def __call__(self, line, *more, input=None):
        result = self.run(line, *more, input=input)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, line, *more, input=None):
        result = self.run(line, *more, input=input)
        assert result.returncode != 0, result.stdout
        return result.stderr

    def json(self, line, *more):
        return json.loads(self(line, *more, "-o", "json"))

    def table(self, line, *more):
        return [row.split() for row in self(line, *more).splitlines()]

    def apply(self, *documents, flags=""):
        return self(f"apply {flags} -f -", input=yaml.safe_dump_all(documents))

    def wait(self, what, condition):
        self("wait", what, f"--for={condition}", f"--timeout={PATIENCE}s")

    @contextlib.contextmanager
    def background(self, line):
        """Gives the lines that it prints."""
        command = ["timeout", str(2 * PATIENCE), PROGRAMS / "kubectl", *line.split()]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout
            finally:
                process.terminate()

    def python(self, program, *arguments):
        command = [PYTHON, ROOT / "tests/kubeflow" / program, *arguments]
        result = subprocess.run(
            command, env=self.env, capture_output=True, text=True, timeout=4 * PATIENCE
        )
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout
