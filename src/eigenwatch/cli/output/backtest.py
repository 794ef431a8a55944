"""A backtest in plain words."""

from collections.abc import Iterator

from eigenwatch.cli.output.wording import words
from eigenwatch.protocol.events.incidents import Backtest, KnownOutage
from eigenwatch.system.durations import show_duration
from eigenwatch.system.phrases import counted

_LISTED = 10


@words.register
def _backtest(event: Backtest) -> Iterator[str]:
    yield (
        f"Caught {event.caught:,} of {counted(len(event.outages), 'known outage')} "
        f"with {counted(event.incidents, 'incident')}"
    )
    yield f"{'F1':8} {event.f1:.2f}: precision {event.precision:.2f}, recall {event.recall:.2f}"
    if (delay := event.median_delay) is not None:
        dated = isinstance(event.outages[0].start, str)
        typical = show_duration(delay) if dated else counted(round(delay), "row")
        yield f"{'delay':8} {typical} (median)"
    missed = [outage for outage in event.outages if outage.incident is None]
    for index, outage in enumerate(missed[:_LISTED]):
        yield f"{'' if index else 'missed':8} {_outage(outage)}"
    if missed[_LISTED:]:
        yield f"{'':8} and {len(missed) - _LISTED:,} more"
    for label, numbers in (("false", event.false), ("repeats", event.repeats)):
        if numbers:
            more = f" and {len(numbers) - _LISTED:,} more" if numbers[_LISTED:] else ""
            noun = "incidents" if numbers[1:] else "incident"
            yield f"{label:8} {noun} {', '.join(map(str, numbers[:_LISTED]))}{more}"
    if event.recall < event.precision or not event.incidents:
        yield "A higher --sensitivity may catch more."
    elif event.precision < event.recall:
        yield "A lower --sensitivity may page less."


def _outage(outage: KnownOutage) -> str:
    start, end = (
        at[:19].replace("T", " ") if isinstance(at, str) else f"row {at:,.0f}"
        for at in (outage.start, outage.end)
    )
    return f"{start} to {end}" + (f" on {outage.node}" if outage.node else "")
