"""The series that one selector picks, followed from scrape to scrape, with counters as rates."""

import math
import time
from dataclasses import dataclass

from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.exposition import Exposition, read_labels
from eigenwatch.node.sources.prometheus.expressions import Labels, Selector, Series, less_bound


@dataclass(slots=True)
class _Reading:
    value: float
    stamp_s: float
    """The sample's own time, or NaN."""
    seen_s: float
    rate: float | None = None
    """None for a new series, and NaN where it cannot be known."""
    peak: float = 0.0
    """What a counter that now reads 0 has fallen from."""

    def follow(self, value: float, stamp_s: float, now_s: float) -> "_Reading":
        """A fall leaves the rate unknown, at the next scrape too, and again if the counter leaps
        from 0 back to where it was. A sample that is served again keeps its rate for a while.
        """
        span_s = stamp_s - self.stamp_s
        if span_s == 0 and now_s - self.seen_s <= columns.LOOKBACK_S:
            return self
        if span_s == 0:
            return _Reading(self.value, stamp_s, self.seen_s, math.nan, self.peak)
        span_s = now_s - self.seen_s if math.isnan(span_s) else span_s
        peak = 0.0 if value else self.peak or self.value
        value = math.nan if value < self.value else value
        known = span_s > 0 and not 0 < self.peak <= value
        rate = (value - self.value) / span_s if known else math.nan
        return _Reading(value, stamp_s, now_s, rate, peak)


class SelectedSeries:
    """One scrape's. It changes nothing of the one before, so a scrape can still be refused."""

    def __init__(
        self, selector: Selector, page: Exposition, now_s: float, before: "SelectedSeries | None"
    ) -> None:
        """Raises ValueError."""
        self._now_s, self._asked_s = now_s, page.asked_s
        self._counter = columns.is_counter(selector, page.types)
        self.readings: dict[Labels, _Reading] = {}
        self._picked: dict[str, Labels | None] = {}
        """Each series' labels, by how the page spells them. None for one that is not picked."""
        spellings = before._picked if before else {}
        known = before.readings if before and before._counter and self._counter else {}
        new: dict[Labels, _Reading] = {}
        for text, value, stamp_s in page.samples(selector.metric):
            labels = spellings[text] if text in spellings else _picked(selector, text)
            self._picked[text] = labels
            if labels is not None and labels not in self.readings:  # Prometheus too keeps the first
                if old := known.get(labels):
                    self.readings[labels] = old.follow(value, stamp_s, now_s)
                else:
                    self.readings[labels] = new[labels] = _Reading(value, stamp_s, now_s)
        if new and before and self._counter:
            births, ended_s = page.samples(columns.created_of(selector.metric)), time.time()
            # Only recent births have their labels parsed: a large page has as many as series.
            born = {read_labels(t) for t, at_s, _ in births if before._asked_s <= at_s <= ended_s}
            for risen in (new[labels] for labels in new if less_bound(labels) in born):
                risen.rate = risen.value / (now_s - before._now_s)

    def values(self) -> Series | None:
        """None if it is unknown: if one counter's rate is, or none has a rate yet."""
        if not self._counter:
            return {labels: reading.value for labels, reading in self.readings.items()}
        rates = {labels: r.rate for labels, r in self.readings.items() if r.rate is not None}
        unknown = any(map(math.isnan, rates.values())) or (self.readings and not rates)
        return None if unknown else rates


def _picked(selector: Selector, text: str) -> Labels | None:
    return labels if selector.accepts(dict(labels := read_labels(text))) else None
