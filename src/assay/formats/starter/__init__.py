"""The files that `assay init` writes."""

from pathlib import Path

from assay.errors import UsageError

_NAMES = ("problem.py", "kernel.py", "test_kernel.py")


def write_starter(folder: Path) -> list[Path]:
    paths = [folder / name for name in _NAMES]
    try:
        for path in (path for path in paths if path.exists() or path.is_symlink()):
            raise UsageError(f"{path} exists already, so nothing was written.")
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_bytes(Path(__file__).with_name(f"{path.name}.txt").read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
    return paths
