"""A term as one query that a server answers for every host: what a node computes, in PromQL."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.expressions import (
    Aggregate,
    Expression,
    Grouping,
    Matcher,
    Operation,
    Quantile,
    Selector,
    Term,
    any_of,
    selectors_of,
    spelt,
    zero_if_unmatched,
)

_JITTER = 1.1
"""How late a scrape may be, as a multiple of its interval. Prometheus allows the same."""


def duration(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"


@dataclass(frozen=True, slots=True)
class Queries:
    by: str
    matchers: tuple[Matcher, ...]
    interval_s: float
    metrics: Collection[str]
    types: Collection[tuple[str, str]]
    paces_s: Mapping[str, Mapping[str, float]]
    """For each metric, the interval at which each job is scraped."""

    def of(self, term: Term) -> str:
        """A rate spans the whole step. A range that lacks a sample would be extrapolated, so there
        the last two samples serve, as they do where scrapes are further apart than steps.
        """
        whole = Aggregate("sum", term) if isinstance(term, Selector) else term
        selectors, on = selectors_of([term]), f"on ({spelt(self.by)})"
        counters = [each for each in selectors if columns.is_counter(each, self.types)]
        query = self._spell(whole, self._last_rate)
        if counters and all(self._pace_s(counter) for counter in counters):
            full = "".join(f" and {on} {self._hosts(self._is_full(c))}" for c in counters)
            query = f"({self._spell(whole, self._step_rate)}{full} or {on} {query})"
        for selector in selectors:
            query += f" and {on} {self._fresh(selector)}"
        for counter in counters:  # a scrape further back, for the leap after a moment at 0
            falls = f"resets({self.select(counter)}[{duration(1.5 * self._reach_s(counter))}]) > 0"
            query += f" unless {on} {self._hosts(falls)}"
        if zero_if_unmatched(term) and selectors[0].matchers:
            of_metric = self._fresh(Selector(selectors[0].metric))
            query += f" or {on} (0 * {of_metric} unless {self._fresh(selectors[0])})"
        return query

    def while_scraped(self, query: str) -> str:
        stale = f"{self._hosts(self.select(Selector('up')))} unless {self._fresh(Selector('up'))}"
        return f"({query}\n) unless on ({spelt(self.by)}) ({stale})"  # it may end in a comment

    def select(self, selector: Selector) -> str:
        return str(replace(selector, matchers=self.matchers + selector.matchers))

    def _hosts(self, query: str) -> str:
        return f"count by ({spelt(self.by)}) ({query})"

    def _fresh(self, selector: Selector) -> str:
        """The hosts with a recent sample. After an outage of its own, a server repeats old ones."""
        paces_s = self.paces_s[selector.metric]
        ranges_s = {selector: self.interval_s if paces_s else self._reach_s(selector)}
        for pace_s in {pace_s for pace_s in paces_s.values() if pace_s * _JITTER > self.interval_s}:
            jobs = any_of("job", (job for job in paces_s if paces_s[job] == pace_s))
            ranges_s[replace(selector, matchers=(*selector.matchers, jobs))] = pace_s * _JITTER
        counts = (f"count_over_time({self.select(s)}[{duration(r)}])" for s, r in ranges_s.items())
        return f"({' or '.join(map(self._hosts, counts))})"

    def _spell(self, expression: Expression, rate: Callable[[Selector], str]) -> str:
        match expression:
            case Selector() if columns.is_counter(expression, self.types):
                return self._with_births(expression, rate(expression))
            case Selector():
                return self.select(expression)
            case Aggregate(name, inner, grouping):
                return (
                    f"{name} {self._apart(grouping, 'by', 'without')} ({self._spell(inner, rate)})"
                )
            case Quantile(fraction, inner):
                return f"histogram_quantile({fraction}, {self._spell(inner, rate)})"
            case Operation(sign, left, right, grouping):
                if grouping != Grouping(without=True):
                    sign += f" {self._apart(grouping, 'on', 'ignoring')}"
                return f"({self._spell(left, rate)} {sign} {self._spell(right, rate)})"
        return f"({expression})"

    def _apart(self, grouping: Grouping, keeping: str, dropping: str) -> str:
        """Whatever else it pools, it keeps hosts apart."""
        labels = grouping.labels - {self.by} if grouping.without else grouping.labels | {self.by}
        return (
            f"{dropping if grouping.without else keeping} ({','.join(map(spelt, sorted(labels)))})"
        )

    def _pace_s(self, counter: Selector) -> float:
        """The slowest at which a step holds more than one rise, or 0."""
        paces_s = self.paces_s[counter.metric].values()
        return max((pace_s for pace_s in paces_s if pace_s * _JITTER < self.interval_s), default=0)

    def _reach_s(self, counter: Selector) -> float:
        """Far enough back for a step, and for two samples of the slowest job."""
        slowest_s = max(self.paces_s[counter.metric].values(), default=columns.LOOKBACK_S)
        return (max(self.interval_s, slowest_s) + slowest_s) * _JITTER

    def _step(self, counter: Selector) -> tuple[int, float]:
        """How many samples span a step, with the one before it; and a range that holds so many."""
        samples = math.ceil(self.interval_s / self._pace_s(counter) - 0.01) + 1
        return samples, round(samples * self._pace_s(counter) - 0.001, 3)  # some hold both ends

    def _is_full(self, counter: Selector) -> str:
        samples, range_s = self._step(counter)
        return f"count_over_time({self.select(counter)}[{duration(range_s)}]) >= {samples}"

    def _step_rate(self, counter: Selector) -> str:
        """Not `rate`, which understates a counter that is near 0."""
        range_s = self._step(counter)[1]
        return f"(delta({self.select(counter)}[{duration(range_s)}]) / {range_s})"

    def _last_rate(self, counter: Selector) -> str:
        return f"irate({self.select(counter)}[{duration(self._reach_s(counter))}])"

    def _with_births(self, counter: Selector, rate: str) -> str:
        if (created := columns.created_of(counter.metric)) not in self.metrics:
            return rate
        chosen, step_s = (
            self.select(counter),
            max([self.interval_s, *self.paces_s[counter.metric].values()]),
        )
        young = f"{self.select(Selector(created))} > time() - {step_s + self._reach_s(counter)}"
        new = f"{chosen} unless {chosen} offset {duration(step_s)}"
        return f"(({new} and ignoring (le) {young}) / {step_s} or {rate})"
