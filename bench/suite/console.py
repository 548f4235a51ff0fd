"""How soon the console's pages appear when there is much to show."""

import base64
import hashlib
import json
import shutil
import ssl
import statistics
import subprocess

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from playwright.sync_api import Page, sync_playwright

from .system import SLOTS
from .tools import BIN, scratch
from .with_drover import HTTP_PORT, Drover

PASSWORD = "only for this benchmark"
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


def fill(drover: Drover, scale: int) -> None:
    cli, folder = drover.cli, drover.folder
    cli(
        "wait",
        cli("run", "-d", "--name", "long", "--", "sh", "-c", LONG_RUN, 10**6 * scale).strip(),
    )
    searcher = {"name": "random", "metric": "loss", "max_trials": 1000 * scale}
    (folder / "search.json").write_text(json.dumps(SEARCH | {"searcher": searcher}))
    cli("wait", cli("apply", "-f", folder / "search.json").strip())
    cli("run", "-d", "--slots", SLOTS, "--", "sleep", 9999)
    for _ in range(scale):
        first = cli("run", "-d", "--slots", SLOTS, "--", "true").strip()
        cli("run", "-d", "--array", 100_000, "--after", first, "--", "true")
        cli("kill", first)
    for _ in range(scale):
        cli("run", "-d", "--array", 100_000, "--", "true")
    # Otherwise PostgreSQL would do this during the measurement.
    drover.sql("VACUUM ANALYZE")


def hash_of_masters_key() -> str:
    """Chromium caches nothing from a server that it does not trust."""
    certificate = ssl.get_server_certificate(("127.0.0.1", HTTP_PORT))
    key = x509.load_pem_x509_certificate(certificate.encode()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    return base64.b64encode(digest.digest()).decode()


def log_in(drover: Drover, page: Page, url: str) -> None:
    drover.log_in("admin")
    command = [str(BIN / "drover"), "user", "password", "ann"]
    subprocess.run(command, input=PASSWORD.encode(), env=drover.env, check=True)
    page.goto(url)
    page.get_by_label("User").fill("ann")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_selector(".node")


def milliseconds_to(page: Page, url: str, whole: str) -> float:
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return float(page.evaluate(PAINTED, whole))


def report(scale: int) -> None:
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    console = f"https://127.0.0.1:{HTTP_PORT}/"
    with scratch() as folder, Drover(folder) as drover, sync_playwright() as playwright:
        drover.start()
        fill(drover, scale)
        flags.append(f"--ignore-certificate-errors-spki-list={hash_of_masters_key()}")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        log_in(drover, page, console)
        print("| Page | Median of 7, ms |\n|---|---|")
        for title, (place, whole) in pages(scale).items():
            taken = [milliseconds_to(page, f"{console}#/{place}", whole) for _ in range(7)]
            print(f"| {title} | {statistics.median(taken):,.0f} |")
