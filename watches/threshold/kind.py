"""A threshold watch as people meet it: in words, charts and metrics."""

from collections.abc import Iterator
from pathlib import Path

from eigenwatch.protocol.events import Event, to_json
from eigenwatch.watches.base import Family, Kind, Plot, Told
from eigenwatch.watches.threshold.options import ThresholdOptions
from eigenwatch.watches.threshold.watch import Verdict


class Threshold(Kind):
    options = ThresholdOptions
    listed = (Verdict,)
    panel = Path(__file__).parent / "static" / "panel.js"

    def words(self, event: Event) -> Iterator[str]:
        if not isinstance(event, Verdict):
            return
        if event.cause == "seed":
            side = "is above" if event.above else "is not above"
        else:
            side = "is now above" if event.above else "is no longer above"
        value = "infinite" if event.value is None else f"about {event.value:.4g}"
        because = ", because the nodes changed" if event.cause == "membership" else ""
        named = "" if event.watch in event.subject else f"{event.watch}: "
        yield f"Verdict: {named}{event.subject} {side} {event.threshold:g} ({value}){because}"

    def gist(self, answer: Event) -> str | None:
        if not isinstance(answer, Verdict):
            return None
        return f"{'above' if answer.above else 'below'} its threshold"

    def plot(self, event: Event) -> Plot | None:
        if not isinstance(event, Verdict):
            return None
        return Plot(
            {"verdict": to_json(event)},
            {"verdicts": {"above": event.above}},
            {"change_count": int(event.cause != "seed")},
            ["verdict", event.subject, event.threshold],
        )

    def metrics(self, told: Told) -> Iterator[Family]:
        above = [(watch, verdict.above) for watch, verdict in told.answers(Verdict).items()]
        yield "above_threshold", "The verdict: 1 while above.", "watch", above
