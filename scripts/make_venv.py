"""Creates .venv with Assay and its development tools. A torch that is already installed is reused."""

import importlib.metadata
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / "bin" / "python"
LEAST_TORCH = (2, 11)
DEFAULT_TORCH = "torch==2.13.0"
NEVER_IMPORTED = r"/site-packages/(.*/tests|torch/testing/_internal|ray/(rllib|data|serve|train|tune|llm))/"


def folder_of_installed_torch() -> Path | None:
    try:
        torch = importlib.metadata.distribution("torch")
    except importlib.metadata.PackageNotFoundError:
        return None
    recent = tuple(int(part) for part in torch.version.split(".")[:2]) >= LEAST_TORCH
    return Path(str(torch.locate_file(""))) if recent else None


def ask(code: str) -> str:
    return subprocess.check_output([PYTHON, "-c", code], text=True).strip()


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before the requirement is enforced
        sys.exit("Assay needs Python 3.11 or later. Name one with `make PYTHON=python3.12`.")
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
    wanted = ["--editable", f"{ROOT}[dev]", *([] if has_torch else [DEFAULT_TORCH])]
    if status := subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", *wanted]):
        sys.exit(status)
    # pip compiles on one core. Like pip, this passes over files that are meant for another Python.
    subprocess.call([PYTHON, "-m", "compileall", "-qq", "-j0", "-x", NEVER_IMPORTED, site_packages])


if __name__ == "__main__":
    main()
