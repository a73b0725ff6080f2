"""Records as JSON on a channel, checked against their schema on arrival."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from assay.sandbox.channel import BadFrame, Channel, Frame

LARGE_MESSAGE_BYTES = 64 << 20
JOB_MESSAGE_BYTES = 2 << 30
"""For a job from a trusted process. One that was made from callables holds their tensors."""

Message = TypeVar("Message")


def send(
    channel: Channel, message: BaseModel, descriptors: Sequence[int] = (), *, deadline: float | None = None
) -> None:
    channel.send(message.model_dump_json().encode(), descriptors, deadline=deadline)


def parse(frame: Frame, schema: TypeAdapter[Message]) -> Message:
    try:
        return schema.validate_json(frame.payload)
    except ValidationError as error:
        raise BadFrame("a message that the protocol does not know") from error


def receive(channel: Channel, schema: TypeAdapter[Message], *, deadline: float | None = None) -> Message:
    """For messages that carry no descriptors."""
    frame = channel.receive(limit=LARGE_MESSAGE_BYTES, deadline=deadline)
    frame.close()
    return parse(frame, schema)
