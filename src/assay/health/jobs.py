"""Reads a problem into a job that has no candidate."""

from collections.abc import Mapping
from pathlib import Path

from assay.errors import UsageError
from assay.formats import open_problem
from assay.formats.reading import InputFile
from assay.health.recognition import syntax_error
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.problem import Source

_NO_CANDIDATE = InputFile(Source(name="candidate.py", text=""))  # every reader needs one


class JobReader:
    """Gives each problem those of the options' constants that it has."""

    def __init__(self, options: Options, seed: str) -> None:
        self._options, self._seed = options, seed
        self._refusals: dict[str, str] = {}
        self._used: set[str] = set()

    def read(self, path: Path) -> Job:
        """Raises UsageError if the problem is at fault."""
        problem = open_problem(path)
        if path.suffix.lower() == ".py" and (error := syntax_error(problem.source)):
            raise UsageError(error)
        job, wanted = self._job(problem, {}), self._options.constants
        if constants := {name: text for name, text in wanted.items() if self._takes(problem, name, text)}:
            self._used.update(constants)
            return self._job(problem, constants)
        return job

    def check_each_constant_is_used(self) -> None:
        """Or a misspelt name would have every problem checked at its full size."""
        for name in (name for name in self._refusals if name not in self._used):
            raise UsageError(f"No problem takes --set {name}. {self._refusals[name]}")

    def _takes(self, problem: InputFile, name: str, text: str) -> bool:
        try:
            self._job(problem, {name: text})
        except UsageError as error:
            self._refusals.setdefault(name, str(error))
            return False
        return True

    def _job(self, problem: InputFile, constants: Mapping[str, str]) -> Job:
        options = self._options.model_copy(update={"constants": constants})
        job = Job.from_inputs(problem, _NO_CANDIDATE, options, self._seed)
        return job.model_copy(update={"procedure": Procedure.VALIDATION})
