"""The manual's walk-throughs, run from their own pages, and its links."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from det import PROGRAMS
from guides import Terminal, differences, steps_of
from harness import ROOT, Cluster, own_ports
from web import fetch

# Which trials a search draws, and when it stops them, is a matter of chance.
SEARCH = (
    r"job/\d+",
    r"(?:stopped early|completed)(?= [\dv])",
    r"(?<![/\d])\d[\d.e+-]*(?= |$)(?! of | trials)",
)


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@pytest.fixture
def follow(new_cluster, tmp_path):
    """Follows a page in a folder that has a copy of `examples`.

    The default cluster is the tutorial's, but on free ports, so its `drover up` finds it running.
    `before` has functions of the cluster to call before certain commands.
    """

    def run(page, varying=(), before=None, programs=Path(sys.executable).parent, **variables):
        variables |= {"PATH": f"{programs}:{os.defpath}", "HOME": tmp_path, "OMP_NUM_THREADS": 1}
        defaults = {"environment_variables": [f"{k}={v}" for k, v in variables.items()]}
        cluster = new_cluster(
            lambda folder, **options: Cluster(folder / "drover", **options),
            agents=2,
            slots=2,
            config=own_ports() | {"task_container_defaults": defaults},
        )
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        terminal = Terminal(
            tmp_path, XDG_DATA_HOME=str(cluster.dir.parent), XDG_CONFIG_HOME=str(tmp_path)
        )
        for step in steps_of(page):
            for start, prepare in (before or {}).items():
                if step.command.startswith(start):
                    prepare(cluster)
            terminal.check(step, varying)

    return run


@needs("sklearn")
def test_the_first_job(follow, tmp_path):
    follow(
        "docs/getting-started/first-job.md",
        varying=(r"(?<= in )/\S+", r"(?<= 0/2 0 ).+"),  # The folder, and the machine.
    )
    assert (tmp_path / "best.pickle").stat().st_size > 0


@needs("sklearn")
def test_a_sweep(follow, tmp_path):
    follow("docs/guides/sweeps.md", SEARCH)
    assert (tmp_path / "best.pickle").stat().st_size > 0


@pytest.mark.full
@needs("sklearn")
def test_the_readmes_sweep(follow, tmp_path):
    # In the place of the quickstart's experiment.
    before = {"drover sweep": lambda cluster: cluster.complete(cluster.apply("true"))}
    follow("README.md", SEARCH, before)
    assert (tmp_path / "best.pickle").stat().st_size > 0


@needs("torch")
def test_training_on_two_nodes(follow, tmp_path):
    # Under Python 3.11, Debian's torchrun cannot parse its own defaults for these two. The values
    # are for a rank that does not exist, and so change nothing.
    follow("docs/guides/distributed.md", [r"agent-\d"], PET_REDIRECTS="9:1", PET_TEE="9:1")
    assert (tmp_path / "last.pt").stat().st_size > 0


@pytest.mark.skipif(not PROGRAMS.exists(), reason="scripts/test.sh installs JupyterLab")
def test_a_notebook(follow):
    def link_answers(cluster):
        link = cluster.cli("open", "job/1").stdout.strip()
        assert (
            fetch(link.replace("?", "api/contents/notes.txt?")).json()["content"] == "try lr=0.01\n"
        )

    before = {
        "drover resume": lambda cluster: cluster.await_phase("job/1", "paused"),
        "drover kill": link_answers,
    }
    follow("docs/guides/interactive.md", before=before, programs=PROGRAMS)


def pages():
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.md"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if listed.returncode != 0:
        pytest.skip("needs a git checkout")
    return [ROOT / name for name in listed.stdout.splitlines()]


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def links_of(page):
    """Each relative link's text in the page, the file that it leads to, and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    names = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in pages()
        for link, target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    listed = {contents, *(target for _, target, _ in links_of(contents))}
    assert set(contents.parent.rglob("*.md")) - listed == set()


def test_output_that_has_drifted_is_noticed():
    shown = "job/1  completed  loss 0.31  in 2s\njob/2 ... done\n"
    assert not differences(shown, "job/2 is now done\njob/1 completed loss 1e-05 in 40ms")
    assert differences(shown, "job/1 failed loss 0.31 in 2s\njob/2 is done")
    assert differences(shown, "job/1 completed loss 0.31 in 2s")
    longer = "job/1 completed loss 0.31 in 2s\njob/2 is done\nwarning"
    assert differences(shown, longer) and not differences(shown + "...", longer)
