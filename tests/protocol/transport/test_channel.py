import random

import numpy as np
import pytest

from eigenwatch.protocol import limits
from eigenwatch.protocol.escrow import EscrowReport
from eigenwatch.protocol.machine import Caller
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.tree import RollCall
from eigenwatch.protocol.wire.codec import FrameHeader, encode_frame

ADDRESS = "tcp://127.0.0.1:1"


class Pair:
    def __init__(self):
        self.caller, self.host = Switchboard(), Switchboard()
        self.host.accept("caller", 7, None)
        self.caller.dial("host", 7, ADDRESS)
        self.delivered, self.route = [], b"route"
        self.exchange()

    def exchange(self, spoil=lambda frames: frames):
        for _, data in spoil(self.caller.flush().sends):
            self.delivered += self.host.receive(self.route, data)[1]
        for route, data in spoil(self.host.flush().sends):
            if route == self.route:
                self.caller.receive(ADDRESS, data)

    def tick(self):
        self.caller.tick()
        self.host.tick()

    def idle(self, ticks):
        for _ in range(ticks):
            self.tick()
            self.exchange()
            self.exchange()


@pytest.mark.parametrize("seed", range(10))
def test_messages_arrive_once_and_in_order_over_a_bad_link(seed):
    chance, pair = random.Random(seed), Pair()

    def spoil(frames):
        kept = [frame for frame in frames for _ in range(chance.choice([0, 1, 1, 2]))]
        return chance.sample(kept, len(kept))

    for number in range(200):
        pair.caller.tell("host", RollCall(number))
        pair.exchange(spoil)
        if number % 10 == 0:
            pair.tick()
    for _ in range(5):
        pair.tick()
        pair.exchange()
    assert [message.number for message in pair.delivered] == list(range(200))


def test_a_healthy_link_sends_each_message_once():
    pair = Pair()
    for number in range(100):
        pair.caller.tell("host", EscrowReport(0, 1, 0, np.array([number], float)))
        pair.tick()
        pair.exchange()
    assert pair.caller.traffic["messages"] == len(pair.delivered) == 100
    assert not pair.caller.broken()


def test_behind_a_slow_peer_reports_replace_each_other():
    pair, unread = Pair(), []
    for number in range(5_000):
        pair.caller.tell("host", EscrowReport(0, 1, 0, np.array([number], float)))
        unread += pair.caller.flush().sends
    assert len(unread) == limits.MAX_UNACKNOWLEDGED_FRAMES
    pair.exchange(lambda frames: [*unread, *frames] if not pair.delivered else frames)
    pair.exchange()
    assert len(pair.delivered) == limits.MAX_UNACKNOWLEDGED_FRAMES + 1
    assert pair.delivered[-1].drift == [4_999]
    assert pair.caller.told == pair.host.heard


def test_silence_or_an_overlong_queue_breaks_a_channel():
    silent, flooded = Pair(), Pair()
    for _ in range(limits.TICKS_PER_TIMEOUT):
        silent.tick()
    assert not silent.host.broken()
    silent.tick()
    assert silent.host.broken() == ["caller"]
    for number in range(limits.MAX_WAITING_MESSAGES + 1):
        flooded.caller.tell("host", RollCall(number))
    assert flooded.caller.broken() == ["host"]


def test_an_idle_link_sends_one_byte_each_way_at_each_tick():
    pair = Pair()
    pair.caller.tell("host", RollCall(1))
    pair.idle(3)
    before = [board.traffic["overhead_bytes"] for board in (pair.caller, pair.host)]
    pair.idle(100)
    assert [b.traffic["overhead_bytes"] - 100 for b in (pair.caller, pair.host)] == before
    assert pair.caller.connected("host") and pair.host.connected("caller")


@pytest.mark.parametrize("acknowledgement", [False, True])
def test_an_idle_link_makes_good_the_loss_of_its_last_frame(acknowledgement):
    pair = Pair()
    pair.caller.tell("host", RollCall(1))
    pair.exchange(lambda frames: frames * acknowledgement)
    pair.tick()
    pair.exchange(lambda frames: [])
    pair.idle(1)
    assert pair.delivered == [RollCall(1)]
    pair.tick()
    pair.exchange()
    pair.tick()
    assert [data for _, data in pair.caller.flush().sends] == [b"\x07"]


def test_the_first_pulse_on_a_new_connection_moves_the_channel_there():
    pair = Pair()
    pair.route = b"another"
    pair.idle(1)
    pair.host.tell("caller", RollCall(1))
    assert [route for route, _ in pair.host.flush().sends] == [b"another"]


def test_the_first_pulse_to_a_restarted_peer_breaks_the_channel():
    pair = Pair()
    pair.host = Switchboard()
    pair.idle(1)
    pair.tick()
    assert pair.caller.broken() == ["host"]


@pytest.mark.parametrize("channel_id", [8, 7 + 128])
def test_one_channel_s_pulses_do_not_keep_another_on_its_connection_alive(channel_id):
    pair = Pair()
    pair.host.accept("beside", channel_id, None)
    pair.caller.dial("beside", channel_id, ADDRESS)
    pair.idle(20)
    pair.tick()
    assert not pair.host.broken() and not pair.caller.broken()
    pair.exchange()
    pair.caller.close("beside")
    pair.caller.flush()  # its farewell is lost
    pair.idle(2 * limits.TICKS_PER_TIMEOUT + 1)
    pair.tick()
    assert pair.host.broken() == ["beside"]


def test_a_pulse_under_another_key_keeps_no_channel_alive():
    board, (owner, other) = Switchboard(), (Caller(b"route"), Caller(b"route"))
    owner.key, other.key = "one", "another"
    board.accept("caller", 7, owner.key)
    board.receive(owner, encode_frame(FrameHeader(7)))
    for _ in range(limits.TICKS_PER_TIMEOUT + 1):
        board.receive(other, b"\x07")
        board.tick()
    assert board.broken() == ["caller"]
