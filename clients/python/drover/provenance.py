"""The git checkout that a context is sent from."""

from __future__ import annotations

import base64
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MOST_DIFF_BYTES = 256 << 10


def _git(folder: Path, *words: str) -> bytes | None:
    try:
        command = ["git", "--no-optional-locks", *words]
        return subprocess.run(
            command, cwd=folder, capture_output=True, timeout=30, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def _without_credentials(url: str) -> str:
    if not (url.startswith("git@") and url.count("@") == 1):
        url = re.sub(r"^((?:[\w+.-]+::)?[\w+.-]+://)?.*@", r"\1", url)
    return re.sub(r"[?#].*", "", url)


def read_provenance(folder: Path, left_out: Sequence[str]) -> dict[str, Any] | None:
    """The API's Provenance. Changes to what the context leaves out are left out too."""
    head = _git(folder, "rev-parse", "HEAD", "--abbrev-ref", "HEAD", "--show-prefix")
    if head is None:
        return None
    commit, branch, prefix = head.decode(errors="replace").split("\n")[:3]
    remote = _git(folder, "config", "--get", "remote.origin.url") or b""
    sent = ["--", ".", *(f":(exclude,literal){path}" for path in left_out)]
    plain = ["--no-color", "--no-ext-diff", "--no-textconv", "--relative"]
    diff = _git(folder, "diff", *plain, "HEAD", *sent)
    untracked = _git(folder, "ls-files", "--others", "--exclude-standard", *sent)
    return {
        "commit": commit,
        "branch": "" if branch == "HEAD" else branch,
        "remote": _without_credentials(remote.decode(errors="replace").split("\n")[0]),
        "folder": prefix,
        "dirty": diff != b"" or bool(untracked),
        "diff": base64.b64encode((diff or b"")[:MOST_DIFF_BYTES]).decode(),
        "diff_truncated": diff is None or len(diff) > MOST_DIFF_BYTES,
    }
