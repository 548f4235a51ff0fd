"""Contexts and checkpoints, which travel as tar archives."""

from __future__ import annotations

import io
import shutil
import tarfile
from pathlib import Path
from typing import IO

MOST_BYTES = 128 << 20
# The same as the drover command's.
USUALLY_IGNORED = """.git/ .idea/ .vscode/ .mypy_cache/ __pycache__/ *.py[co] *$py.class /shared_fs
    terraform terraform_data terraform.tfstate* terraform.tfvars* .terraform* /.detignore
    /.droverignore"""


def pack(folder: Path) -> bytes:
    from pathspec import GitIgnoreSpec

    if not folder.is_dir():
        raise NotADirectoryError(f"the context {folder} is not a folder")
    patterns = USUALLY_IGNORED.split()
    for file in (folder / ".detignore", folder / ".droverignore"):
        patterns += file.read_text("utf-8-sig").splitlines() if file.exists() else []
    ignored = GitIgnoreSpec.from_lines(patterns)
    buffer = io.BytesIO()

    def admit(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if ignored.match_file(entry.name + ("/" if entry.isdir() else "")):
            return None
        if entry.islnk():
            entry.type, entry.size = tarfile.REGTYPE, (folder / entry.name).stat().st_size
        if buffer.tell() + entry.size > MOST_BYTES:
            raise ValueError(f"with {entry.name}, {folder} is over 128 MiB; see .droverignore")
        return entry

    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for child in sorted(folder.iterdir()):
            archive.add(child, child.name, filter=admit)
    return buffer.getvalue()


def unpack(stream: IO[bytes], folder: Path) -> None:
    """A task chose the names and links, so nothing may lead out of the folder."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            path = folder / entry.name
            if not path.resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"the archive's {entry.name} is outside its folder")
            (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.issym():
                path.symlink_to(entry.linkname)
            elif content := archive.extractfile(entry):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(entry.mode & 0o755 | 0o600)
    # Only its end shows that the stream is whole.
    stream.read()
