"""What benchmarks of whole commands share: timed processes, a cold cache, and steps that are kept."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
_FIGURES = "figures.json"


def timed(command: list, **environment: str) -> tuple[float, subprocess.CompletedProcess]:
    start = time.monotonic()
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return time.monotonic() - start, finished


def python(*arguments: object, **environment: str) -> float:
    """The seconds that it took. It must succeed."""
    command = [sys.executable, *map(str, arguments)]
    seconds, finished = timed(command, **environment)
    if finished.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{finished.stderr[-2000:]}")
    return seconds


def start_server(
    folder: Path, *flags: object, port: int = 0, **environment: str
) -> tuple[subprocess.Popen, str]:
    """The process, and its address."""
    log = folder / "server.log"
    command = [sys.executable, "-m", "assay", "serve", "--port", port, "--data", folder / "data", *flags]
    with log.open("w") as file:
        server = subprocess.Popen(list(map(str, command)), stderr=file, env=os.environ | environment)
    while not (found := re.search(r"Serving on (\S+)\n", log.read_text())):
        if server.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.02)
    return server, found[1]


def fresh_cache(folder: Path, prepared: Path, **environment: str) -> Path:
    """With the one-off builds, and no candidate."""
    cache = folder / "cache"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if not prepared.exists():
        python("-m", "assay", "doctor", "--prepare", ASSAY_CACHE_DIR=str(cache), **environment)
        cache.rename(prepared)
    shutil.copytree(prepared, cache, copy_function=os.link)
    return cache


def read_figures(folder: Path) -> dict:
    return json.loads((folder / _FIGURES).read_text()) if (folder / _FIGURES).exists() else {}


def kept(folder: Path, name: str, measure: Callable[[], Any]) -> Any:
    """A part of a long step, which is not measured again if that step is interrupted."""
    file = folder / "parts" / f"{name.replace('/', ' ')}.json"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(text := json.dumps(measure()))
        print(f"{name}: {text}", file=sys.stderr, flush=True)
    return json.loads(file.read_text())


def take_steps(
    steps: Mapping[str, Callable[[argparse.Namespace], dict]], options: argparse.Namespace
) -> dict:
    options.folder.mkdir(parents=True, exist_ok=True)
    file, figures = options.folder / _FIGURES, read_figures(options.folder)
    for name in options.steps:
        if name not in figures:
            figures[name] = steps[name](options)
            file.write_text(json.dumps(figures, indent=1))
        lines = (f"  {key}: {json.dumps(value)}" for key, value in figures[name].items())
        print(f"{name}, on {CORES} cores", *lines, sep="\n", flush=True)
    return figures
