import ast
import pkgutil
from pathlib import Path

import assay

LAYERS = [
    {"__main__"},
    {"cli", "compat", "testing"},
    {"reporting", "training", "service"},
    {"mutation", "baselines", "bisection"},
    {"batch", "doctor", "sealing", "profiling"},
    {"remote"},
    {"judging"},
    {"formats", "targets"},
    {"context", "compiler_baseline"},
    {"checks", "timing", "building"},
    {"memory", "sandbox", "pytree", "storage"},
    {"suite", "templates"},
    {"problem", "verdict", "errors", "text"},
]


def test_every_public_name_resolves_and_no_module_shares_one():
    assert all(getattr(assay, name).__name__ == name for name in assay.__all__)
    assert not {module.name for module in pkgutil.iter_modules(assay.__path__)} & set(assay.__all__)


def test_imports_point_down_the_layers():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    root = Path(assay.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("assay."):
                other = node.module.split(".")[1]
                assert other == own or depth[other] > depth[own], f"{path} imports {node.module}"
