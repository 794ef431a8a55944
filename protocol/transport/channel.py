"""One end of an ordered, lossless conversation over a link that promises neither."""

from collections import deque
from collections.abc import Hashable, Iterator

from eigenwatch.protocol import limits
from eigenwatch.protocol.machine import Route
from eigenwatch.protocol.wire.codec import PULSES, FrameHeader, Message, Signal, encode_frame
from eigenwatch.protocol.wire.forms import encode_record

_BUNDLE_BYTES = limits.MAX_FRAME_BYTES - 64
_USUAL_SILENT_TICKS = 2
"""A peer that has sent messages since its last tick leaves out the next pulse."""


class Channel:
    """Numbers its frames, and resends from a gap only when the peer reports one.

    At each tick an idle end shows that it is alive: by a pulse if nothing is in doubt, and else by
    an empty frame with its numbers. Acknowledgements ride on those and on messages. Behind a slow
    peer, cumulative messages replace each other; if the rest outgrow their limit, it breaks.
    """

    def __init__(self, channel_id: int, key: str | None) -> None:
        """It waits for a caller with this channel id and key, unless it is told to `dial`."""
        self.channel_id = channel_id
        self.key, self.pulse = key, PULSES[channel_id % len(PULSES)]
        self.route: Route | None = None
        self.heard = False
        self._waiting: dict[Hashable, Message] = {}
        self._unacknowledged: deque[tuple[int, list[bytes], str]] = deque()
        self._sent = self._received = self._acknowledged = 0
        self._silent_ticks = 0
        self._spoke = self._gap_reported = self._resend = self._closed = self._pulse_due = False
        self._signal: Signal | None = None
        """That of the empty frame to send next. A hello is answered at once."""

    @property
    def broken(self) -> bool:
        return (
            self._closed
            or self._silent_ticks > limits.TICKS_PER_TIMEOUT
            or len(self._waiting) > limits.MAX_WAITING_MESSAGES
        )

    def dial(self, address: str) -> None:
        self.route, self._signal = address, Signal.HELLO

    def put(self, message: Message) -> bool:
        """Queue a message. False if it only replaced an unsent one."""
        slot = message.slot or object()
        replaced = self._waiting.pop(slot, None)
        self._waiting[slot] = message
        return replaced is None

    def admit(self, header: FrameHeader, has_messages: bool) -> bool:
        """Take in a frame's header, and say whether its messages are next in order."""
        self.heard, self._silent_ticks = True, 0
        self._closed |= header.signal == Signal.CLOSED
        self._resend |= header.signal == Signal.GAP
        while self._unacknowledged and self._unacknowledged[0][0] <= header.acknowledged:
            self._unacknowledged.popleft()
        in_order = has_messages and header.sequence == self._received + 1
        if in_order:
            self._received, self._gap_reported = header.sequence, False
        if header.sequence > self._received and not self._gap_reported:
            self._signal, self._gap_reported = Signal.GAP, True
        owed = self._received - self._acknowledged >= limits.MAX_UNACKNOWLEDGED_FRAMES // 2
        if self._signal is None and (owed or header.signal == Signal.HELLO):
            self._signal = Signal.NONE
        return in_order

    def tick(self) -> None:
        self._silent_ticks += 1
        idle, self._spoke, self._gap_reported = not self._spoke, False, False
        overdue = self._silent_ticks > _USUAL_SILENT_TICKS
        if overdue or not self.heard or (idle and self._unacknowledged):
            self._signal = self._signal or Signal.HELLO
        elif idle and self._acknowledged < self._received:
            self._signal = self._signal or Signal.NONE
        else:
            self._pulse_due = idle

    def frames(self) -> Iterator[tuple[bytes, str]]:
        """What to send now, each with what it counts as."""
        if self._resend:
            self._resend = False
            for sequence, bodies, counts_as in self._unacknowledged:
                yield self._frame(sequence, bodies), counts_as
        while (
            self.heard
            and self._waiting
            and len(self._unacknowledged) < limits.MAX_UNACKNOWLEDGED_FRAMES
        ):
            self._sent += 1
            bodies, counts_as = self._bundle()
            self._unacknowledged.append((self._sent, bodies, counts_as))
            yield self._frame(self._sent, bodies), counts_as
        if self._signal is not None:
            yield self._frame(self._sent, [], self._signal), Message.counts_as
        if self._pulse_due:
            self._pulse_due = False
            yield self.pulse, Message.counts_as

    def farewell(self) -> bytes:
        return self._frame(self._sent, [], Signal.CLOSED)

    def _bundle(self) -> tuple[list[bytes], str]:
        """The next waiting messages that fit one frame and count the same way."""
        bodies: dict[Hashable, bytes] = {}
        size = 0
        counts_as = next(iter(self._waiting.values())).counts_as
        for slot, message in self._waiting.items():
            full = len(bodies) == limits.MAX_FRAME_MESSAGES
            if full or message.counts_as != counts_as:
                break
            body = encode_record(message)
            size += len(body)
            if bodies and size > _BUNDLE_BYTES:
                break
            bodies[slot] = body
        for slot in bodies:
            del self._waiting[slot]
        return list(bodies.values()), counts_as

    def _frame(self, sequence: int, bodies: list[bytes], signal: Signal = Signal.NONE) -> bytes:
        self._acknowledged, self._pulse_due = self._received, False
        # A pulse does not excuse the next one: only frames with messages do.
        self._spoke |= bool(bodies)
        if self._signal in (signal, Signal.NONE):
            self._signal = None
        return encode_frame(FrameHeader(self.channel_id, sequence, self._received, signal), bodies)
