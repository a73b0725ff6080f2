"""The parts of Triton's compiler that run none of the kernel's Python: from its IR to a cubin, and gcc."""

import functools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from assay.languages import Offload

_SETTINGS = re.compile(r"(TRITON|MLIR|LLVM|NVPTX|PTXAS|DISABLE|USE)_|CC$")
_ONLY_A_PLACE = ("TRITON_CACHE_DIR", "TRITON_HOME")


def lower(argument: str) -> bytes:
    """Each stage's output, and what the stages add to the kernel's metadata."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget, Language
    from triton.compiler.compiler import make_backend, parse

    given = json.loads(argument)
    backend = make_backend(GPUTarget(**given["target"]))
    options = backend.parse_options({name: _with_tuples(each) for name, each in given["options"].items()})
    stages: dict[str, Callable[..., Any]] = {}
    backend.add_stages(stages, options, Language[given["language"]])
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    Path("kernel.ttir").write_text(given["module"])
    module, metadata, outputs = parse("kernel.ttir", "ttir", context), dict(vars(options)), {}
    for name, stage in stages.items():
        module = stage(module, metadata)
        outputs[name] = module.hex() if isinstance(module, bytes) else str(module)
    return json.dumps({"outputs": outputs, "metadata": metadata}).encode()


def build_module(argument: str) -> bytes:
    """A kernel's launcher, or Triton's bindings to the driver."""
    from triton.runtime.build import _build

    name, source, *settings = json.loads(argument)
    (path := Path("module.c").absolute()).write_text(source)
    return Path(_build(name, str(path), str(path.parent), *settings)).read_bytes()


def offloading_stages(offload: Offload, add_stages: Callable[..., None]) -> Callable[..., None]:
    settings = _settings()

    @functools.wraps(add_stages)
    def add(backend: Any, stages: dict[str, Callable[..., Any]], options: Any, language: Any) -> None:
        add_stages(backend, stages, options, language)
        if _settings() != settings or options.ir_override or _is_customised(backend):
            return
        first, outputs = next(iter(stages)), {}

        def stage(name: str, own: Callable[..., Any], module: Any, metadata: dict[str, Any]) -> Any:
            if name == first and (result := offload(lower, _describe(backend, module, options, language))):
                found = json.loads(result)
                outputs.update(found["outputs"])
                metadata.update(found["metadata"])
            if not outputs:  # an error is then raised here, as Triton's callers expect it
                return own(module, metadata)
            return bytes.fromhex(outputs[name]) if name == backend.binary_ext else outputs[name]

        stages.update({name: functools.partial(stage, name, own) for name, own in stages.items()})

    return add


def offloading_builds(offload: Offload, build: Callable[..., str]) -> Callable[..., str]:
    from triton import knobs

    settings = _settings()

    @functools.wraps(build)
    def offloaded(name: str, source: str, folder: str, *others: Any) -> str:
        argument = json.dumps([name, Path(source).read_text(), *others])
        is_usual = _settings() == settings and not knobs.build.impl
        if not (result := is_usual and offload(build_module, argument)):
            return build(name, source, folder, *others)
        (path := Path(folder, f"{name}.so")).write_bytes(result)
        return str(path)

    return offloaded


def _describe(backend: Any, module: Any, options: Any, language: Any) -> str:
    target, chosen = vars(backend.target), vars(options)
    return json.dumps({"target": target, "options": chosen, "language": language.name, "module": str(module)})


def _settings() -> dict[str, str]:
    """Triton's knobs write themselves to the environment."""
    names = (name for name in os.environ if _SETTINGS.match(name) and name not in _ONLY_A_PLACE)
    return {name: os.environ[name] for name in names}


def _is_customised(backend: Any) -> bool:
    """Some authors rewrite the PTX, with a hook or by replacing a stage."""
    from triton import knobs

    stages = (getattr(backend, name) for name in dir(backend) if name.startswith("make_"))
    files = {getattr(getattr(each, "__code__", None), "co_filename", "") for each in stages}
    return len(files) > 1 or bool(getattr(knobs.runtime, "add_stages_inspection_hook", None))


def _with_tuples(value: object) -> object:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
