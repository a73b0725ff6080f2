"""The options of one job: the run's, and over them those that its row names."""

from pathlib import Path
from typing import Any, cast

from assay.batch.rows import Fields
from assay.errors import UsageError
from assay.judging.options import Choices, Options

_BY_FLAG = {"set": "constants"}
_ONLY_LOCAL = ("include", "env")
"""They show this machine's files and variables to a candidate."""
OPTION_KEYS = frozenset({*Options.model_fields, *_BY_FLAG, "seed"})


def own_choices(row: Fields, folder: Path, *, is_remote: bool) -> Fields:
    """Paths start at `folder`. Null stands for none, as in a column that only some rows fill."""
    own = {}
    for key in (key for key in row if key in OPTION_KEYS and key != "seed" and row[key] is not None):
        name = _BY_FLAG.get(key, key)
        if name == "target":
            raise UsageError('"target" is an option of the whole run, and cannot be set for one job.')
        if is_remote and name in _ONLY_LOCAL:
            raise UsageError(f'"{name}" cannot be set for a job on a server. Only its owner sets that.')
        if name in own:
            raise UsageError(f'"{name}" is given twice, under the names of the option and of its flag.')
        own[name] = _value(key, name, row[key], folder)
    return own


def own_seed(row: Fields) -> str | None:
    if (seed := row.get("seed")) is not None and type(seed) not in (str, int):
        raise UsageError(f'"seed" must be text or a whole number, not {seed!r:.80}.')
    return None if seed is None else str(seed)


def merged(run: Choices, own: Fields) -> Options:
    constants = {**(run.get("constants") or {}), **own.get("constants", {})}
    return Options.of(**cast(Choices, {**run, **own, "constants": constants}))


def _value(key: str, name: str, value: Any, folder: Path) -> Any:
    if name == "constants":
        if not isinstance(value, dict):
            raise UsageError(f'"{key}" must be an object such as {{"rows": 64}}, not {value!r:.80}.')
        return {constant: each for constant, each in value.items() if each is not None}
    if name == "include":
        return [_path(key, each, folder) for each in (value if isinstance(value, list) else [value])]
    if name == "suite" or (name == "baseline" and value not in ("eager", "compile")):
        return _path(key, value, folder)
    is_switch = name in Options.model_fields and isinstance(Options.model_fields[name].default, bool)
    if is_switch and not isinstance(value, bool):  # or the text "false" would count as true
        raise UsageError(f'"{key}" must be true or false, not {value!r:.80}.')
    return value


def _path(key: str, value: object, folder: Path) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise UsageError(f'"{key}" must be a path, not {value!r:.80}.')
    return str(folder / value)
