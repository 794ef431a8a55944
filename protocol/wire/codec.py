"""Frames: the one thing that crosses a socket."""

import hashlib
from collections.abc import Hashable, Sequence
from enum import IntEnum
from functools import partial
from typing import Any, ClassVar, NamedTuple, NoReturn

import msgpack

from eigenwatch.protocol import limits
from eigenwatch.protocol.wire.records import ProtocolError, Record, RecordT, from_plain, to_plain
from eigenwatch.protocol.wire.revisions import REVISION

WIRE_VERSION = 1


class Message(Record):
    """A record that travels by itself."""

    counts_as: ClassVar[str] = "overhead_"
    """The prefix of `messages` and `bytes` in the counts of traffic."""

    def fallback(self) -> "Message | None":
        """What to send in its place to a reader that does not know it."""
        return None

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


def encode_record(value: Record, revision: int = REVISION) -> bytes:
    packed: bytes = msgpack.packb(value, default=partial(to_plain, revision=revision))
    return packed


def digest_of(value: Record) -> bytes:
    """Equal for equal records, even if they hold arrays."""
    return hashlib.sha256(encode_record(value)).digest()


def decode_record(expected: type[RecordT], data: bytes) -> RecordT:
    return from_plain(expected, _unpack(data))


def encode_frame(header: Header, bodies: Sequence[bytes] = ()) -> bytes:
    """`[version, channel id, sequence, acknowledged, signal, [message, ...]]`."""
    if not bodies and header.signal == Signal.NONE:
        # Pulses are most of a calm fleet's bytes, so they leave out what is empty.
        pulse: bytes = msgpack.packb((WIRE_VERSION, *header[:-1]), buf_size=64)
        return pulse
    packer = msgpack.Packer(buf_size=64)
    # The placeholder packs to one byte, which the array of ready-made bodies replaces.
    start = packer.pack((WIRE_VERSION, *header, None))[:-1]
    return b"".join((start, packer.pack_array_header(len(bodies)), *bodies))


def decode_frame(data: bytes) -> tuple[Header, list[Message]]:
    plain = _unpack(data)
    if type(plain) is not list or not plain or type(plain[0]) is not int:
        raise ProtocolError("not a frame")
    if plain[0] != WIRE_VERSION:
        raise ProtocolError(f"wire version {plain[0]}, where this release speaks {WIRE_VERSION}")
    if len(plain) == 4:
        plain += [0, []]
    if len(plain) != 6 or any(type(field) is not int or field < 0 for field in plain[1:5]):
        raise ProtocolError("a malformed frame header")
    if type(plain[5]) is not list or len(plain[5]) > limits.MAX_FRAME_MESSAGES:
        raise ProtocolError("a malformed frame body")
    return Header(*plain[1:5]), [from_plain(Message, message) for message in plain[5]]


def _unpack(data: bytes) -> Any:
    if len(data) > limits.MAX_FRAME_BYTES:
        raise ProtocolError(f"a frame of {len(data)} bytes")
    arrays = 0

    # Length limits apply to one array at a time; nested ones could still swell 50-fold.
    def count_array(items: list[Any]) -> list[Any]:
        nonlocal arrays
        arrays += 1
        if arrays > limits.MAX_FRAME_ARRAYS:
            raise ProtocolError("too many arrays")
        return items

    try:
        return msgpack.unpackb(
            data,
            list_hook=count_array,
            object_hook=_refuse,
            ext_hook=_refuse,
            max_array_len=limits.MAX_NODES,
            max_str_len=limits.MAX_TEXT_BYTES,
            max_map_len=0,
            max_ext_len=0,
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise ProtocolError(f"not valid msgpack: {error}") from error


def _refuse(*_: object) -> NoReturn:
    raise ProtocolError("maps and extension types are not part of the protocol")
