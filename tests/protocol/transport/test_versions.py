"""Peers of another release, of whose frames only the version can be read."""

import json
from pathlib import Path

import msgspec

from eigenwatch.protocol.machine import Caller
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.wire.codec import WIRE_VERSION

FILES = Path(__file__).parents[2].glob("fixtures/v[12]/frames.json")
RELEASED = [bytes.fromhex(f) for file in FILES for f in json.loads(file.read_text()).values()]
NEWER = msgspec.msgpack.encode([WIRE_VERSION + 1, {"any": "form"}])


def caller(key, connection):
    route = Caller(str(connection).encode())
    route.key = key
    return route


def test_each_older_host_is_named_once_and_answered_with_our_version():
    board = Switchboard()
    board.names_by_key = {"k1": "web", "k2": "db"}
    for connection, frame in enumerate(RELEASED):
        for route in (caller("k1", connection), caller("k2", connection), b"%d" % connection):
            assert board.receive(route, frame) == (None, [])
    effects = board.flush()
    assert [warning.node for warning in effects.events] == ["web", "db", None]
    assert effects.events[0].text == (
        "the host 'web' runs an older release of Eigenwatch "
        f"(wire version 1, not {WIRE_VERSION}): upgrade it"
    )
    assert [msgspec.msgpack.decode(data)[0] for _, data in effects.sends] == (
        [WIRE_VERSION] * 3 * len(RELEASED)
    )


def test_a_newer_coordinator_is_told_of_once_and_never_answered():
    board = Switchboard()
    for _ in range(3):
        board.receive("tcp://127.0.0.1:1#key", NEWER)
        board.tick()
    effects = board.flush()
    (log,) = effects.events
    assert log.text.startswith("the coordinator at tcp://127.0.0.1:1 runs a newer release")
    assert log.text.endswith("upgrade this one") and effects.sends == []
