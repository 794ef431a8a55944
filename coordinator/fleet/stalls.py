"""Warnings about windows that have stopped moving, which would otherwise look like calm."""

from collections.abc import Iterator, Mapping, Sequence

from eigenwatch.protocol.events.processes import Notice, Warned
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import IntakeStatus, Status
from eigenwatch.system.durations import show_duration

_UNTROUBLED = IntakeStatus(False, 0, 0, (), 0, ())


def stall_events(
    node: str,
    watches: Sequence[Watch],
    before: Mapping[str, IntakeStatus],
    after: Mapping[str, IntakeStatus],
) -> Iterator[Warned | Notice]:
    for watch in watches:
        for event in _changes(watch, before.get(watch.name, _UNTROUBLED), after[watch.name]):
            yield event.replace(text=f"{node}: {event.text}", watch=watch.name, node=node)


def trouble_events(before: Status | None, after: Status) -> Iterator[Warned | Notice]:
    had, has = ({t.part: t.text for t in s.troubles} if s else {} for s in (before, after))
    for part in sorted(has.keys() - had.keys()):
        yield Warned(f"{after.name}: {has[part]}", node=after.name)
    for part in sorted(had.keys() - has.keys()):
        yield Notice(f"{after.name}: its {part} is well again", node=after.name)


def _changes(watch: Watch, was: IntakeStatus, now: IntakeStatus) -> Iterator[Warned | Notice]:
    if now.stalled and not was.stalled:
        text = f"{_cause(now)}, so its window has stopped moving"
        yield Warned(text, begins="stalled", columns=list(now.empty))
    elif was.stalled and not now.stalled:
        yield Notice("complete rows again", ends="stalled")
    span = show_duration(watch.span_s or 0)
    if now.idle and not was.idle:
        text = f"no complete row for {span}, so it has aged out of the model"
        yield Warned(text, begins="stalled", columns=[])
    elif was.idle and not now.idle:
        yield Notice("rows again, so it is back in the model", ends="stalled")
    if now.crowded and not was.crowded:
        yield Warned(
            f"more than {watch.window:,} rows came within {span}; it keeps only the latest"
        )


def _cause(intake: IntakeStatus) -> str:
    if not intake.empty:
        return f"none of the last {intake.stalled:,} rows was complete"
    verb = "is" if len(intake.empty) == 1 else "are"
    return (
        f"{', '.join(intake.empty)} {verb} empty and {intake.stalled:,} rows in a row were skipped"
    )
