"""How soon does a CPU server acknowledge a submission, when it holds many and its leaderboard is being read?

python benchmarks/busy_server.py FOLDER [--stored 100000] [--entrants 1000] [--readers 20] [--sent 1000]

The readers ask for the whole board without a pause and without If-None-Match. The board changes twice a
second, a quota is set, and the server judges what it is sent. FOLDER keeps the database for the next run.
"""

import argparse
import http.client
import itertools
import json
import multiprocessing
import os
import random
import shutil
import statistics
import sys
import threading
import time
import uuid
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from lib.steps import start_server

import assay
from assay.judging.options import Options
from assay.problem import Source
from assay.remote.contest import ContestRules
from assay.remote.protocol import Limits
from assay.service.contest.rules import set_rules
from assay.service.database import Database
from assay.service.keys import Keys
from assay.service.problems.listing import from_example
from assay.service.submissions import NewSubmission, SubmissionStore

PROBLEM = "softmax"
BOARD = f"/v1/problems/{PROBLEM}/leaderboard"
SUBMISSIONS_PER_S, CHANGES_PER_S = 10, 2
MOST_MS = 100
OTHER_READS = (
    "/v1/submissions?limit=50",
    f"/v1/submissions?limit=50&problem={PROBLEM}&entrant=entrant7&status=accepted",
    "/v1/submissions?limit=50&problem=swiglu&status=accepted",
    "/v1/submissions?limit=50&state=queued&state=running",
    "/v1/submissions?limit=50&state=cancelled",
    "/v1/entrants",
    "/v1/standings",
)


class Entries:
    """Stores copies of one real verdict, each with its own speed-up."""

    def __init__(self, database: Database, verdict: assay.Verdict) -> None:
        listing = from_example(PROBLEM, Options(target="cpu"))
        job = listing.public.template.job(Source(name="candidate.py", text=listing.description.starter))
        self._entry = NewSubmission("candidate", job, PROBLEM, listing.public.edition)
        self._store, self._verdict = SubmissionStore(database, Limits()), verdict

    def add(self, entrant: str, speedups: list[float]) -> None:
        measured = (assay.Speedup(value=x, low=0.98 * x, high=1.02 * x, clock="call") for x in speedups)
        verdicts = (self._verdict.model_copy(update={"speedup": each}) for each in measured)
        self._store.add(entrant, [replace(self._entry, verdict=each) for each in verdicts], None)


def prepare(folder: Path, stored: int, entrants: int) -> None:
    listing = from_example(PROBLEM, Options())
    with assay.Judge(target="cpu", workers=1) as judge:
        (verdict,) = judge.batch([(listing.public.problem.source.text, listing.description.starter)])
    (folder / "verdict.json").write_text(verdict.to_json())
    with closing(Database(folder / "stored")) as database:
        entries, generator = Entries(database, verdict), random.Random(0)
        for _, entrant in itertools.product(range(10), range(entrants)):
            entries.add(
                f"entrant{entrant}", [generator.uniform(1, 9) for _ in range(stored // entrants // 10)]
            )
        set_rules(database, PROBLEM, ContestRules(quota=10**6))


def timed_ms(connection: http.client.HTTPConnection, key: str, path: str, body: object = None) -> float:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    headers["Idempotency-Key"] = uuid.uuid4().hex
    start = time.perf_counter()
    connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None, headers)
    answer = connection.getresponse()
    content = answer.read()
    if answer.status not in (200, 202):
        raise RuntimeError(f"{path} is answered with {answer.status}: {content!r}")
    return 1000 * (time.perf_counter() - start)


def read_boards(address: str, keys: list[str], count: "multiprocessing.sharedctypes.Synchronized") -> None:
    def read(key: str) -> None:
        connection = http.client.HTTPConnection(address)
        while True:
            timed_ms(connection, key, BOARD)
            with count.get_lock():
                count.value += 1

    threads = [threading.Thread(target=read, args=[key]) for key in keys]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def change_board(folder: Path) -> None:
    verdict = assay.Verdict.model_validate_json((folder / "verdict.json").read_text())
    entries = Entries(Database(folder / "data"), verdict)
    for number in itertools.count():
        entries.add("entrant0", [10 + number / 100])
        time.sleep(1 / CHANGES_PER_S)


def submit(address: str, key: str, count: int) -> list[float]:
    """On a fixed schedule, and each on a new connection, so that a slow answer hides no other."""
    starter = from_example(PROBLEM, Options()).description.starter
    body, delays = {"problem": PROBLEM, "candidates": [{"text": starter}]}, []

    def send() -> None:
        with closing(http.client.HTTPConnection(address)) as connection:
            delays.append(timed_ms(connection, key, "/v1/submissions", body))

    threads = [threading.Timer(number / SUBMISSIONS_PER_S, send) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if len(delays) < count:
        sys.exit(f"{count - len(delays)} submissions were not acknowledged.")
    return delays


def measure(folder: Path, readers: int, sent: int) -> bool:
    shutil.rmtree(folder / "data", ignore_errors=True)
    shutil.copytree(folder / "stored", folder / "data")
    os.sync()  # or the copy would be flushed with the first submissions
    with closing(Database(folder / "data")) as database:
        sender, *reader_keys = (
            Keys(database).add(f"user{each}", "contestant") for each in range(readers + 1)
        )
        admin = Keys(database).add("admin", "admin")
    start = time.monotonic()
    server, url = start_server(folder, "--target", "cpu", "--workers", 1, "--max-rate", 10**6)
    size_mb = (folder / "data/assay.db").stat().st_size / 1e6
    print(f"The server starts on {size_mb:,.0f} MB in {time.monotonic() - start:.1f} s.")
    address, reads = urlsplit(url).netloc, multiprocessing.Value("q")
    others = [
        multiprocessing.Process(target=read_boards, args=(address, reader_keys, reads)),
        multiprocessing.Process(target=change_board, args=[folder]),
    ]
    try:
        for process in others:
            process.start()
        delays = submit(address, sender, sent)
        reads_per_s = reads.value / sent * SUBMISSIONS_PER_S
        for path in OTHER_READS:
            connection = http.client.HTTPConnection(address)
            print(f"{statistics.median(timed_ms(connection, admin, path) for _ in range(9)):6.0f} ms  {path}")
    finally:
        for process in (*others, server):
            process.terminate()
        server.wait()
    p99 = statistics.quantiles(delays, n=100)[-1]
    print(
        f"{sent} acknowledgements beside {reads_per_s:.0f} reads of the board a second: median "
        f"{statistics.median(delays):.1f} ms, 99th percentile {p99:.1f} ms, longest {max(delays):.0f} ms"
    )
    return p99 <= MOST_MS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    for name, default in (("stored", 100_000), ("entrants", 1000), ("readers", 20), ("sent", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if not (options.folder / "stored").exists():
        prepare(options.folder, options.stored, options.entrants)
    return int(not measure(options.folder, options.readers, options.sent))


if __name__ == "__main__":
    sys.exit(main())
