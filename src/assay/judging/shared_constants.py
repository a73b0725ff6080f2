"""Applies one `--set` to many problems: each gets the constants that it has."""

from collections.abc import Callable, Collection, Iterable

from assay.errors import UnknownConstantError, UsageError
from assay.judging.job import Job
from assay.judging.options import Options


class SharedConstants:
    def __init__(self, names: Iterable[str]) -> None:
        self.unused = dict.fromkeys(names, "")
        """Those that no problem has had so far, each with the first refusal of it."""

    def read(self, read: Callable[[Options], Job], options: Options, required: Collection[str] = ()) -> Job:
        """Leaves out the constants that the problem lacks, unless they are `required`."""
        try:
            job = read(options)
        except UnknownConstantError as error:
            if (name := error.constant) in required:
                raise
            if name in self.unused:
                self.unused[name] = self.unused[name] or str(error)
            others = {each: value for each, value in options.constants.items() if each != name}
            return self.read(read, options.model_copy(update={"constants": others}), required)
        for name in options.constants:
            self.unused.pop(name, None)
        return job

    def check_each_is_used(self) -> None:
        """Or a misspelt name would leave every problem at its full size."""
        for name, refusal in self.unused.items():
            if refusal:  # otherwise no problem could be read that far, and each is reported
                raise UsageError(
                    f"No problem has a constant named {name}. Correct that --set, or leave it out. "
                    f"For one of them: {refusal}"
                )
