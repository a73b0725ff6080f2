"""The time to write the report of a large run, and to open, search and sort its page in Chromium.

python benchmarks/large_report.py RESULTS [COUNT]

RESULTS is the results.jsonl of any run. Its verdicts are repeated under new names, ten to a problem.
"""

import itertools
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

SAMPLES = 10


def write_run(folder: Path, results: Path, count: int) -> None:
    verdicts = itertools.cycle(map(json.loads, results.read_text().splitlines()))
    with (folder / "results.jsonl").open("w") as file:
        for number, verdict in zip(range(count), verdicts, strict=False):
            names = {
                "problem": f"problems/{number // SAMPLES}_{Path(verdict['problem']).name}",
                "candidate": f"samples/{number}_{Path(verdict['candidate']).name}",
            }
            print(json.dumps(verdict | names), file=file)


@contextmanager
def timed(what: str, page: Page | None = None) -> Iterator[None]:
    start = time.monotonic()
    yield
    if page:
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
    print(f"{what}: {time.monotonic() - start:.2f} s", flush=True)


def browse(report: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.set_default_timeout(600_000)
        with timed("Opening the page, until all of it is loaded", page):
            page.goto(report.as_uri())
        with timed("The first search", page):
            page.get_by_label("Search the verdicts").fill("wrong_answer differ")
        print(f"  it shows {page.inner_text('#verdicts output')}")
        with timed("Sorting by candidate", page):
            page.get_by_role("button", name="Candidate", exact=True).click()
        with timed("Opening a verdict", page):
            page.locator("#verdicts .disclosure").first.click()
            page.wait_for_selector(".opened")


def main(results: str, count: str = "50000") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_run(folder, Path(results), int(count))
        with timed(f"assay report, on {int(count):,} verdicts"):
            subprocess.run([sys.executable, "-m", "assay", "report", folder], check=True, capture_output=True)
        print(f"  peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB")
        for file in ("results.jsonl", "report.html"):
            print(f"  {file}: {(folder / file).stat().st_size / 1e6:.0f} MB")
        browse(folder / "report.html")


if __name__ == "__main__":
    main(*sys.argv[1:])
