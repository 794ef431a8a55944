"""A term's value at each scrape. Counters become rates a second, series by series."""

import math
from collections.abc import Mapping

import numpy as np

from eigenwatch.node.sources.prometheus.exposition import Labels
from eigenwatch.node.sources.prometheus.expressions import AGGREGATIONS, Term


class TermReader:
    def __init__(self, term: Term) -> None:
        self._term = term
        self._before: Mapping[Labels, float] = {}
        self._before_s = math.nan

    def value(self, matched: Mapping[Labels, float], counter: bool, now_s: float) -> float:
        """NaN where it is unknown."""
        counts = counter and self._term.aggregation != "count"
        values = self._rates(matched, now_s) if counts else list(matched.values())
        if values:
            with np.errstate(all="ignore"):
                return float(AGGREGATIONS[self._term.aggregation](np.array(values)))
        return 0.0 if self._term.zero_if_unmatched and not matched else math.nan

    def _rates(self, totals: Mapping[Labels, float], now_s: float) -> list[float]:
        """A new series has no rate yet. One that fell leaves the whole term unknown, and does so
        at the next scrape too, since a counter that reads 0 for a moment comes back with a leap."""
        before = self._before
        fallen = {labels for labels, total in totals.items() if total < before.get(labels, total)}
        kept = {**totals, **dict.fromkeys(fallen, math.nan)}
        span_s, self._before, self._before_s = now_s - self._before_s, kept, now_s
        return [(kept[labels] - before[labels]) / span_s for labels in kept if labels in before]
