"""Runs the commands that a page of the manual shows, and compares what they print with the page.

In a ```console block, a line that begins with "$ " is a command, which goes on after a backslash.
The lines up to the next command are its output. Blocks in any other language are not run.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, PATIENCE, ROOT, clean_environment

OMISSION = "..."
# Where one of these matches the page, the real output may have any other text that it matches.
VARYING = (
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d)?",
    r"127\.0\.0\.1:\d+",
    r"\b\d+(?:\.\d+)?(?:ms|[smhd])\b(?: \d+[smh]\b)?",
    r"\b\d+(?:\.\d+)? ?(?:[KMG]i)?B\b",
    r"\b\d+(?:\.\d+)?e[-+]\d+|\b\d+\.\d+",
)


@dataclass(frozen=True)
class Step:
    command: str
    output: str


def steps_of(page):
    """The commands of a page, such as "docs/guides/sweeps.md", in their order."""
    blocks = re.findall(r"^```console\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    steps = []
    for block in blocks:
        before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block, flags=re.M)
        assert not before, f"{page}: this block does not begin with a command:\n{block}"
        steps += map(Step, parts[::2], parts[1::2])
    assert steps, f"{page} has no console block"
    return steps


def lines_of(text):
    """Without empty lines, and without the padding of columns."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def pattern_of(line, varying):
    pattern, done = "", 0
    choices = [re.escape(OMISSION), *varying]
    for found in re.finditer("|".join(f"({choice})" for choice in choices), line):
        choice = choices[found.lastindex - 1] if found.lastindex > 1 else ".*"
        pattern += f"{re.escape(line[done : found.start()])}(?:{choice})"
        done = found.end()
    return pattern + re.escape(line[done:])


def differences(shown, printed, varying=()):
    """Says how the printed text differs from the shown one, or returns an empty list.

    Each shown line must match a printed line of its own. Their order does not count, since ranks
    and trials interleave. "..." in a line stands for any text, and alone for any further lines.
    `varying` adds to VARYING, and its expressions must have no capturing groups.
    """
    wanted, left = lines_of(shown), lines_of(printed)
    problems = []
    # A line with an omission could take the printed line that an exact one needs.
    for line in sorted(wanted, key=lambda each: OMISSION in each):
        if line == OMISSION:
            continue
        pattern = pattern_of(line, [*varying, *VARYING])
        if match := next((each for each in left if re.fullmatch(pattern, each)), None):
            left.remove(match)
        else:
            problems.append(f"not printed: {line}")
    if OMISSION not in wanted:
        problems += [f"not shown: {line}" for line in left]
    return problems


class Terminal:
    """A reader's shell, which keeps its folder and exported variables from command to command."""

    def __init__(self, folder, **variables):
        self.env = clean_environment(**variables) | {"PWD": str(folder)}
        self.env["PATH"] = f"{BIN}:{self.env['PATH']}"

    def run(self, command):
        """Returns standard output and error together. The command must succeed."""
        with tempfile.NamedTemporaryFile() as variables:
            result = subprocess.run(
                ["bash", "-c", f"{command}\nstatus=$?; env -0 >{variables.name}; exit $status"],
                cwd=self.env["PWD"],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=2 * PATIENCE,
            )
            assert result.returncode == 0, f"$ {command}\n{result.stdout}"
            entries = Path(variables.name).read_text().split("\0")[:-1]
        self.env = dict(entry.split("=", 1) for entry in entries)
        return result.stdout

    def check(self, step, varying=()):
        """Runs a step, requires the output that its page shows, and returns the real one."""
        printed = self.run(step.command)
        problems = differences(step.output, printed, varying)
        assert not problems, "\n".join([f"$ {step.command}", printed, *problems])
        return printed
