"""The referee's end of its channel to the coordinator."""

import time
from collections.abc import Callable

from assay.judging.protocol import codec
from assay.judging.protocol.referee import Message, StageUpdate
from assay.sandbox.channel import Channel, Frame, wait_for_any
from assay.sandbox.pausing import POLL_S

_HEARTBEAT_S = 3.0


class CoordinatorLink:
    def __init__(self, channel: Channel) -> None:
        self.stage = ""
        self._channel = channel
        self._last_sent = time.monotonic()

    def progress(self, text: str) -> None:
        self.stage = text or self.stage
        self.say(text)

    def say(self, text: str) -> None:
        self._last_sent = time.monotonic()
        codec.send(self._channel, StageUpdate(text=text))

    def heartbeat(self) -> None:
        """The coordinator takes a long silence for a problem whose code hangs."""
        if time.monotonic() - self._last_sent > _HEARTBEAT_S:
            self.say("")

    def request(self, message: Message, while_waiting: Callable[[], None]) -> Frame:
        """Returns the coordinator's reply, however long that takes."""
        codec.send(self._channel, message)
        while not wait_for_any([self._channel], time.monotonic() + POLL_S):
            while_waiting()
        return self._channel.receive(limit=codec.LARGE_MESSAGE_BYTES)
