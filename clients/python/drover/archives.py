"""Contexts, checkpoints and jobs' files, which travel as tar archives."""

from __future__ import annotations

import contextlib
import io
import re
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

MOST_BYTES = 128 << 20
# The same as the drover command's.
USUALLY_IGNORED = """.git/ .idea/ .vscode/ .mypy_cache/ __pycache__/ *.py[co] *$py.class /shared_fs
    terraform terraform_data terraform.tfstate* terraform.tfvars* .terraform* /.detignore
    /.droverignore"""
# Git has these, and pathspec does not.
NAMED_SETS = {
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "alpha": "a-zA-Z",
    "alnum": "a-zA-Z0-9",
    "xdigit": "0-9a-fA-F",
}


class _Ignored:
    """What a context leaves out, by the drover command's rules."""

    def __init__(self, folder: Path) -> None:
        self.root = folder.resolve()
        self.own_lines = [
            line for name in (".detignore", ".droverignore") for line in _lines(self.root / name)
        ]
        self.own = _patterns(USUALLY_IGNORED.split() + self.own_lines)
        above = (self.root, *self.root.parents)
        self.top = next((each for each in above if (each / ".git").exists()), self.root)
        self.git: dict[Path, list[Any]] = {}
        # Folders that git ignores, which are entered only for what .droverignore brings back.
        self.entered: set[Path] = set()

    def __call__(self, name: str, is_folder: bool) -> bool:
        own = _verdict(self.own, name, is_folder)
        if own is not None:
            return own
        path = self.root / name
        if path.parent not in self.entered and not self._by_git(path, is_folder):
            return False
        if is_folder and any(re.match(f"!/?{re.escape(name)}/.", x) for x in self.own_lines):
            self.entered.add(path)
        return path not in self.entered

    def _by_git(self, path: Path, is_folder: bool) -> bool:
        for folder in path.parents:
            if folder not in self.git:
                names = [".git/info/exclude"] * (folder == self.top) + [".gitignore"]
                self.git[folder] = _git_patterns(x for n in names for x in _lines(folder / n))
            verdict = _verdict(self.git[folder], path.relative_to(folder).as_posix(), is_folder)
            if verdict is not None or folder == self.top:
                return bool(verdict)
        return False


def _lines(file: Path) -> list[str]:
    text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    if "\0" in text:
        raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8")
    return text.splitlines()


def _patterns(lines: list[str]) -> list[Any]:
    from pathspec import GitIgnoreSpec

    for name, members in NAMED_SETS.items():
        lines = [line.replace(f"[:{name}:]", members) for line in lines]
    return [each for each in GitIgnoreSpec.from_lines(lines).patterns if each.include is not None]


def _git_patterns(lines: Iterable[str]) -> list[Any]:
    """To git, one that is not valid matches nothing."""
    patterns = []
    for line in lines:
        with contextlib.suppress(ValueError, re.error):
            patterns += _patterns([line])
    return patterns


def _verdict(patterns: list[Any], name: str, is_folder: bool) -> bool | None:
    """That of the last pattern that names this very entry, and not only a folder above it."""
    text = name + "/" if is_folder else name
    for pattern in reversed(patterns):
        for found in pattern.regex.finditer(text):
            if found.groupdict().get("ps_d") is None or found.end("ps_d") == len(text):
                return bool(pattern.include)
    return None


def pack(folder: Path) -> tuple[bytes, list[str]]:
    """Returns the archive, and the paths that it leaves out."""
    if not folder.is_dir():
        raise NotADirectoryError(f"the context {folder} is not a folder")
    is_ignored = _Ignored(folder)
    buffer = io.BytesIO()
    left_out = []

    def admit(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if is_ignored(entry.name, entry.isdir()):
            left_out.append(entry.name)
            return None
        if entry.islnk():
            entry.type, entry.size = tarfile.REGTYPE, (folder / entry.name).stat().st_size
        if buffer.tell() + entry.size > MOST_BYTES:
            raise ValueError(f"with {entry.name}, {folder} is over 128 MiB; see .droverignore")
        return entry

    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for child in sorted(folder.iterdir()):
            archive.add(child, child.name, filter=admit)
    return buffer.getvalue(), left_out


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


def move_into(source: Path, target: Path) -> None:
    """Moves what is in one folder into another, where folders of the same name are merged."""
    for child in source.iterdir():
        there = target / child.name
        if all(each.is_dir() and not each.is_symlink() for each in (child, there)):
            move_into(child, there)
        else:
            child.replace(there)
