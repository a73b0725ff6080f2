"""Gives each side of a job its view of this machine, and keeps the answers out of the candidate's."""

import functools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.building.cache import default_cache_dir
from assay.errors import UsageError
from assay.formats import FORMATS, sealed
from assay.formats.reading import InputFile
from assay.formats.sources import is_present
from assay.judging.access import beside, packages
from assay.judging.access.listing import MOST_FILES, is_hidden, stamp
from assay.judging.options import Options
from assay.problem import Problem, Source, View
from assay.sandbox.own_packages import Package

_resolved = functools.cache(Path.resolve)


@dataclass(frozen=True)
class Side:
    source: Source
    given: InputFile

    def texts(self) -> list[str]:
        is_sealed = self.source.language == sealed.LANGUAGE
        return [] if is_sealed else [self.source.text, *self.source.companions.values()]

    def included(self, paths: Sequence[Path], files: Collection[str]) -> dict[str, Path]:
        """What `paths` hold in or below its folder, by their names there."""
        if not (paths and self.given.path) or self.source.language == sealed.LANGUAGE:
            return {}
        root, taken = self.given.path.parent.resolve(), {self.source.name, *self.source.companions, *files}
        found = (each for path in paths for each in beside.included_below(root, path.resolve(), taken))
        return {str(path.relative_to(root)): path for path in found if path.suffix != ".py"}


def withheld(problem: Problem, given: InputFile, options: Options) -> list[Path]:
    """What no candidate may read, whatever else is shown to it."""
    paths = FORMATS[problem.format].withheld(problem, given.path) if given.path else []
    paths += [path.parent / "__pycache__" for path in paths if path.suffix == ".py"]
    paths += [Path(options.suite)] if options.suite else []
    paths += (
        [options.baseline_path] if options.baseline_path and sealed.is_folder(options.baseline_path) else []
    )
    return [*(path.resolve() for path in paths), _resolved(default_cache_dir())]


def for_reference(problem: Problem, given: InputFile, options: Options) -> View:
    return _view(Side(problem.source, given), None, options, [])


def for_solution(
    problem: Problem, given: InputFile, solution: Side, options: Options, hidden: Sequence[Path]
) -> View:
    """Its process runs as much of the problem's code as the format leaves to a candidate."""
    public = FORMATS[problem.format].for_candidate(problem).source
    return _view(Side(public, given), solution, options, hidden)


def _view(problem: Side, solution: Side | None, options: Options, hidden: Sequence[Path]) -> View:
    imported: dict[Package, packages.Contents] = {}
    for side in (side for side in (problem, solution) if side and side.given.origin != "client"):
        imported |= packages.imported_by(side.texts(), from_python_path=side.given.origin == "user")
    in_packages = [path for package in sorted(imported, key=repr) for path in package.paths]
    included = [Path(path) for path in options.include]
    problem_files, files = (
        _outside(beside.needed_by(side.source, side.given, in_packages, suffixes), hidden) if side else {}
        for side, suffixes in ((problem, beside.BINARIES_AND_DATA), (solution, beside.BINARIES))
    )
    linked, shown = [*problem_files.values(), *files.values()], [*included, *in_packages]
    readable = {part for path in shown for part in _without(path, hidden)}
    if solution and solution.given.tree and solution.given.path:
        travelling = (solution.given.path.parent.resolve() / name for name in solution.source.companions)
        whole = {path for path in (*linked, *travelling) if not any(map(path.is_relative_to, hidden))}
        readable.update(_whole_folders(solution.given.tree.resolve(), whole))
    readable.update(path for path in linked if readable.isdisjoint(path.parents))
    problem_files |= _outside(problem.included(included, problem_files), hidden)
    files |= _outside(solution.included(included, files), hidden) if solution else {}
    environment = options.environment()
    searched = [Path(each) for each in environment.get("PYTHONPATH", "").split(os.pathsep) if each]
    stamps = sorted(each.stamp for each in imported.values()) + [stamp(linked)] * bool(linked)
    return View(
        readable=tuple(sorted(map(str, readable))),
        own=tuple(map(str, (*shown, *linked))) if solution and solution.given.origin == "user" else (),
        import_path=tuple(
            str(path.absolute()) for path in (*searched, *included) if is_present(path, folder=True)
        ),
        packages={each.place: str(each.paths[0]) for each in sorted(imported, key=lambda each: each.place)},
        problem_files={name: str(path) for name, path in problem_files.items()},
        files={name: str(path) for name, path in files.items()},
        environment=environment,
        stamp=" ".join(stamps),
    )


def _whole_folders(folder: Path, shown: set[Path]) -> list[Path]:
    """The outermost that hold nothing but `shown`. Each needs one mount, in place of one for each file."""
    entries = [each for each in folder.iterdir() if each.name != "__pycache__"]
    folders = [
        each for each in entries if each.is_dir() and not each.is_symlink() and not is_hidden(each.name)
    ]
    inside = [whole for each in folders for whole in _whole_folders(each, shown)]
    return [folder] if entries and set(entries) - shown <= set(inside) else inside


def _outside(files: Mapping[str, Path], hidden: Sequence[Path]) -> dict[str, Path]:
    return {name: path for name, path in files.items() if not any(map(path.resolve().is_relative_to, hidden))}


def _without(path: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """A folder with something hidden in it is shown entry by entry."""
    real = path.resolve()
    if any(map(real.is_relative_to, hidden)):
        return
    if not any(each.is_relative_to(real) and each.exists() for each in hidden):
        yield path
        return
    entries = sorted(path.iterdir())
    if len(entries) > MOST_FILES // 10:
        raise UsageError(f"{path} is too large to show without its answers. Include a folder inside it.")
    # A link would bring its target along, wherever that lies.
    for entry in (each for each in entries if each.resolve().is_relative_to(real)):
        if not (entry.is_symlink() and any(each.is_relative_to(entry.resolve()) for each in hidden)):
            yield from _without(entry, hidden)
