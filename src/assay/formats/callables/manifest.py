"""What a problem that was made from objects says about itself, to those who do not unpickle it."""

from contextlib import suppress

from pydantic import ValidationError

from assay.problem import Problem, Record, Source

FILE = "assay_manifest.json"
MAX_BYTES = 256 << 20
"""Of one callable, or of the example inputs."""


class Manifest(Record):
    keywords: tuple[str, ...] = ()
    """The names by which the inputs are passed, if they are."""
    parameters: tuple[str, ...] | None = None
    """Of `inputs`. None if it takes any."""
    hidden: tuple[str, ...] = ()
    """The files that a candidate's process does not get."""

    @classmethod
    def of(cls, source: Source) -> "Manifest":
        with suppress(KeyError, ValidationError):  # a problem from a file has none
            return cls.model_validate_json(source.companions[FILE])
        return cls()


def for_candidate(problem: Problem) -> Problem:
    if not (hidden := Manifest.of(problem.source).hidden):
        return problem
    shown = {name: text for name, text in problem.source.companions.items() if name not in hidden}
    return problem.model_copy(update={"source": problem.source.model_copy(update={"companions": shown})})


def pickle_file(role: str) -> str:
    return f"assay_{role}.pickle.b64"


def tensors_file(role: str) -> str:
    return f"assay_{role}.tensors.b64"
