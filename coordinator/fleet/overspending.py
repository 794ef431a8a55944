"""Says, once, that a watch's strategy sends more bytes than its rows would take."""

from collections import Counter
from collections.abc import Collection

from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.protocol.events import OnEvent
from eigenwatch.protocol.events.processes import Notice
from eigenwatch.protocol.monitor.root_monitor import RootMonitor

_FIRST_REVIEW = 16
"""In rebuilds, so that the seed's cost decides nothing. Each review doubles it."""


class Overspending:
    """The nodes tell their counts only at a roll call, so it calls one for each review."""

    def __init__(self, membership: Membership, traffic: Counter[str], emit: OnEvent) -> None:
        """`traffic` is the coordinator's own."""
        self._membership, self._traffic, self._emit = membership, traffic, emit
        self._review_at: dict[str, int] = {}
        self._awaited_rolls: dict[str, int] = {}
        self._said: set[str] = set()

    def review(self, monitors: Collection[RootMonitor]) -> None:
        for monitor in monitors:
            name = monitor.watch.name
            if name in self._awaited_rolls:
                if all(s.roll >= self._awaited_rolls[name] for s in self._membership.statuses()):
                    del self._awaited_rolls[name]
                    self._compare(monitor, monitors)
            elif monitor.rebuilds >= self._review_at.get(name, _FIRST_REVIEW):
                self._review_at[name] = 2 * monitor.rebuilds
                if name not in self._said and monitor.watch.strategy.cheaper(monitor.watch):
                    self._membership.call_roll()
                    self._awaited_rolls[name] = self._membership.roll

    def _compare(self, monitor: RootMonitor, monitors: Collection[RootMonitor]) -> None:
        watch, members = monitor.watch, self._membership.members.values()
        counts = (count for status in self._membership.statuses() for count in status.counts)
        sent = self._traffic["bytes"] + sum(c.value for c in counts if c.name == "bytes")
        # Bytes are counted for all watches together, and most of them go on collections.
        spent = sent * _collected(monitor) / max(sum(map(_collected, monitors)), 1)
        rows = sum(m.intakes[watch.name].rows for m in members if watch.name in m.intakes)
        shipped, cheaper = 8 * len(watch.fields) * rows, watch.strategy.cheaper(watch)
        if cheaper and spent > shipped > 0:
            self._said.add(watch.name)
            text = (
                f"{watch.strategy.tag} has sent {spent / shipped:.1f} times the bytes of the rows "
                f"themselves; --strategy {cheaper} keeps the same promise for far less"
            )
            self._emit(Notice(text, watch.name))


def _collected(monitor: RootMonitor) -> int:
    return monitor.collections * monitor.watch.statistic.size
