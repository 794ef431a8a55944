"""The coordinator's end: it runs the child while it is active, and again whenever that fails."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from eigenwatch.agentless.feeding import in_thread
from eigenwatch.agentless.orders import ChildReport, Orders, Query
from eigenwatch.coordinator.configuration import ActiveRole, Feeder
from eigenwatch.coordinator.fleet.conditions import FEEDER
from eigenwatch.coordinator.fleet.member import Presence
from eigenwatch.node.sources.prometheus.history import Server
from eigenwatch.protocol.events import Warned
from eigenwatch.system.errors import EigenwatchError, InputError
from eigenwatch.system.processes import Children
from eigenwatch.watches.host.relearning import Past

_CHILD = "the process that reads Prometheus"
_LEAST_PATIENCE_S = 60
_SOON_S = 600
"""A second failure within this time pages."""
_LONGEST_PAUSE_S = 30


@dataclass(frozen=True, slots=True)
class Supervisor(Feeder):
    """If a reload makes one that differs, the nodes start again."""

    query: Query
    rows: object
    """All that decides which rows the watches keep."""
    arguments: Sequence[str]
    server: Server = field(compare=False)

    async def is_reachable(self) -> bool:
        with contextlib.suppress(EigenwatchError):
            await in_thread(lambda: self.server.hosts(self.query.fields, time.time(), ()))
            return True
        return False

    async def feed(self, role: ActiveRole, strict: bool) -> None:
        machine, failed_s, pause_s = role.machine, -math.inf, 0.0
        while True:
            orders = self._orders(role, strict)
            machine.membership.vouch_for(orders.hosts, afresh=True)
            role.wake()
            try:
                await self._run_child(role, orders)
            except EigenwatchError as error:
                if orders.strict and isinstance(error, InputError):
                    raise
                again = time.monotonic() - failed_s < _SOON_S
                failed_s, strict = time.monotonic(), False
                pause_s = min(2 * pause_s + 1, _LONGEST_PAUSE_S) if again else 0
                self._take(role, ChildReport(said=Warned(f"{error}; starting it again")))
                if again:
                    self._take(role, ChildReport(fault=str(error)))
            await asyncio.sleep(pause_s)

    def _orders(self, role: ActiveRole, strict: bool) -> Orders:
        members, table = role.machine.membership.members, role.machine.triage.incidents
        own = {name: member for name, member in members.items() if member.profile.agentless}
        hosts = {n: m.profile for n, m in own.items() if m.presence is not Presence.MISSING}
        pasts = defaultdict[str, Past](Past)
        for condition in (e.condition for row in table.rows.values() for e in row.lasting()):
            if condition.node in own and condition.episode:
                pasts[condition.node].open.add(condition.episode)
        for episode in (episode for state in table.dismissed for episode in state.episodes):
            pasts[episode.node].dismissed.add(episode.number)
        address = role.address.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        timeout_s = role.machine.fleet.settings.timeout_s
        return Orders(self.query, address, role.key, timeout_s, strict and not own, hosts, pasts)

    async def _run_child(self, role: ActiveRole, orders: Orders) -> None:
        patience_s = max(_LEAST_PATIENCE_S, 2 * orders.timeout_s)
        async with Children() as started:
            child = await started.start(_CHILD, self.arguments, output=True)
            assert child.stdin is not None and child.stdout is not None
            child.stdin.write(msgspec.json.encode(orders) + b"\n")
            try:
                while line := await asyncio.wait_for(child.stdout.readline(), patience_s):
                    with contextlib.suppress(msgspec.DecodeError):  # a user's module may print
                        self._take(role, msgspec.json.decode(line, type=ChildReport))
            except TimeoutError:
                raise EigenwatchError(f"{_CHILD} hangs") from None
            if await child.wait():
                await started.raise_on_failure()
            raise EigenwatchError(f"{_CHILD} was stopped")

    def _take(self, role: ActiveRole, report: ChildReport) -> None:
        machine = role.machine
        if report.hosts is not None:
            machine.membership.vouch_for(report.hosts)
        if report.fault is not None:
            text = report.fault and f"{report.fault}, so its hosts are not watched"
            machine.triage.fleet.say(FEEDER, text)
        if report.said:
            machine.emit(report.said)
        role.wake()
