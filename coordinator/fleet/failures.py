"""Warnings of what is amiss at a node, short of a condition."""

from collections.abc import Iterator, Sequence

from eigenwatch.protocol.events.processes import Notice, Warned
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import IntakeStatus, Status
from eigenwatch.system.durations import show_duration
from eigenwatch.system.phrases import listed


def failure_events(
    before: Status | None, after: Status, watches: Sequence[Watch]
) -> Iterator[Warned | Notice]:
    name = after.name
    had, has = ({t.part: t.text for t in s.troubles} if s else {} for s in (before, after))
    for part in sorted(has.keys() - had.keys()):
        yield Warned(f"{name}: {has[part]}", node=name)
    for part in sorted(had.keys() - has.keys()):
        yield Notice(f"{name}: its {part} is well again", node=name)
    earlier = before.intakes if before and len(before.intakes) == len(after.intakes) else None
    for at, (watch, intake) in enumerate(zip(watches, after.intakes, strict=True)):
        said = set(_remarks(watch, earlier[at])) if earlier else set()
        for text in (text for text in _remarks(watch, intake) if text not in said):
            yield Warned(f"{name}: {text}", watch.name, name)
        if earlier and earlier[at].idle and not intake.idle:
            yield Notice(f"{name}: rows again, so it is back in the model", watch.name, name)


def _remarks(watch: Watch, intake: IntakeStatus) -> Iterator[str]:
    span = show_duration(watch.span_s or 0)
    if intake.crowded:
        yield f"more than {watch.window:,} rows came within {span}; it keeps only the latest"
    if intake.idle:
        yield f"no complete row for {span}, so it has aged out of the model"
    if intake.left_out:
        yield f"it has never had {listed(intake.left_out)}, so it is left out of the pooled model"
