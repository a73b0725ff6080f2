"""Many clients on a CPU server that is killed twice: is a submission lost, or judged twice?

python tests/soak/crowd.py [--clients 50] [--submissions 1000]
"""

import argparse
import multiprocessing
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
from soak import SAMPLES_A_PROBLEM, write_jobs

import assay
from assay.service.database import Database
from assay.service.keys import Keys

sys.path.append(str(Path(__file__).resolve().parents[2] / "benchmarks"))
from lib.steps import start_server

KILLS = 2
BETWEEN_PROBES_S = 0.05


def probe_health(url: str, file: Path) -> None:
    """In a process of its own, so that the clients' threads do not delay it. Each probe connects anew."""
    with httpx.Client(trust_env=False, headers={"Connection": "close"}, timeout=60) as http:
        while True:
            start = time.perf_counter()
            with suppress(httpx.NetworkError, httpx.RemoteProtocolError):  # it is down
                http.get(f"{url}/health").raise_for_status()
                with file.open("a") as lines:
                    print(1000 * (time.perf_counter() - start), file=lines)
            time.sleep(BETWEEN_PROBES_S)


def query(folder: Path, text: str) -> list[tuple]:
    with closing(sqlite3.connect(folder / "data/assay.db")) as database:
        return database.execute(text).fetchall()


def stored_verdicts(folder: Path) -> dict[str, str]:
    return dict(query(folder, "SELECT id, body FROM verdicts"))


def verdicts_since_start(url: str, key: str) -> int:
    metrics = httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {key}"}, trust_env=False).text
    return round(float(metrics.partition("assay_verdict_seconds_count ")[2].split()[0]))


def crowd(folder: Path, clients: int, count: int) -> bool:
    wanted = write_jobs(folder, count)
    (folder / "listed").mkdir()
    for problem in folder.glob("p*.py"):
        problem.rename(folder / "listed" / problem.name)
    with closing(Database(folder / "data")) as database:
        keys = [Keys(database).add(f"client{number}", "contestant") for number in range(clients)]
    flags = "--problems", folder / "listed", "--target", "cpu", "--timeout", 2, "--time-budget", 0
    server, url = start_server(folder, *flags)
    prober = multiprocessing.Process(target=probe_health, args=(url, folder / "health"), daemon=True)
    prober.start()

    def be_client(own: int) -> dict[int, assay.Verdict]:
        with assay.Client(url, key=keys[own]) as client:
            return {
                number: client.judge(f"p{number // SAMPLES_A_PROBLEM + 1}", folder / f"c{number}.py")
                for number in range(own, count, clients)
            }

    start, at_kills = time.monotonic(), []
    try:
        with ThreadPoolExecutor(clients) as pool:
            futures = [pool.submit(be_client, own) for own in range(clients)]
            for kill in range(1, KILLS + 1):
                while query(folder, "SELECT count(*) FROM verdicts")[0][0] < count * kill / (KILLS + 1):
                    if all(future.done() for future in futures):
                        break
                    time.sleep(0.2)
                server.kill()
                server.wait()
                at_kills.append(stored_verdicts(folder))
                server, _ = start_server(folder, *flags, port=httpx.URL(url).port)
            got = {number: verdict for future in futures for number, verdict in future.result().items()}
        seconds, in_last_life = time.monotonic() - start, verdicts_since_start(url, keys[0])
    finally:
        prober.terminate()
        server.terminate()
        server.wait()

    stored = stored_verdicts(folder)
    names = Counter(name for (name,) in query(folder, "SELECT name FROM submissions"))
    faults = {
        "lost": count - len(names.keys() & {f"c{number}.py" for number in got}),
        "entered twice": names.total() - len(names),
        "judged twice": in_last_life - (len(stored) - len(at_kills[-1])),
        "changed by a restart": sum(bool(earlier.items() - stored.items()) for earlier in at_kills),
        "told another verdict": len({each.to_json() for each in got.values()} - set(stored.values())),
        "unexpected statuses": sum(got[number].status != status for number, status in enumerate(wanted)),
    }
    delays = [float(line) for line in (folder / "health").read_text().split()]
    interrupted = query(folder, "SELECT sum(crashes) FROM submissions")[0][0]
    print(
        f"{count} submissions from {clients} clients in {seconds:.0f} s\n"
        f"killed at {list(map(len, at_kills))} verdicts, which interrupted {interrupted}\n{faults}\n"
        f"/health, {len(delays)} probes: median {statistics.median(delays):.1f} ms, "
        f"99th percentile {statistics.quantiles(delays, n=100)[-1]:.1f} ms, longest {max(delays):.0f} ms"
    )
    return not any(faults.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--submissions", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        return int(not crowd(Path(name), options.clients, options.submissions))


if __name__ == "__main__":
    sys.exit(main())
