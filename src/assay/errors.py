"""Errors that stop Assay before it can reach a verdict."""


class AssayError(Exception):
    """Base of every error that Assay raises on purpose."""


class UsageError(AssayError):
    """An option is wrong, or a file cannot be read or is not what it should be."""


class UnknownConstantError(UsageError):
    """`--set` names something that the problem does not have. A batch then leaves it out for that problem."""

    def __init__(self, message: str, constant: str = "") -> None:
        super().__init__(message)
        self.constant = constant


class LaterSchemaError(UsageError):
    """A file is of a later Assay. Unlike a damaged one, it must not be replaced."""

    @classmethod
    def of(cls, where: object, found: int, readable: int) -> "LaterSchemaError":
        return cls(f"{where} has schema {found}, and this Assay reads {readable}. Upgrade Assay.")


class MachineError(AssayError):
    """This machine lacks something that the job needs, or failed while doing it."""


class ProblemError(AssayError):
    """The problem's own code fails, or asks for something that cannot be judged."""
