"""Frames: the one thing that crosses a socket.

A frame is `[version, channel id, sequence, acknowledged]`, and then a signal or a list of messages
if it has either. A pulse, which says only that a channel's end is alive, is one byte.
"""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Annotated, ClassVar, NamedTuple

import msgspec
from msgspec import Meta

from eigenwatch.protocol import limits
from eigenwatch.protocol.wire.forms import RecordReader, Unsigned, pack
from eigenwatch.protocol.wire.records import ProtocolError, Record

WIRE_VERSION = 2


class OtherVersionError(ProtocolError):
    def __init__(self, version: int) -> None:
        super().__init__(f"wire version {version}, where this release speaks {WIRE_VERSION}")
        self.version = version


class Message(Record):
    """A record that travels by itself."""

    counts_as: ClassVar[str] = "overhead_"
    """The prefix of `messages` and `bytes` in the counts of traffic."""

    @property
    def slot(self) -> Hashable | None:
        """Messages in one slot are cumulative state: an unsent one gives way to the next."""
        return None


class WatchMessage(Message):
    """A message about one watch."""

    counts_as: ClassVar[str] = ""
    watch: int
    """The watch's number in the settings that came with the sender's place."""
    epoch: int


class WatchState(WatchMessage):
    """Cumulative, so only the latest of its kind for a watch need be sent."""

    @property
    def slot(self) -> Hashable:
        return self.tag, self.watch


class Signal(IntEnum):
    NONE = 0
    HELLO = 1
    GAP = 2
    CLOSED = 3


class FrameHeader(NamedTuple):
    """`channel_id` names the channel; with 0 the frame stands alone, and may be lost."""

    channel_id: int = 0
    sequence: int = 0
    acknowledged: int = 0
    signal: int = Signal.NONE


class _AnyFrame(msgspec.Struct, array_like=True):
    """All that is permanent: a frame of any release is an array that begins with its version."""

    version: Unsigned


class _Frame(_AnyFrame, forbid_unknown_fields=True):
    channel_id: Unsigned
    sequence: Unsigned
    acknowledged: Unsigned
    load: Unsigned | Annotated[list[msgspec.Raw], Meta(max_length=limits.MAX_FRAME_MESSAGES)] = 0


_read_any_frame = msgspec.msgpack.Decoder(_AnyFrame).decode
_read_frame = msgspec.msgpack.Decoder(_Frame).decode


PULSES = [pack(number) for number in range(128)]
"""A channel's is chosen by the last bits of its id. With its connection, that names the channel."""


def encode_frame(header: FrameHeader, bodies: Sequence[bytes] = ()) -> bytes:
    load = list(map(msgspec.Raw, bodies)) or header.signal
    return pack((WIRE_VERSION, *header[:-1], load) if load else (WIRE_VERSION, *header[:-1]))


def decode_frame(data: bytes) -> tuple[FrameHeader, list[Message]]:
    if len(data) > limits.MAX_FRAME_BYTES:
        raise ProtocolError(f"a frame of {len(data)} bytes")
    try:
        if (version := _read_any_frame(data).version) != WIRE_VERSION:
            raise OtherVersionError(version)
        frame = _read_frame(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProtocolError(f"not a frame: {error}") from error
    numbers = frame.channel_id, frame.sequence, frame.acknowledged
    if isinstance(frame.load, int):
        return FrameHeader(*numbers, frame.load), []
    reader = RecordReader(named=False)
    return FrameHeader(*numbers), [reader.read(Message, body) for body in frame.load]
