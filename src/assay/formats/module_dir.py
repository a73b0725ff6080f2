"""Puts source files on the disk and runs them as modules. Triton reads a kernel's source back from there."""

import ast
import importlib
import linecache
import os
import shutil
import sys
import tempfile
import types
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from assay.backports import ast_parse
from assay.formats.cpu_port import to_cpu
from assay.formats.program import MissingEntryPoint
from assay.problem import Source

CANDIDATE_MODULE, PROBLEM_MODULE = "assay_candidate", "assay_problem"

_MOST_COPIED_BYTES = 128 << 20

_users_files: dict[Path, Mapping[str, str]] = {}
_module_dirs: set[str] = set()
_injected_modules: set[str] = set()


class ModuleDir:
    """A folder whose files can import each other."""

    def __init__(self, folder: Path, files: Mapping[str, str], *, port_to_cpu: bool) -> None:
        self.folder = folder
        self._port_to_cpu = port_to_cpu
        folder.mkdir(exist_ok=True)
        for name, text in files.items():
            self.write(name, text)
        modules = [folder / name for name in files if name.endswith(".py")]
        loader = _PortingLoader if port_to_cpu else _Loader
        parents = {parent for path in modules for parent in path.parents if parent.is_relative_to(folder)}
        for parent in parents:
            sys.path_importer_cache[str(parent)] = FileFinder(
                str(parent), (ExtensionFileLoader, EXTENSION_SUFFIXES), (loader, [".py"])
            )
        _place(folder, others := _users_files.get(folder, {}))
        if (modules or any(name.endswith((".py", ".so")) for name in others)) and str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        _module_dirs.add(str(folder))

    @classmethod
    def for_problem(
        cls,
        files: Mapping[str, str],
        *,
        port_to_cpu: bool,
        modules: Mapping[str, types.ModuleType] | None = None,
    ) -> "ModuleDir":
        """A trusted process serves many problems, whose modules have the same names."""
        _unload_problem_modules()
        sys.modules.update(modules or {})
        _injected_modules.update(modules or {})
        shutil.rmtree(_problem_folder(), ignore_errors=True)
        return cls(_problem_folder(), files, port_to_cpu=port_to_cpu)

    def run(
        self,
        name: str,
        text: str,
        module_name: str,
        *,
        names: Mapping[str, object] | None = None,
        change: Callable[[ast.Module], ast.Module] = lambda tree: tree,
    ) -> Any:
        """The module starts with `names` in it."""
        module = types.ModuleType(module_name)
        vars(module).update({key: value for key, value in (names or {}).items() if not key.startswith("__")})
        module.__file__ = str(self.write(name, text))
        sys.modules[module_name] = module  # dataclasses, Triton and torch.compile look a module up by name
        tree = change(ast_parse(text, name))
        exec(_compile(tree, module.__file__, port_to_cpu=self._port_to_cpu), vars(module))
        return module

    def run_entry(self, name: str, text: str) -> Any:
        """A candidate's main file. It keeps its own name if that is free, so that its siblings find it."""
        dotted = name.removesuffix(".py").replace("/", ".")
        if (self.folder / name).exists() and name.count(".") == 1 and dotted.split(".")[0] not in sys.modules:
            module = sys.modules[CANDIDATE_MODULE] = importlib.import_module(dotted)
            return module
        return self.run(name, text, CANDIDATE_MODULE)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
        return path


def add_users_files(of_problem: Mapping[str, str], of_candidate: Mapping[str, str]) -> None:
    """From a relative name to a path. They lie beside the sources from now on, and in the working folder."""
    _users_files[_problem_folder()] = of_problem
    _users_files[Path.cwd()] = of_candidate
    _place(Path.cwd(), {name: path for name, path in of_problem.items() if name not in of_candidate})


def _problem_folder() -> Path:
    return Path(tempfile.gettempdir(), "problem")


def _place(folder: Path, paths: Mapping[str, str]) -> None:
    """Small files are copied, since code may write to a file that it names, such as a log or a cache."""
    room = _MOST_COPIED_BYTES
    for name, path in ((name, Path(path)) for name, path in paths.items()):
        with suppress(OSError):  # the code then finds no such file, and says so
            if not os.path.lexists(place := folder / name):
                place.parent.mkdir(parents=True, exist_ok=True)
                if path.is_file() and (size := path.stat().st_size) <= room // 4:
                    room -= size
                    shutil.copy(path, place)
                else:
                    place.symlink_to(path)


def run_candidate(source: Source, *, port_to_cpu: bool) -> Any:
    """In the worker's own folder, beside the candidate's other files."""
    module_dir = ModuleDir(Path.cwd(), source.companions, port_to_cpu=port_to_cpu)
    return module_dir.run(source.name, source.text, CANDIDATE_MODULE)


def entry_point(module: object, function: str, file: str) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, function, None)
    if not callable(found):
        raise MissingEntryPoint(f"{file} does not define a function named {function}.")
    return found


class _Loader(SourceFileLoader):
    """Keeps no bytecode, and ignores a declared encoding, which the copy on disk no longer has."""

    port_to_cpu = False

    def get_code(self, fullname: str) -> types.CodeType:
        tree = ast_parse(Path(self.path).read_text(encoding="utf-8"), self.path)
        return _compile(tree, self.path, port_to_cpu=self.port_to_cpu)


class _PortingLoader(_Loader):
    port_to_cpu = True


def _compile(tree: ast.Module, path: str, *, port_to_cpu: bool) -> types.CodeType:
    return compile(to_cpu(tree) if port_to_cpu else tree, path, "exec", dont_inherit=True)


def _unload_problem_modules() -> None:
    while _injected_modules:
        sys.modules.pop(_injected_modules.pop(), None)
    if not _module_dirs:
        return
    inside = tuple(f"{folder}/" for folder in _module_dirs)
    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and str(vars(module).get("__file__")).startswith(inside):
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if entry not in _module_dirs]
    _module_dirs.clear()
