"""Hosts that are neither missing nor stalled, and that no watch counts all the same."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from eigenwatch.coordinator.fleet.member import Presence, known
from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.protocol.conditions import Condition
from eigenwatch.protocol.events import NodeShare

RESTARTING, UNGROUPED, TOO_FEW = KINDS = "restarting", "ungrouped", "too few"
_WARM_UPS = 2
"""One restart in the middle of a warm-up is no fault."""


@dataclass(slots=True)
class _WarmUp:
    """Of one host or service, under one watch."""

    since_s: float
    seen_s: float
    processes: set[int] = field(default_factory=set)
    """Those that were warming up at first."""


class Coverage:
    def __init__(self, membership: Membership) -> None:
        self.expected = 1
        self.went_ahead = False
        """Set when the first model stops waiting for the expected nodes."""
        self.lacking = False
        self._membership, self._settings = membership, membership.settings
        self._warm_ups: dict[tuple[str, str], _WarmUp] = {}

    def report(self, standing: Sequence[Condition], now_s: float) -> Iterator[Condition]:
        held = {c.key: c for c in standing if c.kind in KINDS}
        found = [
            *self._restarting([c for c in held.values() if c.kind == RESTARTING], now_s),
            *self._ungrouped(),
            *self._too_few([c for c in held.values() if c.kind == TOO_FEW]),
        ]
        self.lacking = bool(found)
        yield from (held.pop(condition.key, condition) for condition in found)
        yield from (c.replace(over=True, note="no longer so") for c in held.values())

    def _restarting(self, held: list[Condition], now_s: float) -> Iterator[Condition]:
        """A warm-up ends by itself, unless each process is replaced before it does."""
        settings, warm_ups = self._membership.settings, self._warm_ups
        if settings is not self._settings:  # a reload may start every warm-up again
            self._settings, self._warm_ups = settings, (warm_ups := {})
        told = {(c.watch, c.nodes[0].name): c for c in held}
        warm_ups |= {key: _WarmUp(now_s, now_s) for key in told.keys() - warm_ups.keys()}
        warming, done = dict[tuple[str, str], set[int]](), set()
        for name, member in self._membership.members.items():
            if member.join and member.presence is Presence.PRESENT:
                for watch, intake in member.intakes.items():
                    key = watch, member.service or name
                    if not (intake.ready or intake.fault):
                        warming.setdefault(key, set()).add(member.join.incarnation)
                    elif key in warm_ups or member.service:
                        done.add(key)
        for key, processes in warming.items():
            warm_ups.setdefault(key, _WarmUp(now_s, now_s, processes)).seen_s = now_s
        patience_s = _WARM_UPS * settings.warmup_s + settings.timeout_s
        for key, warm_up in list(warm_ups.items()):
            (watch, host), replaced = key, warm_up.processes.isdisjoint(warming.get(key, ()))
            if key in done or now_s - warm_up.seen_s > patience_s:
                del warm_ups[key]
            elif key in told:
                yield told[key]
            elif replaced and warm_up.seen_s - warm_up.since_s > patience_s:
                text = f"{host} keeps restarting before it has warmed up, so {watch} leaves it out"
                yield _about(RESTARTING, host, text, watch).replace(nodes=[NodeShare(host, 1.0)])

    def _ungrouped(self) -> Iterator[Condition]:
        """A server may list hosts that nobody means to watch. Nobody starts a node for nothing."""
        membership = self._membership
        members = known(membership.members).items()
        groups = {m.profile.group: (n, m) for n, m in members if not m.profile.agentless}
        for group, (name, member) in groups.items() if membership.settings.watches else ():
            if not membership.watches_of(member):
                yield _about(UNGROUPED, group, f"{name} {member.unwatched}")

    def _too_few(self, held: list[Condition]) -> Iterator[Condition]:
        """It ends for good once they have all come, since a fleet may then shrink on purpose."""
        due, self.went_ahead = self.went_ahead or held, False
        if due and len(known(self._membership.members)) < self.expected:
            text = f"fewer than the {self.expected:,} expected nodes have joined"
            yield Condition(TOO_FEW, text, cause="blind")


def _about(kind: str, subject: str, text: str, watch: str = "") -> Condition:
    """No member's own, since it must outlast each process. The number tells subjects apart."""
    return Condition(kind, text, watch, episode=zlib.crc32(subject.encode()), cause="blind")
