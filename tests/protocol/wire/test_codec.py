import contextlib

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fleets import Rig

from eigenwatch.maps.queue import messages as _tiles  # noqa: F401 (importing registers the records)
from eigenwatch.protocol import limits
from eigenwatch.protocol.escrow import EscrowReport, Loans, Stakes
from eigenwatch.protocol.monitor.convergecast import Collect, Mover, Pool, Snapshot, Terms
from eigenwatch.protocol.transport.switchboard import PARENT
from eigenwatch.protocol.tree import Adopt, Join, Place, Settings
from eigenwatch.protocol.wire.codec import FrameHeader, decode_frame, encode_frame
from eigenwatch.protocol.wire.forms import RecordReader, encode_record
from eigenwatch.protocol.wire.records import ProtocolError
from eigenwatch.replay.pacing import messages as _pacing  # noqa: F401
from eigenwatch.replay.simulator import COORDINATOR
from eigenwatch.watches.covariance.watch import CovarianceWatch

WATCH = CovarianceWatch(("a", "b"), 50)
counts = st.integers(0, 2**63 - 1)
numbers = st.floats(allow_nan=False, allow_infinity=False)
vectors = st.lists(numbers, max_size=8).map(lambda values: np.array(values, float))
names = st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=20)
movers = st.lists(st.builds(Mover, names, numbers), max_size=3).map(tuple)
pools = st.builds(
    Pool, vectors, counts, counts, st.builds(Stakes, numbers), counts, numbers, movers
)
messages = st.one_of(
    st.builds(EscrowReport, counts, counts, counts, vectors),
    st.builds(Snapshot, counts, counts, pools),
    st.builds(Terms, counts, counts, st.builds(Loans, numbers, st.just((None,))), vectors, counts),
    st.builds(Join, names, counts, counts, st.just("tcp://127.0.0.1:1")),
    st.just(Place(1, 2, 3, None, None, Settings((WATCH,), 1.0, 1.0))),
)


def frame(*plain_messages, version=2):
    return msgspec.msgpack.encode([version, 0, 0, 0, list(plain_messages)])


@given(st.builds(FrameHeader, counts, counts, counts, counts), st.lists(messages, max_size=4))
def test_frames_come_back_as_they_went(header, sent):
    header = header._replace(signal=0) if sent else header
    bodies = [encode_record(message) for message in sent]
    read_header, read = decode_frame(encode_frame(header, bodies))
    assert read_header == header
    assert [type(message) for message in read] == [type(message) for message in sent]
    assert [encode_record(message) for message in read] == bodies


@settings(max_examples=400)
@given(messages, st.integers(0, 10_000), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_frame_is_refused_or_is_a_valid_one(message, position, noise, cut):
    data = encode_frame(FrameHeader(), [encode_record(message)])
    position %= len(data)
    with contextlib.suppress(ProtocolError):
        header, read = decode_frame(data[:position] + noise + data[position + cut :])
        again = decode_frame(encode_frame(header, [encode_record(m) for m in read]))[1]
        assert list(map(encode_record, again)) == list(map(encode_record, read))


def nested(depth):
    message = ["roll", 1]
    for _ in range(depth):
        message = ["envelope", ["a"], message]
    return message


BAD_FRAMES = {
    "not a frame": b"\xc1",
    "wire version 1": frame(version=1),
    "wire version 3": msgspec.msgpack.encode([3, {"any": "form"}]),
    "NaN or infinity": frame(["report", 0, 1, 0, np.array([1.0, np.nan]).tobytes()]),
    "invalid pace: Expected `float` <=": frame(["pace", 1, float("inf")]),
    "invalid pace: Expected `float` >=": frame(["pace", 1, float("nan")]),
    "invalid report": frame(["report", 0, 1, 0, b"123"]),
    "Expected `int` >= 0": frame(["roll", -1]),
    "Expected `int` <=": frame(["roll", 1 << 63]),
    "Expected `int`, got `bool`": frame(["roll", True]),
    "unexpected record 'mover'": frame(["mover", "a", 1.0]),
    "unexpected record 'pickle'": frame(["pickle", b""]),
    "at most length 2": frame(["roll", 1, 2]),
    "invalid roll": frame(["roll"]),
    "printable": frame(["join", "a\nb", 1, 1, "tcp://127.0.0.1:1"]),
    "not an address": frame(["join", "a", 1, 1, "ipc:///tmp/x"]),
    "got `object`": frame({}),
    "`str` of length <= 4096": frame(["refusal", "x" * 4_097]),
    "`array` of length <= 256": frame(*[["roll", 1]] * 257),
    "`array` of length <= 16384": frame(["envelope", ["a"] * 16_385, ["roll", 1]]),
    "too many records": frame(
        *[["status", "a", 1, 1, [], [], [["trouble", "", ""]] * 10_000]] * 30
    ),
    "for nobody": frame(["envelope", [], ["roll", 1]]),
    "too deeply nested": frame(nested(20)),
    "a frame of": bytes(limits.MAX_FRAME_BYTES + 1),
}


@pytest.mark.parametrize("cause", BAD_FRAMES)
def test_a_bad_frame_is_refused_with_its_cause(cause):
    with pytest.raises(ProtocolError, match=cause):
        decode_frame(BAD_FRAMES[cause])


def test_bad_frames_and_misplaced_messages_are_counted_and_stop_nobody():
    random = np.random.default_rng(0)
    rig = Rig(WATCH, nodes=2, fanout=1)
    rig.feed_all(lambda _: random.normal(size=(50, 2)))
    top, epoch = rig.coordinator.membership.top()[0], rig.monitor.epoch
    for machine in (rig.coordinator, *rig.nodes.values()):
        for data in BAD_FRAMES.values():
            machine.receive(b"stranger", data, rig.network.now_s)
    upward = [
        EscrowReport(0, epoch, 0, np.ones(2)),
        EscrowReport(7, epoch, 0, np.ones(6)),
        Collect(0, epoch),
    ]
    for message in upward:
        for name, node in rig.nodes.items():
            node.board.tell(PARENT, message)
            rig.network.turn(rig.addresses[name])
    rig.coordinator.board.tell(top, Terms(0, epoch + 5, Loans(1e9, ()), np.ones(8), 0))
    rig.network.turn(COORDINATOR)
    rig.feed_all(lambda _: random.normal(size=(50, 2)) * 3)
    assert rig.summary()["dropped_messages"] == 3 * len(BAD_FRAMES) + 2 * len(upward) + 1
    assert rig.of_kind("alert")
    assert rig.gap() <= WATCH.tolerance


def test_a_name_may_be_spelt_with_a_zero_width_joiner():
    join = Join("می\u200cرود", 1, 1, "tcp://127.0.0.1:1")
    assert decode_frame(encode_frame(FrameHeader(), [encode_record(join)]))[1] == [join]


def test_the_last_fields_are_left_out_while_they_hold_their_defaults():
    assert msgspec.msgpack.decode(encode_record(Adopt("a", 7))) == ["adopt", "a", 7]
    keyed = Adopt("a", 7, "key")
    assert RecordReader(named=False).read(Adopt, encode_record(keyed)) == keyed
