"""The fork server that has imported torch, from which the referee and the workers start."""

import functools
import importlib
import importlib.util
import os
import sys
import threading
from contextlib import closing
from pathlib import Path

from assay.building.support import build_support_library
from assay.errors import MachineError
from assay.formats import FORMATS
from assay.languages import all_languages, import_ahead
from assay.memory import native
from assay.sandbox.channel import Channel
from assay.sandbox.processes import ForkServer

_CACHE_VARIABLE = "ASSAY_CACHE_DIR"
# By default an idle OpenMP thread spins for milliseconds, on a core that the next process needs.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "3000"}
# Page faults take longer than drawing a large model's weights.
_HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}
_ALWAYS_NEEDED = (
    "assay.judging.worker.main",
    "assay.judging.referee.main",
    "assay.judging.aarch64.main",
    *(known.program.partition(":")[0] for known in FORMATS.values() if known.program),
    "assay.targets.cpu",
    "numpy.random",
)
_NEEDED_ON_A_GPU = ("assay.judging.worker.dry_run", "assay.targets.cuda", "assay.timing.device_timer")
_NEEDED_FOR_META_TENSORS = ("torch.fx.experimental.symbolic_shapes", "torch._dynamo")
_IMPORTS_S = 60.0


@functools.cache
def fork_server(cache_dir: Path) -> ForkServer:
    environment = {_CACHE_VARIABLE: str(cache_dir), **_SHORT_SPIN, **_HUGE_PAGES}
    return ForkServer(preload=f"{__name__}:preload", environment=environment)


def bytecode_folder(cache_dir: Path) -> Path:
    return cache_dir / "bytecode"


def preload() -> None:
    cache_dir = Path(os.environ[_CACHE_VARIABLE])
    library = build_support_library("native", native.source(), cache_dir)
    if library is None:
        raise MachineError("No C++ compiler was found. Install g++, or name one in CXX.")
    native.load(library)
    _keep_bytecode(bytecode_folder(cache_dir))
    import torch

    from assay.checks.randomness import dropout_functions

    dropout_functions()
    all_languages()  # imported once here, and not in every worker
    for name in _ALWAYS_NEEDED + (_NEEDED_ON_A_GPU if torch.version.cuda else ()):
        importlib.import_module(name)


def compile_optional_imports() -> None:
    """Sandboxes cannot write bytecode, so they would compile these anew for every candidate."""
    _import_for_bytecode([name for each in all_languages().values() for name in each.slow_imports])


@functools.cache
def compile_dry_run_imports(cache_dir: Path, language: str) -> None:
    """The same for those of a dry run, once and in the background."""
    ours, theirs = Channel.pair()
    with closing(ours), closing(theirs):
        ours.send(language.encode())
        process = fork_server(cache_dir).spawn(
            f"{__name__}:_import_for_dry_runs", [theirs.fileno()], policy=None
        )
    threading.Thread(target=process.end, kwargs={"grace_s": _IMPORTS_S}, name="assay", daemon=True).start()


def _import_for_dry_runs(descriptor: int) -> None:
    language = all_languages()[Channel(descriptor).receive().payload.decode()]
    _import_for_bytecode([*language.slow_imports, *_NEEDED_FOR_META_TENSORS])


def _import_for_bytecode(modules: list[str]) -> None:
    if sys.pycache_prefix:
        import_ahead(modules)


def _keep_bytecode(folder: Path) -> None:
    """Images often ship torch without bytecode, and compiling it again takes most of a cold start."""
    torch = importlib.util.find_spec("torch")
    if torch and torch.cached and not Path(torch.cached).exists():
        os.umask(0o022)
        sys.pycache_prefix, sys.dont_write_bytecode = str(folder), False
