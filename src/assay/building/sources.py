"""Turns the arguments of `load` and `load_inline` into a request. Runs in the candidate's process."""

import os
import re
import site
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from assay.building.compilers import find_cuda_home
from assay.building.request import CUDA_SUFFIXES, MAX_REQUEST_BYTES, BuildRequest, SourceFile, split_flags
from assay.building.shim.scanning import INCLUDE
from assay.sandbox.mounts import header_library_dirs

Arguments = Mapping[str, Any]
"""The arguments of torch's function by name, with the defaults filled in."""

_INLINE_CUDA_HEADERS = ["#include <torch/types.h>", "#include <cuda.h>", "#include <cuda_runtime.h>"]


@dataclass(frozen=True)
class CollectedSources:
    request: BuildRequest
    origins: Mapping[str, Path]
    """Where each file came from. Those made from strings are absent."""


def collect_inline(arguments: Arguments) -> CollectedSources:
    implicit = not arguments["no_implicit_headers"]
    cpp = [*(["#include <torch/extension.h>"] if implicit else []), *_as_list(arguments["cpp_sources"])]
    texts = {"main.cpp": "\n".join([*cpp, *_module_definition(arguments)])}
    if cuda := _as_list(arguments["cuda_sources"] or []):
        texts["cuda.cu"] = "\n".join([*(_INLINE_CUDA_HEADERS if implicit else []), *cuda])
    if arguments["sycl_sources"]:
        raise ValueError("Assay cannot build SYCL sources.")
    folder = arguments["build_directory"]
    return _collect(arguments, texts, [], _absolute(folder) if folder else None)


def collect_files(arguments: Arguments) -> CollectedSources:
    if arguments["is_python_module"] and arguments["is_standalone"]:
        raise ValueError("`is_python_module` and `is_standalone` are mutually exclusive.")
    return _collect(arguments, {}, [_absolute(source) for source in _as_list(arguments["sources"])], None)


def _module_definition(arguments: Arguments) -> list[str]:
    functions = arguments["functions"]
    if functions is None:
        return []
    if not isinstance(functions, str | list | dict):
        raise ValueError(f"Expected 'functions' to be a list or dict, but was {type(functions)}")
    docs = functions if isinstance(functions, dict) else {name: name for name in _as_list(functions)}
    wrap = "torch::wrap_pybind_function({})" if arguments["with_pytorch_error_handling"] else "{}"
    lines = [f'm.def("{name}", {wrap.format(name)}, "{doc}");' for name, doc in docs.items()]
    return ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *lines, "}"]


def _collect(
    arguments: Arguments, inline: Mapping[str, str], sources: Sequence[Path], folder: Path | None
) -> CollectedSources:
    cflags, from_cflags = _take_include_dirs(arguments["extra_cflags"])
    cuda_cflags, from_cuda_cflags = _take_include_dirs(arguments["extra_cuda_cflags"])
    named = [_absolute(os.fspath(path).strip()) for path in arguments["extra_include_paths"] or ()]
    include_dirs = list(dict.fromkeys([*named, *from_cflags, *from_cuda_cflags]))
    tree = _SourceTree([path for path in include_dirs if not _is_installed(path)])
    tree.read(sources, inline.values(), folder)
    texts = {name: tree.relocate(text, folder, "") for name, text in inline.items()} | tree.texts()
    units = [*inline, *map(tree.name_of, sources)]
    folders = (str(path) if _is_installed(path) else tree.folder_name(path) for path in include_dirs)
    with_cuda = arguments["with_cuda"]
    if with_cuda is None:
        with_cuda = any(unit.endswith(CUDA_SUFFIXES) for unit in units)
    kind: Any = "module" if arguments["is_python_module"] else "library"
    request = BuildRequest(
        name=arguments["name"],
        files=tuple(SourceFile(path=name, text=text) for name, text in texts.items()),
        units=tuple(units),
        include_dirs=tuple(filter(None, folders)),
        cflags=cflags,
        cuda_cflags=cuda_cflags,
        ldflags=tuple(split_flags(arguments["extra_ldflags"])),
        with_cuda=bool(with_cuda),
        arch_list=os.environ.get("TORCH_CUDA_ARCH_LIST", ""),
        kind="executable" if arguments.get("is_standalone") else kind,
    )
    return CollectedSources(request, {tree.name_of(path): path for path in tree.files})


