"""All the channels of one process: bytes in and out, messages to and from named peers."""

from collections import Counter
from collections.abc import Mapping

from eigenwatch.protocol.events import Event, Log, Warned
from eigenwatch.protocol.machine import Effects, Route, key_of
from eigenwatch.protocol.transport.channel import Channel
from eigenwatch.protocol.wire.codec import (
    PULSES,
    WIRE_VERSION,
    FrameHeader,
    Message,
    OtherVersionError,
    Signal,
    WatchMessage,
    decode_frame,
    encode_frame,
)
from eigenwatch.protocol.wire.forms import encode_record
from eigenwatch.protocol.wire.records import ProtocolError

PARENT = ""
"""How a node names the process above it. No node has this name."""


def beside(name: str) -> str:
    """How a node names the other end of a side link. No node has such a name."""
    return f"\t{name}"


class Switchboard:
    def __init__(self) -> None:
        self.traffic: Counter[str] = Counter()
        """Frames and bytes sent, and messages dropped, under the names that users see."""
        self.told = self.heard = 0
        """Watch messages put on, and taken off, channels. Equal sums mean none is in flight."""
        self.names_by_key: Mapping[str, str] = {}
        self._channels: dict[str, Channel] = {}
        self._peers: dict[int, str] = {}
        self._pulsing: dict[tuple[Route, bytes], Channel] = {}
        self._to_flush: dict[str, Channel] = {}
        self._effects = Effects()
        self._drop_reported = False
        self._other_versions: set[tuple[str | None, bool]] = set()

    def dial(self, peer: str, channel_id: int, address: str) -> None:
        """What was queued since `accept` with the same channel id is kept."""
        if self._peers.get(channel_id) != peer:
            self.accept(peer, channel_id, None)
        channel = self._to_flush[peer] = self._channels[peer]
        channel.dial(address)
        self._pulsing[address, channel.pulse] = channel

    def accept(self, peer: str, channel_id: int, key: str | None) -> None:
        """Expect `peer` to dial in with this channel id and key."""
        self.close(peer)
        if not channel_id or channel_id in self._peers:
            raise ProtocolError("a channel id was issued twice")
        self._channels[peer] = Channel(channel_id, key)
        self._peers[channel_id] = peer

    def expects(self, key: str) -> bool:
        return any(channel.key == key for channel in self._channels.values())

    def close(self, peer: str) -> None:
        channel = self._channels.pop(peer, None)
        if channel is None:
            return
        del self._peers[channel.channel_id]
        self._to_flush.pop(peer, None)
        self._forget_route(channel)
        if channel.route is not None:
            self._transmit(channel)
            self._send(channel.route, channel.farewell())
            if isinstance(channel.route, str):
                self.hang_up(channel.route)

    def hang_up(self, address: str) -> None:
        if all(channel.route != address for channel in self._channels.values()):
            self._effects.hang_ups.append(address)

    def connected(self, peer: str) -> bool:
        return peer in self._channels and self._channels[peer].heard

    def tell(self, peer: str, message: Message) -> None:
        """Send in order and without loss, unless the channel breaks or is gone."""
        if channel := self._channels.get(peer):
            self.told += channel.put(message) and isinstance(message, WatchMessage)
            self._to_flush[peer] = channel

    def post(self, route: Route, message: Message) -> None:
        """Send outside any channel. The sender repeats it until it is answered."""
        self._send(route, encode_frame(FrameHeader(), [encode_record(message)]))

    def emit(self, event: Event) -> None:
        self._effects.events.append(event)

    def take_events(self) -> list[Event]:
        events, self._effects.events = self._effects.events, []
        return events

    def receive(self, route: Route, data: bytes) -> tuple[str | None, list[Message]]:
        """A frame's sender (None outside a channel) and its messages, if they are due."""
        with self.dropping():
            if len(data) > 1 or data not in PULSES:
                try:
                    return self._admit(route, *decode_frame(data))
                except OtherVersionError as error:
                    self._meet_other_version(route, error.version)
            elif channel := self._pulsing.get((route, data)):
                self._admit(route, FrameHeader(channel.channel_id), [])
            elif not isinstance(route, str):  # the caller has reconnected, or we have restarted
                self._send(route, encode_frame(FrameHeader(signal=Signal.HELLO)))
        return None, []

    def dropping(self) -> "Switchboard":
        """Count a message that breaks the protocol, and carry on."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, ProtocolError):
            self.traffic["dropped_messages"] += 1
            if not self._drop_reported:
                self._drop_reported = True
                self.emit(Log(f"dropped a message from a peer: {error}"))
        return isinstance(error, ProtocolError)

    def tick(self) -> None:
        self._drop_reported = False
        for channel in self._channels.values():
            channel.tick()
        self._to_flush.update(self._channels)

    def pulses(self) -> list[tuple[Route, bytes]]:
        """Frames that say only "still here". Another thread may ask, even during a turn."""
        channels = [channel for channel in list(self._channels.values()) if channel.heard]
        return [
            (c.route, encode_frame(FrameHeader(c.channel_id)))
            for c in channels
            if c.route is not None
        ]

    def broken(self) -> list[str]:
        """The peers whose channels have failed. The caller closes them."""
        return [peer for peer, channel in self._to_flush.items() if channel.broken]

    def flush(self) -> Effects:
        for channel in self._to_flush.values():
            self._transmit(channel)
        self._to_flush.clear()
        effects, self._effects = self._effects, Effects()
        return effects

    def _admit(
        self, route: Route, header: FrameHeader, messages: list[Message]
    ) -> tuple[str | None, list[Message]]:
        if not header.channel_id:
            if header.signal == Signal.HELLO and isinstance(route, str):  # to a pulse of ours
                for name in [n for n, channel in self._channels.items() if channel.route == route]:
                    self.dial(name, self._channels[name].channel_id, route)
            return None, messages
        if (peer := self._peers.get(header.channel_id)) is None:
            self._answer_stranger(route, header)
            return None, []
        channel = self._to_flush[peer] = self._channels[peer]
        dialled = isinstance(channel.route, str)
        if route != channel.route if dialled else key_of(route) != channel.key:
            raise ProtocolError("a channel id in the wrong hands")
        if route != channel.route:  # a reconnected peer comes by a new one
            self._forget_route(channel)
        channel.route, self._pulsing[route, channel.pulse] = route, channel
        if not channel.admit(header, bool(messages)):
            return None, []
        self.heard += sum(isinstance(message, WatchMessage) for message in messages)
        return peer, messages

    def _forget_route(self, channel: Channel) -> None:
        if self._pulsing.get(known_by := (channel.route or b"", channel.pulse)) is channel:
            del self._pulsing[known_by]

    def _meet_other_version(self, route: Route, version: int) -> None:
        """Say which end to upgrade, once for each key. Callers without one cannot be told apart."""
        self.traffic["dropped_messages"] += 1
        name, older = self.names_by_key.get(key_of(route) or ""), version < WIRE_VERSION
        if isinstance(route, str):
            peer = f"the coordinator at {route.partition('#')[0]}"
        else:
            peer = f"the host {name!r}" if name else "a node or worker"
            self._send(route, encode_frame(FrameHeader()))  # from which it learns our version
        if (name, older) not in self._other_versions:
            self._other_versions.add((name, older))
            text = (
                f"{peer} runs {'an older' if older else 'a newer'} release of Eigenwatch (wire "
                f"version {version}, not {WIRE_VERSION}): upgrade {'it' if older else 'this one'}"
            )
            self.emit(Log(text) if isinstance(route, str) else Warned(text, node=name))

    def _answer_stranger(self, route: Route, header: FrameHeader) -> None:
        if header.signal != Signal.CLOSED:
            self.traffic["dropped_messages"] += 1
            # Spares the peer a timeout after we restarted or gave up on it.
            if not isinstance(route, str):
                self._send(
                    route, encode_frame(FrameHeader(header.channel_id, signal=Signal.CLOSED))
                )

    def _transmit(self, channel: Channel) -> None:
        if channel.route is not None:
            for data, counts_as in channel.frames():
                self._send(channel.route, data, counts_as)

    def _send(self, route: Route, data: bytes, counts_as: str = Message.counts_as) -> None:
        self.traffic[f"{counts_as}messages"] += 1
        self.traffic[f"{counts_as}bytes"] += len(data)
        if isinstance(route, str) and route in self._effects.hang_ups:
            self._effects.hang_ups.remove(route)
        self._effects.sends.append((route, data))
