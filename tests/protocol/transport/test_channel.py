import random

import numpy as np
import pytest

from eigenwatch.protocol import limits
from eigenwatch.protocol.escrow import Report
from eigenwatch.protocol.transport.switchboard import Switchboard
from eigenwatch.protocol.tree import RollCall

ADDRESS = "tcp://127.0.0.1:1"


class Pair:
    def __init__(self):
        self.caller, self.host = Switchboard(), Switchboard()
        self.host.accept("caller", 7, None)
        self.caller.dial("host", 7, ADDRESS)
        self.delivered = []
        self.exchange()

    def exchange(self, spoil=lambda frames: frames):
        for _, data in spoil(self.caller.flush().sends):
            self.delivered += self.host.receive(b"route", data)[1]
        for _, data in spoil(self.host.flush().sends):
            self.caller.receive(ADDRESS, data)

    def tick(self):
        self.caller.tick()
        self.host.tick()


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
        pair.caller.tell("host", Report(0, 1, 0, np.array([number], float)))
        pair.tick()
        pair.exchange()
    assert pair.caller.traffic["messages"] == len(pair.delivered) == 100
    assert not pair.caller.broken()


def test_behind_a_slow_peer_reports_replace_each_other():
    pair, unread = Pair(), []
    for number in range(5_000):
        pair.caller.tell("host", Report(0, 1, 0, np.array([number], float)))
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
