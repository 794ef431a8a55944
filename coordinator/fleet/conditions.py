"""What the coordinator itself knows to be wrong: every way in which it could be blind."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from eigenwatch.coordinator.fleet.member import Member, Presence, known
from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.protocol.conditions import ROWS, Condition
from eigenwatch.protocol.events import MemberChanged, NodeShare, Notice, OnEvent, Warned, to_json
from eigenwatch.protocol.monitor.root_monitor import RootMonitor
from eigenwatch.protocol.tree import IntakeStatus
from eigenwatch.system.phrases import listed
from eigenwatch.system.times import show_duration

FEEDER = "prometheus"
"""The kind of the fault that keeps all agentless nodes from their rows."""
_ROWS_FOR_A_RATE = 3
_TIMEOUTS_TO_COVER = 4
"""Enough for members to return, and for a collection that stalls to begin again."""

RESTARTING, UNGROUPED, TOO_FEW = KINDS = "restarting", "ungrouped", "too few"
_WARM_UPS = 2
"""One restart in the middle of a warm-up is no fault."""


class FleetReporter:
    def __init__(self, membership: Membership, emit: OnEvent) -> None:
        self.monitors: Mapping[str, RootMonitor] = {}
        self.awaited: set[str] = set()
        """The kinds that somebody will `say`. From before a restart, they stand until then."""
        self.coverage = Coverage(membership)
        self.own: dict[str, list[Condition]] = {}
        """The faults of the coordinator itself, by kind."""
        self._membership, self._emit = membership, emit
        self._covered: dict[str, tuple[float, int]] = {}
        """When each watch last had an excuse or a fresh answer, and its collections by then."""
        self._blind: list[str] = []
        self._reported: object = None
        self._had = defaultdict[str, dict[str, frozenset[str]]](dict)
        """The columns that each host has had of each watch, in case it restarts with no state."""

    def say(self, kind: str, text: str | None) -> None:
        """A fault of the coordinator itself holds, or with no text, does not."""
        self.own[kind] = [Condition(kind, text)] if text else []

    def holds(self, kind: str) -> bool:
        return bool(self.own.get(kind))

    def has_changed(self, now_s: float) -> bool:
        settings = self._membership.settings
        covered = self._covered
        self._covered = {}
        self._blind = []
        patience_s = math.inf if settings.paced else _TIMEOUTS_TO_COVER * settings.timeout_s
        for name, monitor in self.monitors.items():
            at_s, collections = covered.get(name, (now_s, 0))
            if self._is_excused(monitor, collections):
                at_s = now_s
            self._covered[name] = at_s, monitor.collections
            if now_s - at_s > patience_s and (
                now_s - at_s > settings.warmup_s or self._membership.covered(monitor.watch)
            ):
                self._blind.append(name)
        covering = [name for name, monitor in self.monitors.items() if not monitor.empty]
        before = self._reported
        expected = self.coverage.expected, self.coverage.went_ahead
        self._reported = self._membership.revision, self._blind, covering, dict(self.own), expected
        return self._reported != before

    def report(self, standing: Sequence[Condition], now_s: float) -> Iterator[Condition]:
        held = {(c.kind, c.watch, c.node): c for c in standing}
        yield from self._missing({c.node: c for c in standing if c.kind == "missing"})
        members, troubled = self._membership.members, {c.node for c in standing}
        away = self._membership.restarting.keys() - members.keys()
        for name in self._had.keys() - members.keys() - away:
            del self._had[name]
        for name, member in members.items():
            if member.intakes is not member.reviewed or name in troubled:
                member.reviewed = member.intakes
                for watch in self.monitors:
                    yield from self._stalled(
                        name, member, watch, held.get(("stalled", watch, name))
                    )
                    yield from self._crowded(
                        name, member, watch, held.get(("crowded", watch, name))
                    )
        yield from (c for c in standing if c.watch and c.node in away)
        for watch, monitor in self.monitors.items():
            if watch in self._blind:
                why = "cannot finish a collection" if not monitor.empty else "covers no host"
                yield Condition("blind", f"{watch} {why}, so it is watching nothing", watch)
            elif blind := held.get(("blind", watch, "")):
                over = blind.replace(over=True, note=f"{watch} is watching again")
                yield blind if monitor.empty or monitor.collecting else over
        if not self._membership.settings.paced:
            yield from self.coverage.report(standing, now_s)
        yield from (condition for own in self.own.values() for condition in own)
        unsaid = (c for c in standing if not (c.watch or c.node or c.kind in self.own))
        yield from (c for c in unsaid if c.kind in self.awaited)

    def _is_excused(self, monitor: RootMonitor, collections: int) -> bool:
        """Hosts that are missing, stalled or never warm are told of, but excuse no other host."""
        if not monitor.empty:
            return not monitor.collecting or monitor.collections != collections
        members = self._membership.covered(monitor.watch).values()
        intakes = [intake for member in members if (intake := member.intake(monitor.watch.name))]
        excused = any(member.presence is Presence.MISSING for member in members)
        excused |= any(intake.fault for intake in intakes)
        excused &= not any(intake.left_out and not intake.fault for intake in intakes)
        excused |= self.holds(FEEDER) or any(member.unsettled for member in members)
        return excused or any(not (intake.ready or intake.fault) for intake in intakes)

    def _missing(self, held: Mapping[str, Condition]) -> Iterator[Condition]:
        members, missing = self._membership.members, self._membership.named(Presence.MISSING)
        for name in sorted(held.keys() - missing):
            back = name in members or any(m.service == name for m in members.values())
            note = f"{name} is back" if back else f"{name} is no longer in the fleet"
            change = to_json(MemberChanged(name, "returned" if back else "removed"))
            yield held[name].replace(over=True, note=note, event=change)
        yield from (held[name] for name in missing if name in held)
        new = [name for name in missing if name not in held]
        for count, name in enumerate(new, len(missing) - len(new) + 1):
            yield Condition(
                "missing",
                f"{'has no worker left' if members[name].service else 'is missing'}; "
                "the promise covers the other nodes",
                node=name,
                # Only the loss that tips the balance is urgent, so that a dead rack pages once.
                urgent=2 * count > len(members) >= 2 * (count - 1),
                plural="are missing; the promise covers the other nodes",
                event=to_json(MemberChanged(name, "missing")),
            )

    def _crowded(
        self, name: str, member: Member, watch: str, held: Condition | None
    ) -> Iterator[Condition]:
        intake, settings = member.intake(watch), self.monitors[watch].watch
        if intake and intake.crowded:
            rows = f"{settings.window:,} rows within {show_duration(settings.span_s or 0)}"
            text = f"has had more than {rows}, and keeps only the latest"
            yield held or Condition("crowded", text, watch, name, cause="blind")
        elif held and not intake:
            yield held

    def _stalled(
        self, name: str, member: Member, watch: str, held: Condition | None
    ) -> Iterator[Condition]:
        """It stands until the host itself says that rows flow."""
        intake = member.intake(watch)
        intake = intake and self._with_losses(name, watch, intake)
        if intake and intake.fault and not (held and held.text == intake.fault):
            warning = Warned(f"{name} {intake.fault}", watch, name, "stalled", list(intake.empty))
            if not held:
                self._emit(warning)
            about = {"plural": "get no complete rows", "topic": ROWS, "event": to_json(warning)}
            yield Condition("stalled", intake.fault, watch, name).replace(**about)
        elif held and intake and _has_recovered(held, intake):
            self._emit(notice := Notice(f"{name} has complete rows again", watch, name, "stalled"))
            yield held.replace(over=True, note=notice.text, event=to_json(notice))
        elif held:
            yield held

    def _with_losses(self, name: str, watch: str, intake: IntakeStatus) -> IntakeStatus:
        """What it would say if it remembered the columns that it had before a restart."""
        if intake.fault or not (intake.left_out or (intake.ready and intake.rows)):
            return intake
        had, labels = self._had[name].get(watch, frozenset()), self.monitors[watch].watch.labels
        if had.isdisjoint(intake.left_out):
            self._had[name][watch] = frozenset(labels).difference(intake.left_out)
        elif intake.rows >= _ROWS_FOR_A_RATE:
            lost = tuple(label for label in intake.left_out if label in had)
            return intake.replace(fault=f"has come back without {listed(lost)}", empty=lost)
        return intake


def _has_recovered(held: Condition, intake: IntakeStatus) -> bool:
    """A host that restarts without its state takes a column that it lost as one it never had."""
    lost = set((held.event or {}).get("columns") or ())
    lacks = any(count.name in lost and count.value == intake.rows for count in intake.missing)
    return bool(intake.flowing or intake.left_out) and not (intake.fault or lacks)


@dataclass(slots=True)
class _WarmUp:
    """Of one host or service, under one watch."""

    since_s: float
    seen_s: float
    processes: set[int] = field(default_factory=set)
    """Those that were warming up at first."""


class Coverage:
    """Hosts that are neither missing nor stalled, and that no watch counts all the same."""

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
