"""Checks that includes between folders point one way."""

import re
import subprocess
import sys
from pathlib import Path

# What each folder may include, with all that those may. It can only name what is listed above it.
LAYERS = {
    "common/base": "",
    "common/os": "common/base",
    "common/net": "common/os",
    "common/model": "common/net",
    "common/config": "common/model",
    "common/cloud": "common/model",
    "agent/supervisor": "common/os",
    "agent/devices": "common/model",
    "agent/network": "common/model",
    "agent/storage": "common/cloud",
    "agent/runtime": "agent/network agent/storage",
    "agent/metrics": "agent/runtime",
    "agent/environments": "agent/runtime",
    "agent/pods": "agent/runtime",
    "agent/config": "agent/devices agent/runtime common/config",
    "agent/health": "agent/config",
    "agent/link": "agent/config",
    "agent/attempts": "agent/environments agent/health agent/link agent/metrics agent/pods",
    "agent": "agent/attempts",
    "master/scheduler": "common/base",
    "master/searcher": "common/config",
    "master/core": "master/scheduler master/searcher",
    "master/plugins": "common/config",
    "master/formats/specs": "common/config",
    "master/formats/kubernetes": "master/formats/specs master/plugins",
    "master/formats": "master/formats/kubernetes master/searcher",
    "master/config": "master/core master/formats",
    "master/store": "master/core",
    "master/auth": "master/config master/store",
    "master/engine": "master/store",
    "master/backends/agents": "master/auth master/engine",
    "master/backends/providers": "common/cloud master/auth master/engine",
    "master/telemetry": "master/backends/agents",
    "master/backends/kubernetes": "master/telemetry",
    "master/authz": "master/auth master/engine",
    "master/admission": "master/authz",
    "master/importer": "master/admission",
    "master/background": "master/authz master/telemetry",
    "master/service": "master/admission master/background",
    "master/api/console": "",
    "master/api/http": "master/api/console master/service",
    "master/api/grpc": "master/service",
    "master/api/determined": "master/api/http",
    "master/api/kubernetes/wire": "common/config",
    "master/api/kubernetes": "master/api/http master/api/kubernetes/wire",
    "master/app": "master/api/determined master/api/grpc master/api/kubernetes master/importer"
    " master/backends/kubernetes master/backends/providers",
    "cli/output": "common/config",
    "cli/local": "agent/devices master/config",
    "cli/client": "cli/local cli/output",
    "cli/simulator": "master/core master/formats/specs",
    "cli/commands": "cli/client cli/simulator",
    "cli/flags": "cli/commands",
}


def layer_of(path: Path) -> str:
    """The core's subfolders are one layer."""
    return "master/core" if path.is_relative_to("master/core") else str(path.parent)


def main() -> int:
    reach: dict[str, set[str]] = {}
    for folder, below in LAYERS.items():
        reach[folder] = {folder}.union(*(reach[name] for name in below.split()))
    listing = ["git", "ls-files", "agent", "cli", "common", "master"]
    problems = []
    for path in map(Path, subprocess.check_output(listing, text=True).split()):
        text = path.read_text() if path.suffix in (".cc", ".h") else ""
        for header in re.findall(r'#include "((?:agent|bench|cli|common|master|tests)/.*)"', text):
            if layer_of(Path(header)) not in reach.get(layer_of(path), set()):
                problems.append(f"{path}: may not include {header}; see {sys.argv[0]}")
    print(*problems, f"layers: {len(problems)} includes point the wrong way", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
