"""Runs clang-tidy on every batch of a finished build, skipping those that passed unchanged.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-16"
SOURCE_FOLDERS = "agent|bench|cli|common|master|tests"


def read_inputs(build: Path) -> dict[str, list[Path]]:
    """The files that each object was compiled from, as the compiler told Ninja."""
    inputs: dict[str, list[Path]] = {}
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    for block in listing.strip().split("\n\n"):
        head, *lines = block.splitlines()
        inputs[head.split(":")[0]] = sorted((build / line.strip()).resolve() for line in lines)
    return inputs


def fingerprint(command: str, files: list[Path]) -> str:
    """The same for the same content in any checkout."""
    digest = hashlib.sha256(subprocess.check_output([TIDY, "--version"]))
    own = [Path(__file__), ROOT / ".clang-tidy"]
    for content in [command.encode(), *(file.read_bytes() for file in own + files)]:
        digest.update(content.replace(bytes(ROOT), b""))
    return digest.hexdigest()


def main(build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    inputs = read_inputs(build)

    def passes(entry: dict[str, str]) -> bool:
        words = entry["command"].split()
        stamp = cache / fingerprint(entry["command"], inputs[words[words.index("-o") + 1]])
        if stamp.exists():
            return True
        # A batch includes its sources, so the filter has to take them as headers.
        only_ours = f"--header-filter=^{ROOT}/({SOURCE_FOLDERS})/"
        gcc_flags = "--extra-arg=-Wno-unknown-warning-option"
        result = subprocess.run(
            [TIDY, "-p", str(build), "--quiet", only_ours, gcc_flags, entry["file"]],
            capture_output=True,
            text=True,
        )
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout, result.stderr, sep="", flush=True)
        return result.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    ours = [entry for entry in entries if build / "proto" not in Path(entry["file"]).parents]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = list(threads.map(passes, ours))
    print(f"clang-tidy: {sum(results)} of {len(results)} batches are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))
