"""Creates .venv with Assay and its development tools. A torch that is already installed is reused."""

import importlib.metadata
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / "bin" / "python"
LEAST_TORCH = (2, 9)
DEFAULT_TORCH = "torch==2.13.0"
# Sandboxes cannot write bytecode, so these would be compiled again for each candidate that uses them.
IMPORTED_IN_SANDBOXES = (
    "torch._dynamo",
    "torch._inductor.compile_fx",
    "torch._inductor.codegen.cpp",
    "torch.profiler",
    "torch.utils.cpp_extension",
    "torch.utils.flop_counter",
    "tvm_ffi",
)


def folder_of_installed_torch() -> Path | None:
    try:
        torch = importlib.metadata.distribution("torch")
    except importlib.metadata.PackageNotFoundError:
        return None
    recent = tuple(int(part) for part in torch.version.split(".")[:2]) >= LEAST_TORCH
    return Path(str(torch.locate_file(""))) if recent else None


def ask(code: str) -> str:
    return subprocess.check_output([PYTHON, "-c", code], text=True).strip()


def pip_install(*arguments: str) -> None:
    if status := subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", *arguments]):
        sys.exit(status)


def install_all_but_torch() -> None:
    """uv is many times faster than pip, but ignores pip's settings, which choose the build of torch."""
    if sys.version_info < (3, 11):  # it has no tomllib, so pip does all
        return
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["dev"]]
    pip_install("uv")
    uv = [PYTHON, "-m", "uv", "--quiet", "--system-certs", "pip", "install", "--python", PYTHON]
    # Its status does not matter: pip runs next, and installs whatever is missing.
    subprocess.call([*uv, *(each for each in requirements if not each.startswith("torch"))])


def compile_bytecode() -> None:
    """Only for what sandboxes import. Other modules are compiled when they are first used."""
    subprocess.check_call([PYTHON, "-m", "compileall", "-q", ROOT / "src"])
    # -E, in case PYTHONDONTWRITEBYTECODE is set.
    subprocess.check_call([PYTHON, "-E", "-c", f"import {', '.join(IMPORTED_IN_SANDBOXES)}"])


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 - this runs before the requirement is enforced
        sys.exit("Assay needs Python 3.10 or later. Name one with `make PYTHON=python3.12`.")
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", symlinks=True, with_pip=False)
    site_packages = Path(ask("import sysconfig; print(sysconfig.get_path('purelib'))"))
    has_torch = ask("import importlib.util as u; print(u.find_spec('torch'))") != "None"
    if not has_torch and (folder := folder_of_installed_torch()):
        # Not --system-site-packages, which misses a torch that is itself in a virtual environment.
        (site_packages / "installed-torch.pth").write_text(f"{folder}\n")
        has_torch = True
    if ask("import importlib.util as u; print(u.find_spec('pip'))") == "None":
        subprocess.check_call([PYTHON, "-m", "ensurepip", "--default-pip"], stdout=subprocess.DEVNULL)
    if not has_torch:  # beside an installed torch, only pip sees the packages that came with it
        install_all_but_torch()
    pip_install("--editable", f"{ROOT}[dev]", *([] if has_torch else [DEFAULT_TORCH]))
    compile_bytecode()


if __name__ == "__main__":
    main()
