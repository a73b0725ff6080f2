"""Holds a verdict at a known point, so that a test can act while it is under way."""

from support.servers import wait_until


class Gate:
    """Put `code` at the top of a problem. The referee then stops there until the gate is opened."""

    def __init__(self, folder):
        self._reached, self._opened = folder / "gate-reached", folder / "gate-opened"
        # Sandboxed workers load the problem too. They cannot write here, and go on.
        self.code = f"""
            import contextlib, pathlib, time
            with contextlib.suppress(OSError):
                pathlib.Path({str(self._reached)!r}).touch()
                while not pathlib.Path({str(self._opened)!r}).exists():
                    time.sleep(0.02)
        """

    def await_referee(self, seconds=120):
        wait_until(self._reached.exists, seconds)

    def open(self):
        self._opened.touch()
