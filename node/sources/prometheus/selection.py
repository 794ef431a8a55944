"""The series that one selector picks, followed from scrape to scrape, with counters as rates."""

import math
import time
from dataclasses import dataclass

from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.exposition import Exposition, read_labels
from eigenwatch.node.sources.prometheus.expressions import Selector
from eigenwatch.node.sources.prometheus.vectors import Labels, Series, less_bound


@dataclass(slots=True)
class _Reading:
    labels: Labels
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
            return _Reading(self.labels, self.value, stamp_s, self.seen_s, math.nan, self.peak)
        span_s = now_s - self.seen_s if math.isnan(span_s) else span_s
        peak = 0.0 if value else self.peak or self.value
        value = math.nan if value < self.value else value
        known = span_s > 0 and not 0 < self.peak <= value
        rate = (value - self.value) / span_s if known else math.nan
        return _Reading(self.labels, value, stamp_s, now_s, rate, peak)


class Selection:
    """One scrape's. It changes nothing of the one before, so a scrape can still be refused."""

    def __init__(
        self, selector: Selector, page: Exposition, now_s: float, before: "Selection | None"
    ) -> None:
        """Raises ValueError."""
        self._now_s, self._asked_s = now_s, page.asked_s
        self._counter = columns.is_counter(selector, page.types)
        self._readings: dict[str, _Reading | None] = {}
        """By their labels as the page spells them. None for a series that is not picked."""
        known = before._readings if before and before._counter == self._counter else {}
        new: dict[str, _Reading] = {}
        for text, value, stamp_s in page.samples(selector.metric):
            if text in self._readings:  # Prometheus too keeps the first of two alike
                continue
            if (reading := known.get(text)) and self._counter:
                reading = reading.follow(value, stamp_s, now_s)
            elif reading:
                reading = _Reading(reading.labels, value, stamp_s, now_s)
            elif text not in known and selector.accepts(dict(labels := read_labels(text))):
                reading = new[text] = _Reading(labels, value, stamp_s, now_s)
            self._readings[text] = reading
        self.labels = [reading.labels for reading in self._readings.values() if reading]
        if new and before and self._counter:
            # A counter that seems new may only be spelt anew, or may just have risen from 0.
            gone = {r.labels: r for text, r in known.items() if r and text not in self._readings}
            births, ended_s = page.samples(columns.created_of(selector.metric)), time.time()
            # Only recent births have their labels parsed: a large page has as many as series.
            born = {read_labels(t) for t, at_s, _ in births if before._asked_s <= at_s <= ended_s}
            for text, reading in new.items():
                if old := gone.get(reading.labels):
                    self._readings[text] = old.follow(reading.value, reading.stamp_s, now_s)
                elif less_bound(reading.labels) in born:
                    reading.rate = reading.value / (now_s - before._now_s)

    def values(self) -> Series | None:
        """None if it is unknown: if one counter's rate is, or none has a rate yet."""
        readings = filter(None, reversed(self._readings.values()))  # so the first spelling wins
        if not self._counter:
            return {reading.labels: reading.value for reading in readings}
        rates = {reading.labels: reading.rate for reading in readings if reading.rate is not None}
        unknown = any(map(math.isnan, rates.values())) or (self.labels and not rates)
        return None if unknown else rates
