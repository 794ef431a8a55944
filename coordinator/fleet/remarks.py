"""What is said of the nodes' statuses, short of a condition: warnings, and advice."""

from collections.abc import Iterator, Mapping, Sequence

from eigenwatch.coordinator.fleet.member import Member
from eigenwatch.models.transforms import describe
from eigenwatch.protocol.events import Event, Notice, Warned
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.protocol.tree import IntakeStatus, Status
from eigenwatch.system.phrases import listed
from eigenwatch.system.times import show_duration


def remarks(before: Status | None, after: Status, watches: Sequence[Watch]) -> Iterator[Event]:
    name = after.name
    had, has = ({t.part: t.text for t in s.troubles} if s else {} for s in (before, after))
    for part in sorted(has.keys() - had.keys()):
        yield Warned(f"{name}: {has[part]}", node=name)
    for part in sorted(had.keys() - has.keys()):
        yield Notice(f"{name}: its {part} is well again", node=name)
    earlier = before.intakes if before and len(before.intakes) == len(after.intakes) else None
    for at, (watch, intake) in enumerate(zip(watches, after.intakes, strict=True)):
        said = set(_amiss(watch, earlier[at])) if earlier else set()
        for text in (text for text in _amiss(watch, intake) if text not in said):
            yield Warned(f"{name}: {text}", watch.name, name)
        if earlier and earlier[at].idle and not intake.idle:
            yield Notice(f"{name}: rows again, so it is back in the model", watch.name, name)


def advice(members: Mapping[str, Member], said: set[tuple[str, str]], watch: str) -> list[Notice]:
    """For each column that is not yet `said`, what the first node to find fault suggests."""
    news = []
    for _, member in sorted(members.items()):
        for suggestion in member.intakes[watch].suggestions if watch in member.intakes else ():
            if (watch, suggestion.column) not in said:
                said.add((watch, suggestion.column))
                news.append(suggestion)
    return [Notice(text, watch) for text in describe(news)]


def _amiss(watch: Watch, intake: IntakeStatus) -> Iterator[str]:
    span = show_duration(watch.span_s or 0)
    if intake.crowded:
        yield f"more than {watch.window:,} rows came within {span}; it keeps only the latest"
    if intake.idle:
        yield f"no complete row for {span}, so it has aged out of the model"
    if intake.left_out:
        yield f"it has never had {listed(intake.left_out)}, so it is left out of the pooled model"
