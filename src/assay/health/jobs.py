"""Reads a problem into a job that has no candidate."""

from pathlib import Path

from assay.errors import UsageError
from assay.formats import open_problem
from assay.formats.reading import InputFile
from assay.health.recognition import syntax_error
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.judging.shared_constants import SharedConstants
from assay.problem import Source

_NO_CANDIDATE = InputFile(Source(name="candidate.py", text=""))  # every reader needs one


class JobReader:
    def __init__(self, options: Options, seed: str) -> None:
        self.constants = SharedConstants(options.constants)
        self._options, self._seed = options, seed

    def read(self, path: Path) -> Job:
        """Raises UsageError if the problem is at fault."""
        problem = open_problem(path)
        if path.suffix.lower() == ".py" and (error := syntax_error(problem.source)):
            raise UsageError(error)
        job = self.constants.read(
            lambda options: Job.from_inputs(problem, _NO_CANDIDATE, options, self._seed), self._options
        )
        return job.model_copy(update={"procedure": Procedure.VALIDATION})
