"""One host's node, among many in a process. It keeps nothing: the server has its history."""

import math
import secrets
import time

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.table import Table
from eigenwatch.node.intake.feed import blocks_of
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol.machine import Effects, Route
from eigenwatch.protocol.monitor.host_check import Host
from eigenwatch.protocol.transport.driver import Driver
from eigenwatch.protocol.tree import Profile
from eigenwatch.tables import TIME
from eigenwatch.watches.host.relearning import Past, RelearningCheck

_DRAINED = 0.1
"""The share of a window by time that one gap in the server's samples may let go."""


class _RowClock:
    """Windows age by their rows, so that neither an outage nor catching up empties them."""

    def __init__(self, spans_s: list[float], interval_s: float) -> None:
        self.now_s, self._last_row_s = 0.0, math.inf
        self._longest_s = max(_DRAINED * min(spans_s, default=math.inf), 2 * interval_s)

    def read(self, times_s: Vector) -> Vector:
        gaps_s = np.diff(times_s, prepend=min(self._last_row_s, times_s[0]))
        arrivals_s: Vector = self.now_s + np.minimum(gaps_s, self._longest_s).cumsum()
        self.now_s, self._last_row_s = arrivals_s.item(-1), times_s.item(-1)
        return arrivals_s


class History:
    """Intakes that take a host's past out of the fleet's sight, where it can page nobody."""

    def __init__(self, machine: NodeMachine, interval_s: float, past: Past) -> None:
        self.intakes = {watch.name: Intake(watch, machine.host) for watch in machine.watches}
        self.clock = _RowClock([w.span_s for w in machine.watches if w.span_s], interval_s)
        self.checks: dict[str, RelearningCheck] = {}
        for name, intake in self.intakes.items():
            if intake.self_check:
                check = RelearningCheck(intake.watch, machine.host, interval_s, past)
                intake.self_check = self.checks[name] = check

    def pour(self, table: Table) -> None:
        arrivals_s = self.clock.read(table[TIME])
        for intake in self.intakes.values():
            intake.push(intake.watch.rows(table), table[TIME], arrivals_s)
            intake.age(self.clock.now_s)


class FedNode:
    """To its driver, this is the machine. A lack of rows is for whoever feeds it to judge."""

    def __init__(
        self, name: str, profile: Profile, coordinator: str, driver: Driver, past: Past
    ) -> None:
        address = driver.link.listen("tcp://127.0.0.1:0")
        self.machine = machine = NodeMachine(
            name, secrets.randbits(62), address, [coordinator], profile=profile
        )
        machine.host, machine.resuming = Host(name, calendar=time.time), True
        driver.link.admits = machine.admits
        self.driver, self._past = driver, past
        self._clock, self.polls_in_vain = _RowClock([], 0), 0

    @property
    def deadline_s(self) -> float:
        return min(self.machine.upkeep_s, self.machine.timers_s)

    @property
    def past(self) -> Past:
        """For the checks that will take the place of its present ones."""
        checks = (intake.self_check for intake in self.machine.intakes.values())
        told = {e for check in checks if isinstance(check, RelearningCheck) for e in check.told}
        return self._past if self.machine.resuming else Past(told, self._past.dismissed)

    def receive(self, route: Route, data: bytes, now_s: float) -> None:
        self.machine.receive(route, data, now_s)

    def advance(self, now_s: float) -> Effects:
        self.machine.keep_place(now_s)
        for intake in self.machine.intakes.values() if self.machine.resuming else ():
            intake.self_check = None  # half a megabyte, which `take` would replace unused
        self.machine.report(None)
        self.machine.monitor(now_s)
        return self.machine.board.flush()

    def take(self, history: History, now_s: float) -> None:
        """If it already has rows, a longer history gives it only better checks."""
        machine, lasting = self.machine, self.past.open
        for name, check in history.checks.items():
            check.catch_up(lasting)
            if not machine.resuming and (intake := machine.intakes.get(name)):
                check.serve(intake.watch)
                intake.self_check = check
        if machine.resuming:
            self._clock = history.clock
            machine.resume(history.intakes, history.clock.now_s, now_s)
        self.driver.wake()

    def pour(self, table: Table) -> None:
        machine, times_s = self.machine, table[TIME]
        machine.push(blocks_of(table, machine.watches), times_s, self._clock.read(times_s))
        machine.age(self._clock.now_s)
        machine.supply.fault, self.polls_in_vain = "", 0
        self.driver.wake()
