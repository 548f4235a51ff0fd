"""Runs clang-tidy on the sources of a finished build, skipping those that passed unchanged.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER

Most of clang-tidy's time goes into parsing the libraries' headers, once for each file that it is
given. So the build's units are merged further, into a few batches. Units that share a namespace
stay apart, since their private names may clash.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-22"
SOURCE_FOLDERS = ["agent", "bench", "cli", "common", "master", "tests"]


@dataclass
class Batch:
    units: list[str] = field(default_factory=list)
    flags: dict[str, None] = field(default_factory=dict)
    inputs: set[Path] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)

    def fingerprint(self) -> str:
        """The same for the same content in any checkout."""
        digest = hashlib.sha256(subprocess.check_output([TIDY, "--version"]))
        files = [Path(__file__), ROOT / ".clang-tidy", *sorted(self.inputs)]
        for content in [" ".join(self.flags).encode(), *(file.read_bytes() for file in files)]:
            digest.update(content.replace(bytes(ROOT), b""))
        return digest.hexdigest()


def read_inputs(build: Path) -> dict[str, set[Path]]:
    """The files that each object was compiled from, as the compiler told Ninja."""
    inputs: dict[str, set[Path]] = {}
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    for block in listing.strip().split("\n\n"):
        head, *lines = block.splitlines()
        inputs[head.split(":")[0]] = {(build / line.strip()).resolve() for line in lines}
    return inputs


def namespaces_of(files: set[Path]) -> set[str]:
    """With "::" for the global one, if anything is defined there."""
    found: set[str] = set()
    for text in (file.read_text() for file in files if file.suffix == ".cc"):
        found.update(re.findall(r"^namespace (drover\S*) \{", text, re.MULTILINE))
        if re.search(r'^(int main\(|extern "C")', text, re.MULTILINE):
            found.add("::")
    return found


def make_batches(build: Path) -> list[Batch]:
    inputs = read_inputs(build)
    batches: list[Batch] = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if build / "proto" in Path(entry["file"]).parents:
            continue
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        files = inputs[words[words.index("-o") + 1]]
        namespaces = namespaces_of(files)
        batch = next((each for each in batches if not each.namespaces & namespaces), None)
        if batch is None:
            batches.append(batch := Batch())
        batch.units.append(entry["file"])
        batch.flags |= dict.fromkeys(word for word in words if re.match("-(D|I|W|isys|std)", word))
        batch.inputs |= files
        batch.namespaces |= namespaces
    return batches


def main(build: Path, cache: Path) -> int:
    cache.mkdir(parents=True, exist_ok=True)

    def passes(number: int, batch: Batch) -> bool:
        stamp = cache / batch.fingerprint()
        if stamp.exists():
            return True
        source = build / f"tidy-{number}.cc"
        source.write_text("".join(f'#include "{unit}"\n' for unit in batch.units))
        # A batch includes its sources, so the filter has to take them as headers.
        only_ours = f"--header-filter=^{ROOT}/({'|'.join(SOURCE_FOLDERS)})/"
        # GCC 12's own library uses what it has deprecated. The build has this warning.
        flags = [*batch.flags, "-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]
        result = subprocess.run(
            [TIDY, "--quiet", only_ours, source, "--", *flags], capture_output=True, text=True
        )
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout, result.stderr, sep="", flush=True)
        return result.returncode == 0

    batches = make_batches(build)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = list(threads.map(passes, range(len(batches)), batches))
    print(f"clang-tidy: {sum(results)} of {len(results)} batches are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))
