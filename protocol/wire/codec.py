"""Frames: the one thing that crosses a socket."""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Annotated, ClassVar, NamedTuple

import msgspec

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


class Header(NamedTuple):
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
    signal: Unsigned = Signal.NONE
    bodies: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=limits.MAX_FRAME_MESSAGES)] = []


_read_any_frame = msgspec.msgpack.Decoder(_AnyFrame).decode
_read_frame = msgspec.msgpack.Decoder(_Frame).decode


def encode_frame(header: Header, bodies: Sequence[bytes] = ()) -> bytes:
    """`[version, channel id, sequence, acknowledged, signal, [message, ...]]`."""
    if not bodies and header.signal == Signal.NONE:
        # Pulses are most of a calm fleet's bytes, so they leave out what is empty.
        return pack((WIRE_VERSION, *header[:-1]))
    return pack((WIRE_VERSION, *header, list(map(msgspec.Raw, bodies))))


def decode_frame(data: bytes) -> tuple[Header, list[Message]]:
    if len(data) > limits.MAX_FRAME_BYTES:
        raise ProtocolError(f"a frame of {len(data)} bytes")
    try:
        if (version := _read_any_frame(data).version) != WIRE_VERSION:
            raise OtherVersionError(version)
        frame = _read_frame(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProtocolError(f"not a frame: {error}") from error
    header = Header(frame.channel_id, frame.sequence, frame.acknowledged, frame.signal)
    reader = RecordReader(named=False)
    return header, [reader.read(Message, body) for body in frame.bodies]
