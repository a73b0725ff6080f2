"""The base of the modes that watch ATen's operators."""

from torch.utils._python_dispatch import TorchDispatchMode


class OperatorObserver(TorchDispatchMode):
    """Sees calls from C++ too, since they pass through torch's dispatcher."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would spend seconds on importing the compiler
