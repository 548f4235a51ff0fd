"""A git checkout to send as a context."""

import subprocess


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


def make_checkout(folder):
    """Has an uncommitted change to its script, and one to a file that is not sent."""
    folder.mkdir()
    for name, text in {"run.sh": "echo old", "keys": "a", ".droverignore": "keys"}.items():
        (folder / name).write_text(text + "\n")
    git(folder, "init", "--initial-branch", "tuning")
    git(folder, "remote", "add", "origin", "https://ann:hunter2@git.invalid/a.git")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "first")
    (folder / "run.sh").write_text('echo new "$@" $A\n')
    (folder / "keys").write_text("hunter2\n")
    return folder
