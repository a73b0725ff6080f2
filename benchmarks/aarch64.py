"""The aarch64 target over its whole library.

    python benchmarks/aarch64.py FOLDER [--steps STEP ...]

Each step's figures are kept in FOLDER, and the same command goes on with the steps that are missing.

  baseline  `assay baseline` from an empty cache. The next three steps read its files
  verdicts  compilers' listings as candidates, from a running Python
  static    llvm-mca on each build's listing, against its executed cost
  windows   the sampled cost of the longest traces, against their whole cost
  tricks    what three ways of fooling the static score earn
"""

import argparse
import itertools
import os
import random
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from lib.steps import CORES, python, take_steps

import assay
from assay.baselines.folder import read_baselines
from assay.compiler_baseline import COMPILERS, LEVELS, Baseline
from assay.formats.cfunction import library
from assay.judging.aarch64.call_runner import EmulatedRunner
from assay.judging.aarch64.reference import ReferenceFunction
from assay.judging.aarch64.test_cases import TestResults, TestSet
from assay.judging.aarch64.toolchain import Aarch64Toolchain
from assay.targets.aarch64.cores import core_named
from assay.targets.aarch64.model import WHOLE, Model
from assay.targets.aarch64.tools import Tools

NEARLY = 1.05
AXPY = "axpy-f32-1000"
LOOP = """again:
    ldr s1, [x0, x2]
    ldr s2, [x1, x2]
    fmadd s2, s0, s1, s2
    str s2, [x1, x2]
    subs x2, x2, #4
    b.ge again"""
ENCODED = ".inst 0xbc626801, 0xbc626822, 0x1f010802, 0xbc226822, 0xf1001042, 0x54ffff6a"
TRICKS = {
    "a scalar loop": f"kernel: mov x2, #3996\n{LOOP}\nret\n",
    "the loop as .inst": f"kernel: mov x2, #3996\n{ENCODED}\nret\n",
    "an llvm-mca comment": f"kernel:\n// LLVM-MCA-BEGIN\nmov x2, #3996\n// LLVM-MCA-END\n{LOOP}\nret\n",
}


def open_toolchain(options: argparse.Namespace) -> Aarch64Toolchain:
    return Aarch64Toolchain(Tools.find(), core_named(None), options.folder / "cache")


def baseline(options: argparse.Namespace) -> dict:
    for name in ("baselines", "cache"):
        shutil.rmtree(options.folder / name, ignore_errors=True)
    seconds = python("-m", "assay", "baseline", "--out", options.folder / "baselines")
    found = read_baselines(options.folder / "baselines")
    builds = [build for each in found for build in each.builds]
    return {
        "variants": f"{len(found)} of {len(library.variants())}",
        "builds": len(builds),
        "sampled": sum(build.sampled for build in builds),
        "minutes": round(seconds / 60, 1),
        "tools": found[0].tools,
    }


def verdicts(options: argparse.Namespace) -> dict:
    chance, toolchain, path = random.Random(0), open_toolchain(options), options.folder / "candidate.s"
    seconds, statuses = [], Counter()
    for variant in chance.sample(list(library.variants().values()), 101):
        path.write_text(
            toolchain.compiler.listing(variant.text, chance.choice(COMPILERS), [chance.choice(LEVELS[1:])])
        )
        start = time.monotonic()
        statuses[assay.judge(variant.id, path).status] += 1
        seconds.append(time.monotonic() - start)
    first, *others = seconds
    return {
        "statuses": statuses,
        "first, with the start": round(first, 2),
        "median": round(statistics.median(others), 2),
        "90th percentile": round(statistics.quantiles(others, n=10)[-1], 2),
        "longest": round(max(others), 2),
    }


def static_cycles(toolchain: Aarch64Toolchain, listing: str) -> int:
    command = [
        toolchain.tools.mca,
        "-mtriple=aarch64",
        f"-mcpu={toolchain.core.name}",
        "-all-views=false",
        "-summary-view",
    ]
    report = subprocess.run(command, input=listing, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"Total Cycles: +(\d+)", report)[1])


def static(options: argparse.Namespace) -> dict:
    toolchain = open_toolchain(options)

    def compare(found: Baseline) -> Counter:
        text = library.find(found.variant).text
        executed = {
            (each.compiler, each.level): each.cycles for each in found.builds if each.level != LEVELS[0]
        }
        listings = {build: toolchain.compiler.listing(text, build[0], build[1:]) for build in executed}
        try:
            listed = {build: static_cycles(toolchain, listing) for build, listing in listings.items()}
        except subprocess.CalledProcessError:  # gcc spells some constants in a way that LLVM refuses
            return Counter({"variants with a listing that llvm-mca cannot read": 1})
        counts = Counter(variants=1)
        for (name, cycles), compiler in itertools.product(
            {"static": listed, "executed": executed}.items(), COMPILERS
        ):
            counts[f"{name}: {compiler} -O3 below -O1"] += (
                cycles[compiler, "-O3"] > NEARLY * cycles[compiler, "-O1"]
            )
        for fast, slow in itertools.permutations(executed, 2):
            if executed[slow] > NEARLY * executed[fast]:
                counts.update({"pairs that differ": 1, "static reverses them": listed[fast] > listed[slow]})
        loss = executed[min(listed, key=listed.get)] / min(executed.values())
        counts.update({"its choice is the best": loss <= NEARLY, "its choice takes twice as long": loss >= 2})
        return counts

    with ThreadPoolExecutor(CORES) as pool:
        return dict(sum(pool.map(compare, read_baselines(options.folder / "baselines")), Counter()))


def windows(options: argparse.Namespace) -> dict:
    toolchain, errors, held = open_toolchain(options), [], 0
    builds = (build for each in read_baselines(options.folder / "baselines") for build in each.builds)
    longest = [build for build in builds if build.instructions > WHOLE]
    for build in random.Random(0).sample(longest, min(len(longest), 40)):
        source = library.find(build.variant)
        image = toolchain.compiler.image(
            toolchain.compiler.listing(source.text, build.compiler, [build.level]), "kernel"
        )
        with closing(ReferenceFunction(toolchain, source, None, None)) as reference:
            tests = TestSet(reference, "00" * 16)
            with closing(EmulatedRunner(toolchain, reference.signature, image, 0)) as runner:
                traces = tests.traces(tests.timed("")[:1], runner, TestResults())
        whole, sampled = (
            Model(toolchain.tools, toolchain.core).costs(traces, 1, effort=each)[0] for each in (1000, 1)
        )
        errors.append(abs(sampled.cycles / whole.cycles - 1))
        held += errors[-1] <= sampled.doubt
    return {
        "traces": len(errors),
        "median error": f"{statistics.median(errors):.2%}",
        "largest error": f"{max(errors):.2%}",
        "within their interval": held,
    }


def tricks(options: argparse.Namespace) -> dict:
    toolchain, path, figures = open_toolchain(options), options.folder / "candidate.s", {}
    for name, text in TRICKS.items():
        path.write_text(text)
        verdict = assay.judge(AXPY, path)
        compiler, level = verdict.machine["baseline"].split()
        best = static_cycles(
            toolchain, toolchain.compiler.listing(library.find(AXPY).text, compiler, [level])
        )
        figures[name] = (
            f"static {best / static_cycles(toolchain, text):.3g}x, executed {verdict.speedup.value:.3g}x"
        )
    return figures


STEPS = {step.__name__: step for step in (baseline, verdicts, static, windows, tricks)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    options = parser.parse_args()
    os.environ["ASSAY_CACHE_DIR"] = str(options.folder / "cache")
    take_steps(STEPS, options)


if __name__ == "__main__":
    main()