class _SourceTree:
    """The candidate's own files that a build reaches, named alike wherever on the disk they lie."""

    def __init__(self, include_dirs: Sequence[Path]) -> None:
        self.files: dict[Path, str] = {}
        self._include_dirs = include_dirs
        self._used_dirs: set[Path] = set()
        self._root = Path("/")

    def read(self, sources: Sequence[Path], inline_texts: Iterable[str], inline_folder: Path | None) -> None:
        pending = [*sources, *(path for text in inline_texts for path in self._included(text, inline_folder))]
        while pending:
            path = pending.pop()
            if path not in self.files:
                with path.open("rb") as file:
                    self.files[path] = file.read(MAX_REQUEST_BYTES).decode("utf-8-sig", errors="replace")
                pending += self._included(self.files[path], path.parent)
        if self.files:
            self._root = Path(os.path.commonpath([*(path.parent for path in self.files), *self._used_dirs]))

    def texts(self) -> dict[str, str]:
        return {
            self.name_of(path): self.relocate(text, path.parent, os.path.dirname(self.name_of(path)))  # noqa: PTH120
            for path, text in sorted(self.files.items())
        }

    def name_of(self, path: Path) -> str:
        return str("files" / path.relative_to(self._root))

    def folder_name(self, folder: Path) -> str | None:
        return self.name_of(folder) if folder in self._used_dirs else None

    def relocate(self, text: str, old_folder: Path | None, new_folder: str) -> str:
        """Point includes that would miss after the move, such as absolute ones, at the copies."""

        def point_at_copy(found: re.Match[str]) -> str:
            path = self._beside(found, old_folder)
            if path is None or path not in self.files:
                return found[0]
            name = os.path.relpath(self.name_of(path), new_folder or ".")
            return found[0] if name == found["name"] else f'#include "{name}"'

        return INCLUDE.sub(point_at_copy, text) if self.files else text

    def _included(self, text: str, folder: Path | None) -> list[Path]:
        paths = (self._beside(found, folder) or self._searched(found) for found in INCLUDE.finditer(text))
        return [path for path in paths if path is not None]

    def _beside(self, found: re.Match[str], folder: Path | None) -> Path | None:
        name = Path(found["name"])
        if name.is_absolute():
            return _absolute(name) if _is_file(name) and not _is_installed(name) else None
        if found["open"] == '"' and folder is not None and _is_file(folder / name):
            return _absolute(folder / name)
        return None

    def _searched(self, found: re.Match[str]) -> Path | None:
        for folder in self._include_dirs:
            if not found["name"].startswith("/") and _is_file(folder / found["name"]):
                self._used_dirs.add(folder)
                return _absolute(folder / found["name"])
        return None


def _take_include_dirs(flags: Iterable[str] | None) -> tuple[tuple[str, ...], list[Path]]:
    """The flags other than -I, and the folders that those name."""
    others, folders = [], []
    words = iter(split_flags(flags))
    for word in words:
        if word.startswith("-I"):
            folders.append(_absolute(word[2:] or next(words, ".")))
        else:
            others.append(word)
    return tuple(others), folders


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def _is_file(path: Path) -> bool:
    # Unlike Path.is_file, this says no when the sandbox forbids the question.
    return os.path.isfile(path)  # noqa: PTH113


def _is_installed(path: Path) -> bool:
    """Whether compilers can see the path for themselves."""
    return any(path.is_relative_to(root) for root in _installed_roots())


@cache
def _installed_roots() -> list[str | Path]:
    python = sys.prefix, sys.base_prefix, *site.getsitepackages()
    return ["/usr", "/lib", *python, *header_library_dirs(), *filter(None, [find_cuda_home()])]
