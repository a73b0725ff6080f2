import os
import socket
import struct
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.sandbox.channel import BadFrame, Channel, PeerGone, PeerLate
from assay.sandbox.supervisor import BoundedLog


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.binary(max_size=50), max_size=5), st.integers(1, 9))
def test_frames_arrive_whole_however_the_bytes_trickle_in(payloads, step):
    sender, raw = socket.socketpair()
    channel, received = Channel(raw.detach()), []
    stream = b"".join(struct.pack("<I", len(payload)) + payload for payload in payloads)
    for start in range(0, len(stream), step):
        sender.send(stream[start : start + step])
        with pytest.raises(PeerLate):
            while True:
                received.append(channel.receive(deadline=time.monotonic()).payload)
    assert received == payloads
    sender.close()
    with pytest.raises(PeerGone):
        channel.receive()
    channel.close()


def test_a_frame_over_the_limit_is_refused_from_its_header():
    sender, raw = socket.socketpair()
    sender.send(struct.pack("<I", 2**31))
    with pytest.raises(BadFrame), sender:
        Channel(raw.detach()).receive(limit=100)


def test_descriptors_travel_with_their_frame():
    left, right = Channel.pair()
    reading, writing = os.pipe()
    left.send(b"first")
    left.send(b"second", [writing])
    assert right.receive().descriptors == ()
    os.write(right.receive().descriptors[0], b"x")
    assert os.read(reading, 1) == b"x"


def test_a_long_log_keeps_its_start_and_its_end():
    log = BoundedLog(8)
    for part in (b"abc", b"defghij", b"klmnop"):
        log.add(part)
    assert log.text() == "abcd\n[8 bytes left out]\nmnop"
