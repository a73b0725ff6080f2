"""Times first-time verdicts on public CUDA solutions beside the usual way to reach one. Needs a GPU."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib.leaderboard_files import sample_pairs
from lib.steps import timed

import assay

Pair = tuple[Path, Path]


def stock_seconds(pair: Pair) -> float:
    with tempfile.TemporaryDirectory() as builds:
        script = Path(__file__).with_name("stock_evaluator.py")
        seconds, finished = timed([sys.executable, script, *pair], TORCH_EXTENSIONS_DIR=builds)
    if finished.returncode:
        sys.exit(f"The baseline failed on {pair[1].name}:\n{finished.stderr[-2000:]}")
    print(f"stock {pair[0].stem:8} {seconds:6.2f} s", flush=True)
    return seconds


def report(label: str, pair: Pair, seconds: float, verdict: dict) -> float:
    if any(build["cached"] for build in verdict["builds"]):
        sys.exit(f"{pair[1].name} was in the cache, so this was no first verdict.")
    routes = ",".join(build["route"] for build in verdict["builds"])
    stages = " ".join(f"{name}={value:.2f}" for name, value in verdict["seconds"].items())
    print(
        f"{label:5} {pair[0].stem:8} {seconds:6.2f} s  {verdict['status']:13} {routes:6} {stages}", flush=True
    )
    return seconds


def cold_seconds(pair: Pair) -> float:
    seconds, finished = timed([sys.executable, "-m", "assay", "judge", *pair, "--target", "cuda", "--json"])
    return report("cold", pair, seconds, json.loads(finished.stdout))


def warm_seconds(pair: Pair) -> float:
    start = time.monotonic()
    verdict = assay.judge(*pair, target="cuda")
    return report("warm", pair, time.monotonic() - start, json.loads(verdict.to_json()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="docs/assets of ScalingIntelligence/KernelBenchLeaderboard")
    parser.add_argument("--warm", type=int, default=20, help="verdicts from this process")
    parser.add_argument("--cold", type=int, default=7, help="verdicts from a new command each")
    parser.add_argument("--stock", type=int, default=3, help="baseline verdicts, run side by side")
    parser.add_argument("--seed", type=int, default=0, help="of the random sample")
    options = parser.parse_args()
    pairs = sample_pairs(options.assets, max(options.warm, options.cold, options.stock), options.seed)
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        os.environ["ASSAY_CACHE_DIR"] = str(cache)
        seconds, _ = timed([sys.executable, "-m", "assay", "doctor", "--prepare"])
        print(f"one-off preparation {seconds:.1f} s", flush=True)
        with ThreadPoolExecutor(options.stock) as pool:
            stock = statistics.median(pool.map(stock_seconds, pairs[: options.stock]))
        prepared = shutil.copytree(cache, Path(folder, "prepared"))
        cold = statistics.median(map(cold_seconds, pairs[: options.cold]))
        shutil.rmtree(cache)
        prepared.rename(cache)
        itself = Path(folder, "itself.py")
        itself.write_text("ModelNew = Model")
        device = assay.judge(pairs[0][0], itself, target="cuda").machine["device"]  # starts the fork server
        warm = statistics.median(map(warm_seconds, pairs[: options.warm]))
    print(f"\n{device}, {os.cpu_count()} cores. Medians:")
    print(f"stock evaluator {stock:6.2f} s")
    print(f"cold command    {cold:6.2f} s  {stock / cold:.1f}x")
    print(f"running Python  {warm:6.2f} s  {stock / warm:.1f}x")


if __name__ == "__main__":
    main()
