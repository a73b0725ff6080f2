"""The rules for the source tree: who may import whom, and how large a folder may grow."""

import ast
import graphlib
import importlib.util
import pkgutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import assay

ROOT = Path(assay.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli", "compat", "testing"},
    {"reporting", "training"},
    {"service"},
    {"mutation", "baselines", "bisection", "health", "comparing"},
    {"batch", "doctor", "sealing", "profiling"},
    {"remote"},
    {"judging"},
    {"roof"},
    {"formats", "targets"},
    {"context", "compiler_baseline", "own_kernels"},
    {"checks", "timing", "building"},
    {"memory", "sandbox", "pytree", "storage"},
    {"suite", "templates"},
    {"languages", "problem", "verdict", "errors", "text"},
    {"backports"},
]
PATHS = {
    ".".join(("assay", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imports_in(text, package=""):
    """Every import, in functions and under TYPE_CHECKING too, as the longest names that it could mean."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def graph():
    def module(name):
        return name if name in PATHS or "." not in name else module(name.rpartition(".")[0])

    return {
        name: set(map(module, imports_in(path.read_text(), package_of(name)))) for name, path in PATHS.items()
    }


def package_of(name):
    return name if PATHS[name].name == "__init__.py" else name.rpartition(".")[0]


def is_in(name, package):
    return f"{name}.".startswith(f"{package}.")


def reached_from(package):
    found = frontier = {name for name in PATHS if is_in(name, package)}
    assert found
    while frontier := {other for name in frontier for other in IMPORTS.get(name, ())} - found:
        found = found | frontier
    return found


IMPORTS = graph()


def test_imports_are_found_in_every_form():
    text = "import a.b\nif TYPE_CHECKING:\n  from c import d\ndef f():\n  from ..e import g as h"
    assert set(imports_in(text, "x.y")) == {"a.b", "c.d", "x.e.g"}


def test_every_public_name_resolves_and_no_module_shares_one():
    assert all(getattr(assay, name).__name__ == name for name in assay.__all__)
    assert not {module.name for module in pkgutil.iter_modules(assay.__path__)} & set(assay.__all__)


def test_every_module_can_be_imported():
    names = sorted(PATHS.keys() - {"assay.__main__"})
    subprocess.run([sys.executable, "-c", f"import {', '.join(names)}"], check=True)


def test_imports_point_down_the_layers():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    for name in PATHS.keys() - {"assay"}:
        for other in (other for other in IMPORTS[name] if other.startswith("assay.")):
            own, theirs = name.split(".")[1], other.split(".")[1]
            assert own == theirs or depth[theirs] > depth[own], f"{name} imports {other}"


def test_no_import_is_part_of_a_cycle():
    graphlib.TopologicalSorter(IMPORTS).prepare()


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("coordinator", ["referee", "worker", "runtime", "aarch64"]),
        ("referee", ["coordinator", "worker", "aarch64"]),
        ("aarch64", ["coordinator", "worker"]),
        ("worker", ["coordinator", "referee", "aarch64", "protocol.seeds"]),
        ("runtime", ["coordinator", "referee", "worker", "protocol.seeds"]),
        ("protocol", ["coordinator", "referee", "worker", "runtime", "aarch64"]),
    ],
)
def test_the_processes_meet_only_in_the_protocol(folder, forbidden):
    reached = reached_from(f"assay.judging.{folder}")
    assert not {name for name in reached for other in forbidden if is_in(name, f"assay.judging.{other}")}


def test_the_coordinator_and_the_protocol_import_no_torch():
    names = [
        name for name in PATHS if name.startswith(("assay.judging.coordinator", "assay.judging.protocol"))
    ]
    assert not [name for name in names if "torch" in IMPORTS[name]]
    code = f"import sys, {', '.join(names)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "assay.judging.coordinator.attempt" in loaded
    assert "torch" not in loaded


def test_no_folder_holds_more_than_fifteen_modules():
    sizes = Counter(path.parent for path in PATHS.values() if path.name != "__init__.py")
    assert {str(folder.relative_to(ROOT)): size for folder, size in sizes.items() if size > 15} == {}
