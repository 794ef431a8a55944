"""A term as queries that a server answers for every host: what a node computes, in PromQL."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from eigenwatch.node.sources.prometheus import columns, expressions
from eigenwatch.node.sources.prometheus.expressions import Call, Expression, Matcher, Selector

_JITTER = 1.1
"""How late a scrape may be, as a multiple of its interval. Prometheus allows the same."""


def duration(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"


@dataclass(frozen=True, slots=True)
class Queries:
    """Arithmetic on every series costs a server as much as reading it, so it follows a sum."""

    by: str
    matchers: tuple[Matcher, ...]
    interval_s: float
    metrics: Collection[str]
    types: Collection[tuple[str, str]]
    paces_s: Callable[[str], Mapping[str, float]]
    """For a metric, the interval at which each job is scraped."""

    def of(self, term: Expression) -> list[str]:
        """Each serves where those before it leave a gap.

        A rate spans the whole step. A range that lacks a sample would be extrapolated, so there
        the last two samples serve, as they do where scrapes are further apart than steps.
        """
        selectors, on = expressions.selectors_of(term), f"on ({expressions.spelt(self.by)})"
        counters = [each for each in selectors if columns.is_counter(each, self.types)]
        queries = []
        for whole_step in (True, False) if counters and all(map(self._step, counters)) else [False]:
            query = self._spell(expressions.summed(term), whole_step)
            for one in selectors:
                sampled = self._full(one) if whole_step and one in counters else self._fresh(one)
                query += f" and {on} ({sampled})"
            for one in counters:  # a scrape further back, for the leap after a moment at 0
                falls = f"resets({self.select(one, 1.5 * self._reach_s(one))}) > 0"
                query += f" unless {on} ({falls})"
            queries.append(query)
        if expressions.zero_if_unmatched(term) and (one := selectors[0]).matchers:
            queries.append(f"0 * ({self._fresh(Selector(one.metric))}) unless ({self._fresh(one)})")
        return queries

    def while_scraped(self, query: str) -> str:
        up, on = Selector("up"), f"on ({expressions.spelt(self.by)})"
        stale = f"{self.select(up)} unless {on} ({self._fresh(up)})"
        return f"({query}\n) unless {on} ({stale})"  # it may end in a comment

    def select(self, selector: Selector, range_s: float = 0) -> str:
        chosen = selector.among(self.matchers)
        return f"{chosen}[{duration(range_s)}]" if range_s else str(chosen)

    def _spell(self, expression: Expression, whole_step: bool) -> str:
        match expression:
            case Selector():
                return self._read(expression, whole_step)
            case Call("histogram_quantile", (fraction, inner)):
                return f"histogram_quantile({fraction}, {self._spell(inner, whole_step)})"
            case Call(name, (inner,)):
                name += f" {self._apart(expression, 'by', 'without')} "
                if isinstance(inner, Selector):
                    return self._read(inner, whole_step, name)
                return f"{name}({self._spell(inner, whole_step)})"
            case Call(sign, (left, right), labels, without):
                if labels or not without:
                    sign += f" {self._apart(expression, 'on', 'ignoring')}"
                return f"({self._spell(left, whole_step)} {sign} {self._spell(right, whole_step)})"
        return f"({expression})"

    def _apart(self, call: Call, keeping: str, dropping: str) -> str:
        """Whatever else it pools, it keeps hosts apart."""
        labels = call.labels - {self.by} if call.without else call.labels | {self.by}
        listed = ",".join(map(expressions.spelt, sorted(labels)))
        return f"{dropping if call.without else keeping} ({listed})"

    def _read(self, selector: Selector, whole_step: bool, aggregate: str = "") -> str:
        """A counter's whole step is not by `rate`, which understates one that is near 0."""
        chosen = self.select(selector)
        if not columns.is_counter(selector, self.types):
            return f"{aggregate}({chosen})"
        rise, span_s = f"irate({self.select(selector, self._reach_s(selector))})", 1.0
        if whole_step:
            rise = f"delta({self.select(selector, span_s := self._step(selector))})"
        if (created := columns.created_of(selector.metric)) in self.metrics:
            step_s = max([self.interval_s, *self.paces_s(selector.metric).values()])
            young = (
                f"{self.select(Selector(created))} > time() - {step_s + self._reach_s(selector)}"
            )
            new = f"{chosen} unless {chosen} offset {duration(step_s)}"
            rise = f"({new} and ignoring (le) {young}) * {span_s / step_s} or {rise}"
        return f"({aggregate}({rise}) / {span_s})" if whole_step else f"{aggregate}({rise})"

    def _reach_s(self, counter: Selector) -> float:
        """Far enough back for a step, and for two samples of the slowest job."""
        slowest_s = max(self.paces_s(counter.metric).values(), default=columns.LOOKBACK_S)
        return (max(self.interval_s, slowest_s) + slowest_s) * _JITTER

    def _step(self, counter: Selector) -> float:
        """A range that holds a step's samples and the one before. 0 if a step holds one rise."""
        quick_s = [
            p for p in self.paces_s(counter.metric).values() if p * _JITTER < self.interval_s
        ]
        if not quick_s:
            return 0
        samples = math.ceil(self.interval_s / max(quick_s) - 0.01) + 1
        return round(samples * max(quick_s) - 0.001, 3)  # some servers hold both its ends

    def _full(self, counter: Selector) -> str:
        """The hosts that lack no sample of that range."""
        range_s = self._step(counter)
        return " or ".join(
            f"{self._samples(jobs, range_s)} >= {math.floor((range_s + 0.002) / pace_s)}"
            for jobs, pace_s in self._by_pace(counter).items()
            if pace_s * _JITTER < self.interval_s
        )

    def _fresh(self, selector: Selector) -> str:
        """The hosts with a recent sample. After an outage of its own, a server repeats old ones."""
        paces_s = self._by_pace(selector)
        ranges_s = {selector: self.interval_s if paces_s else self._reach_s(selector)}
        ranges_s |= {
            jobs: p * _JITTER for jobs, p in paces_s.items() if p * _JITTER > self.interval_s
        }
        return " or ".join(map(self._samples, ranges_s, ranges_s.values()))

    def _by_pace(self, selector: Selector) -> dict[Selector, float]:
        """Narrowed to the jobs of each pace, if they differ."""
        paces_s, narrowed = self.paces_s(selector.metric), {}
        for pace_s in {*paces_s.values()}:
            jobs = [job for job in paces_s if paces_s[job] == pace_s]
            among = (expressions.any_of("job", jobs),) if len(jobs) < len(paces_s) else ()
            narrowed[selector.among(among)] = pace_s
        return narrowed

    def _samples(self, selector: Selector, range_s: float) -> str:
        counts = f"count_over_time({self.select(selector, range_s)})"
        return f"max by ({expressions.spelt(self.by)}) ({counts})"
