"""A node for each host, as hosts come and go. It keeps nothing: the server has its history."""

import asyncio
import contextlib
import math
import resource
import secrets
import time
from collections.abc import Callable, Mapping

import numpy as np

from eigenwatch.agentless.orders import ChildReport, Orders
from eigenwatch.models.arrays import Table, Vector
from eigenwatch.node.intake.feed import blocks_of
from eigenwatch.node.intake.watch_intake import Intake
from eigenwatch.node.machine import NodeMachine
from eigenwatch.protocol import limits
from eigenwatch.protocol.events import Warned
from eigenwatch.protocol.machine import Effects, Route, keyed
from eigenwatch.protocol.monitor.watch import Host
from eigenwatch.protocol.transport.driver import Driver
from eigenwatch.protocol.transport.keys import Security
from eigenwatch.protocol.transport.link import Link
from eigenwatch.protocol.tree import Profile, Tag
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TIME
from eigenwatch.watches import kinds  # noqa: F401  (to read their records)
from eigenwatch.watches.host.relearning import Past, RelearningCheck

_DRAINED = 0.1
"""The share of a window by time that one gap in the server's samples may let go."""

_FILES_PER_NODE, _SPARE_FILES = 6, 100
_SOCKETS_PER_NODE = 3
_REFUSED_FOR_S = 600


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


class Nodes(dict[str, FedNode]):
    def __init__(self, orders: Orders, report: Callable[[ChildReport], None]) -> None:
        self._orders, self._report, self._security = orders, report, Security(orders.key)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._pasts = dict(orders.pasts)
        self._refused: dict[str, float] = {}
        self._most = (_allow_files() - _SPARE_FILES) // _FILES_PER_NODE
        self._hub = Link(self._answer_handshakes, self._security)
        self._hub.make_room(_SOCKETS_PER_NODE * self._most)
        if key := orders.key:
            self._hub.admits = {key.public, key.coordinator}.__contains__
            self._hub.listen("tcp://127.0.0.1:0")
        self._join(orders.hosts)

    def follow(self, labels_by_host: Mapping[str, Mapping[str, str]], gone: set[str]) -> None:
        """A host whose labels have changed starts again."""
        query, profiles, now_s = self._orders.query, {}, time.monotonic()
        self._refused = {host: at_s for host, at_s in self._refused.items() if at_s > now_s}
        for host in labels_by_host.keys() - self._refused.keys():
            labels = labels_by_host[host]
            try:
                limits.check_name(host, "node")
                tags = tuple(Tag(n, labels[n]) for n in query.copied_labels if n in labels)
                profiles[host] = Profile(labels.get(query.group_by or "", ""), tags, True)
            except InputError as error:
                self._refuse(host, error)
        for host in [h for h in self if profiles.get(h, own := self[h].machine.profile) != own]:
            self._stop(host)
        for host in gone:
            self._stop(host)
        if new := {host: profiles[host] for host in sorted(profiles.keys() - self.keys())}:
            self._join(new)
        elif gone:
            self._report(ChildReport([*self]))

    async def placed(self) -> None:
        """Until each knows what is watched. One that has failed takes the process with it."""
        while True:
            for host in [host for host, task in self._tasks.items() if task.done()]:
                try:
                    self._tasks[host].result()
                except InputError as error:
                    self._refuse(host, error)
                self._stop(host)
                self._report(ChildReport([*self]))
            if all(node.machine.settings for node in self.values()):
                return
            await asyncio.sleep(0.05)

    def close(self) -> None:
        """Without a word, since no host has gone."""
        for host, task in self._tasks.items():
            task.cancel()
            self[host].driver.link.close()
        self._hub.close()

    def _join(self, profiles: Mapping[str, Profile]) -> None:
        if (count := len(self) + len(profiles)) > self._most:
            files = count * _FILES_PER_NODE + _SPARE_FILES
            raise InputError(f"{count:,} hosts need {files:,} open files: raise `ulimit -Hn`")
        key = self._orders.key
        coordinator = keyed(self._orders.coordinator, key.coordinator if key else None)
        for host, profile in profiles.items():
            driver = Driver(lambda event: None, self._security, self._hub)
            past = self._pasts.pop(host, None) or Past()
            node = self[host] = FedNode(host, profile, coordinator, driver, past)
            self._tasks[host] = asyncio.create_task(driver.run(node))
        self._report(ChildReport([*self]))

    def _stop(self, host: str) -> None:
        self._tasks.pop(host).cancel()
        node = self.pop(host)
        if (past := node.past).open or past.dismissed:
            self._pasts[host] = past
        with node.driver:
            node.driver.carry_out(node.machine.leave(on_purpose=False))

    def _refuse(self, host: str, error: InputError) -> None:
        self._refused[host] = time.monotonic() + _REFUSED_FOR_S
        self._report(
            ChildReport(said=Warned(f"the server's host {host[:128]!r} is not watched: {error}"))
        )

    def _answer_handshakes(self) -> None:
        while self._hub.pending():
            self._hub.receive()


def _allow_files() -> int:
    """A shell's usual limit of 1,024 is far below what a process may give itself."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_PER_NODE * limits.MAX_NODES + _SPARE_FILES
    wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
