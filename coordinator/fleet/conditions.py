"""What the coordinator itself knows to be wrong: every way in which it could be blind."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from eigenwatch.coordinator.fleet.coverage import Coverage
from eigenwatch.coordinator.fleet.member import Member, Presence
from eigenwatch.coordinator.fleet.membership import Membership
from eigenwatch.protocol.conditions import ROWS, Condition
from eigenwatch.protocol.events import MemberChanged, Notice, OnEvent, Warned, to_json
from eigenwatch.protocol.monitor.root_monitor import RootMonitor
from eigenwatch.protocol.tree import IntakeStatus
from eigenwatch.system.phrases import listed
from eigenwatch.system.times import show_duration

FEEDER = "prometheus"
"""The kind of the fault that keeps all agentless nodes from their rows."""
_ROWS_FOR_A_RATE = 3
_TIMEOUTS_TO_COVER = 4
"""Enough for members to return, and for a collection that stalls to begin again."""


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
        settings, covered, self._covered, self._blind = (
            self._membership.settings,
            self._covered,
            {},
            [],
        )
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
