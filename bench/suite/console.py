"""How soon the console's pages appear when there is much to show."""

import json
import re
import shutil
import statistics
import subprocess
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from .tools import BIN, output_of, scratch

SEARCH = {
    "entrypoint": r"""awk 'BEGIN { srand(ENVIRON["DROVER_SEED"]); for (i = 1; i <= 100; i++)
        printf "{\"step\": %d, \"validation\": {\"loss\": %f}}\n", i, rand() + 9 / i }' \
        >>$DROVER_REPORT""",
    "hyperparameters": {name: {"type": "double", "minval": 0, "maxval": 1} for name in "abcde"},
}
LONG_RUN = r"""awk -v steps=$0 'BEGIN { for (i = 1; i <= steps; i++) { print "step", i
    printf "{\"step\": %d, \"training\": {\"loss\": %f}}\n", i, rand() \
        >>ENVIRON["DROVER_REPORT"] }}'"""
# Playwright's own waiting looks only every half second.
PAINTED = """async (whole) => {
  const frame = () => new Promise(requestAnimationFrame);
  const has = () => whole.startsWith("step")
    ? document.body?.textContent.includes(whole) : document.querySelector(whole);
  while (!has() && performance.now() < 30000) await frame();
  if (!has()) throw new Error(`the page never had ${whole}`);
  await frame();
  return performance.now();
}"""


def pages(scale: int) -> dict[str, tuple[str, str]]:
    """Each page, and what it has once it is whole."""
    jobs, steps = 100_000 * scale, 10**6 * scale
    return {
        f"Jobs, with {jobs:,} in history": ("jobs", "tbody tr"),
        "The same, by a name that only the oldest has": ("jobs?text=long", "tbody tr"),
        f"A metric of {steps:,} points": ("job/1?tab=metrics", f'[data-points="{steps}"]'),
        f"The end of a log of {steps:,} lines": ("job/1", f"step {steps}"),
        f"The queue, with {jobs:,} waiting": ("queue", "input.short"),
        f"A search of {1000 * scale:,} trials, with its curves": (
            "experiment/1",
            '[data-points="2000"]',
        ),
    }


def fill(folder: Path, scale: int) -> str:
    """Returns the console's link."""
    up = (BIN / "drover", "up", "--detach", "--dir", folder, "--slots", 16)
    output_of(*up)

    def cli(*words: str | int | Path) -> str:
        return output_of(BIN / "drover", *words, env={"DROVER_CONFIG": f"{folder}/client.yaml"})

    cli(
        "wait",
        cli("run", "-d", "--name", "long", "--", "sh", "-c", LONG_RUN, 10**6 * scale).strip(),
    )
    searcher = {"name": "random", "metric": "loss", "max_trials": 1000 * scale}
    (folder / "search.json").write_text(json.dumps(SEARCH | {"searcher": searcher}))
    cli("wait", cli("apply", "-f", folder / "search.json").strip())
    cli("run", "-d", "--slots", 16, "--", "sleep", 9999)
    for _ in range(scale):
        first = cli("run", "-d", "--slots", 16, "--", "true").strip()
        cli("run", "-d", "--array", 100_000, "--after", first, "--", "true")
        cli("kill", first)
    for _ in range(scale):
        cli("run", "-d", "--array", 100_000, "--", "true")
    # Otherwise PostgreSQL would do this during the measurement.
    psql = ("psql", "-h", "/proc/self/cwd", "-U", "drover", "postgres", "-c", "VACUUM ANALYZE")
    subprocess.run(psql, cwd=folder / "postgres", check=True, capture_output=True)
    return str(re.findall(r"http\S+code=\w+", output_of(*up))[0])


def milliseconds_to(page: Page, url: str, whole: str) -> float:
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return float(page.evaluate(PAINTED, whole))


def report(scale: int) -> None:
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with scratch() as folder, sync_playwright() as playwright:
        try:
            link = fill(folder / "cluster", scale)
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=flags
            )
            page = browser.new_page()
            milliseconds_to(page, link, ".node")
            print("| Page | Median of 7, ms |\n|---|---|")
            for title, (place, whole) in pages(scale).items():
                url = f"{link.split('#')[0]}#/{place}"
                taken = [milliseconds_to(page, url, whole) for _ in range(7)]
                print(f"| {title} | {statistics.median(taken):,.0f} |")
        finally:
            output_of(BIN / "drover", "down", "--dir", folder / "cluster")
