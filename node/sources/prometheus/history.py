"""Every host's rows for a stretch of time, from a Prometheus server's range queries."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenwatch.models.arrays import Table, Vector
from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.api import LabelSet, QueriedSeries, ServerApi, TooLarge
from eigenwatch.node.sources.prometheus.expressions import (
    Expression,
    Matcher,
    Selector,
    any_of,
    evaluate,
    selectors_of,
    spelt,
    terms_of,
)
from eigenwatch.node.sources.prometheus.queries import Queries, duration
from eigenwatch.node.sources.sampling import check_interval
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TIME

MAX_POINTS = 10_000_000
"""For each host."""
_PAGE_STEPS, _PAGE_POINTS = 2_000, 200_000
"""A server refuses over 11,000 steps, and its answer takes some 30 bytes for each point."""
HOSTS_NAMED = 100
"""A query for more is a query for all."""
_SURVEY_STEPS = 20
"""For how long what was learnt of the server is trusted."""
_SURVEY_S = 4 * columns.LOOKBACK_S
"""How far back a survey looks for samples, at least."""


def _refuse(complaint: str) -> None:
    raise InputError(complaint)


@dataclass(slots=True)
class Server:
    """Its methods block. They raise FetchError for what may pass, and else InputError."""

    api: ServerApi
    by: str
    """The label that names a host."""
    matchers: tuple[Matcher, ...]
    interval_s: float
    definitions: Mapping[str, Expression]
    queries: Mapping[str, str]
    """The columns that are PromQL of the user's own."""
    complain: Callable[[str], None] = _refuse
    """Hears why some series are left out."""
    _survey: tuple[Queries, float, float] | None = None
    """How to ask, from one time to another."""
    _most_steps: int = _PAGE_STEPS

    def __post_init__(self) -> None:
        check_interval(self.interval_s)
        if not re.fullmatch(r"[^\W\d][\w.-]*", self.by):
            raise InputError(f"--by takes the name of a label, such as instance, not {self.by!r}")
        if twice := sorted(self.queries.keys() & self.definitions.keys()):
            raise InputError(f"both --metric and --query define {twice[0]!r}")

    def check(
        self, fields: Sequence[str], start_s: float, end_s: float, log: Callable[[str], None]
    ) -> None:
        """Raises InputError if these columns cannot be had from the server in that time."""
        if not 0 < end_s - start_s <= MAX_POINTS * self.interval_s:
            raise InputError(f"--since must be before --until, by at most {MAX_POINTS:,} intervals")
        metrics = self._values_of("__name__", span_s := (start_s, end_s))
        expressions = self._resolve(fields, metrics).values()
        for expression in expressions:
            self._check_metrics(expression, metrics)
        for name in (name for name in fields if name in self.queries):
            steps_s = (math.ceil((end_s - start_s) / n) for n in (_SURVEY_STEPS, _PAGE_STEPS))
            probes = (np.arange(end_s, start_s, -step_s, dtype=float)[::-1] for step_s in steps_s)
            if not any(self._range(name, self.queries[name], at) for at in probes):
                raise InputError(f"--query {name} has no result at {self.api.name} in that time")
        self.rows([name for name in fields if name not in self.queries], np.array([end_s]))

        def hosts_of(one: Selector) -> set[str]:
            return self._values_of(self.by, span_s, one.among(self.matchers))

        whole = {Selector(one.metric) for one in selectors_of(*expressions)}
        if whole and not any(map(hosts_of, whole)):
            lack = f"no such series in that time, or no label {self.by!r}"
            raise InputError(f"{self.api.name} has {lack}")
        for one in dict(pair for each in expressions for pair in columns.unmatched(each, hosts_of)):
            if one.metric in metrics:
                match = {"match[]": Selector(one.metric, self.matchers)}
                series = self.api.ask("series", list[LabelSet], start=start_s, end=end_s, **match)
                log(columns.no_such_series(one, series))

    def pages(self, first: int, last: int, hosts: int) -> Iterator[Vector]:
        """The times of these whole multiples of the interval, as many as to ask for at once."""
        steps = min(_PAGE_STEPS, _PAGE_POINTS // max(hosts, 1) + 1)
        for step in range(first, last + 1, steps):
            yield np.arange(step, min(step + steps, last + 1), dtype=float) * self.interval_s

    def rows(
        self, fields: Sequence[str], times_s: Vector, hosts: Collection[str] | None = None
    ) -> dict[str, Table]:
        """At evenly spaced times: each field, with NaN where a host lacks it, and `TIME`.

        A host has no row where it has no fresh sample.
        """
        matchers = self.matchers + (() if hosts is None else (any_of(self.by, hosts),))
        queries = self._surveyed(times_s[0], times_s[-1], matchers)
        expressions = self._resolve(fields, queries.metrics)
        named = {term: name for name, each in expressions.items() for term in terms_of(each)}
        values: dict[object, dict[str, Vector]]
        values = {term: self._term(name, term, queries, times_s) for term, name in named.items()}
        for name in (name for name in fields if name in self.queries):
            found = self._range(name, queries.while_scraped(self.queries[name]), times_s)
            values[name] = {h: found[h] for h in self._matching(found, matchers, *times_s[[0, -1]])}
        tables: dict[str, Table] = {}
        lacked = np.full(len(times_s), math.nan)
        for host in sorted({host for of_one in values.values() for host in of_one}):
            own = {key: of_one.get(host, lacked) for key, of_one in values.items()}
            if (seen := ~np.isnan(list(own.values())).all(axis=0)).any():
                own |= {name: evaluate(each, own) for name, each in expressions.items()}
                tables[host] = {f: own[f][seen] for f in fields} | {TIME: times_s[seen]}
        return tables

    def hosts(
        self, fields: Sequence[str], at_s: float, labels: Sequence[str]
    ) -> dict[str, LabelSet]:
        """Those that have a series of any field then, each with those of the labels that it has.

        Where a host's series disagree, it is the value that sorts first.
        """
        expressions = self._resolve(fields, self._surveyed(at_s, at_s, self.matchers).metrics)
        metrics = sorted({each.metric for each in selectors_of(*expressions.values())})
        sources = [str(Selector(metric, self.matchers)) for metric in metrics]
        sources += [self.queries[name] for name in fields if name in self.queries]
        kept = ",".join(map(spelt, {self.by, *labels}))
        found: dict[str, list[LabelSet]] = defaultdict(list)
        # A query's result may have lost the labels, which the host's `up` still has.
        for source in (*sources, up := Selector("up", self.matchers)):
            query = f"count by ({kept}) ({source}\n)"
            for one in self.api.results("query", query=query, time=at_s):
                if (host := one.metric.get(self.by)) and (source is not up or host in found):
                    found[host].append(one.metric)
        return {
            host: {k: min(seen) for k in labels if (seen := [s[k] for s in found[host] if k in s])}
            for host in self._matching(found, self.matchers, at_s, at_s)
        }

    def history(
        self, fields: Sequence[str], start_s: float, end_s: float
    ) -> Iterator[tuple[str, Table]]:
        """Hosts and their rows, on whole multiples of the interval, so that replays are alike."""
        first, last = math.ceil(start_s / self.interval_s), math.floor(end_s / self.interval_s)
        found = False
        for times_s in self.pages(first, last, len(self.hosts(fields, end_s, ()))):
            yield from (tables := self.rows(fields, times_s)).items()
            found |= bool(tables)
        if not found:
            raise InputError(f"{self.api.name} has no such series in that time")

    def _resolve(self, fields: Sequence[str], metrics: Collection[str]) -> dict[str, Expression]:
        ours = [name for name in fields if name not in self.queries]
        return columns.resolve(ours, self.definitions, metrics)

    def _check_metrics(self, expression: Expression, metrics: Collection[str]) -> None:
        lacking = [each for each in selectors_of(expression) if each.metric not in metrics]
        values = {
            t: math.nan if {*selectors_of(t)} & {*lacking} else 1 for t in terms_of(expression)
        }
        if lacking and np.isnan(evaluate(expression, values)):
            lack = columns.no_such_metric(lacking[0].metric, [*metrics, *self.queries])
            raise InputError(f"at {self.api.name} in that time {lack}")

    def _surveyed(self, start_s: float, end_s: float, matchers: tuple[Matcher, ...]) -> Queries:
        if self._survey:
            queries, since_s, until_s = self._survey
            if queries.matchers == matchers and since_s <= start_s and end_s <= until_s:
                return queries
        self._most_steps = min(2 * self._most_steps, _PAGE_STEPS)  # it may only have been busy
        metrics = self._values_of("__name__", (start_s - _SURVEY_S, end_s))
        about = self.api.ask("metadata", dict[str, list[dict[str, object]]])
        types = {(name, str(one.get("type"))) for name, each in about.items() for one in each}

        @functools.cache
        def paces_s(metric: str) -> dict[str, float]:
            return self._paces_s(Selector(metric, matchers), end_s - start_s + _SURVEY_S, end_s)

        queries = Queries(self.by, matchers, self.interval_s, metrics, types, paces_s)
        self._survey = queries, start_s, end_s + _SURVEY_STEPS * self.interval_s
        return queries

    def _paces_s(self, selector: Selector, span_s: float, end_s: float) -> dict[str, float]:
        """From the fullest series of each job, since the scrape interval is a job's setting."""
        span, paces_s = f"[{duration(span_s)}]", {}
        fullest = f"topk by (job) (1, count_over_time({selector}{span}))"
        try:
            for one in self.api.results("query", query=fullest, time=end_s):
                labels = tuple(Matcher(name, "=", value) for name, value in one.metric.items())
                query = f"{replace(selector, matchers=labels)}{span}"
                for raw in self.api.results("query", query=query, time=end_s):
                    if len(times_s := raw.samples()[0]) > 1:
                        pace_s = float(np.median(np.diff(times_s)))
                        paces_s[one.metric.get("job", "")] = round(pace_s, 3)
        except TooLarge:
            if span_s < 2 * self.interval_s:
                raise
            return self._paces_s(selector, span_s / 2, end_s)
        return paces_s

    def _term(
        self, column: str, term: Expression, queries: Queries, times_s: Vector
    ) -> dict[str, Vector]:
        """Most hosts are served by its first query, so the others are asked only for the rest."""
        first, *others = queries.of(term)
        values = self._range(column, first, times_s)
        metric = Selector(selectors_of(term)[0].metric, queries.matchers)
        span_s = times_s[0] - _SURVEY_S, times_s[-1]
        hosts = {*values, *(self._values_of(self.by, span_s, metric) if others else ())}
        for turn in range(1, len(others) + 1):
            if lacking := [host for host in hosts if np.isnan(values[host]).any()]:
                gaps = np.flatnonzero(np.isnan([values[host] for host in lacking]).any(axis=0))
                named = (any_of(self.by, lacking),) if len(lacking) <= HOSTS_NAMED else ()
                query = replace(queries, matchers=queries.matchers + named).of(term)[turn]
                during = slice(gaps[0], gaps[-1] + 1)
                for host, found in self._range(column, query, times_s[during]).items():
                    np.copyto(known := values[host][during], found, where=np.isnan(known))
        return values

    def _matching(
        self, hosts: Collection[str], matchers: tuple[Matcher, ...], start_s: float, end_s: float
    ) -> Collection[str]:
        """A `--query` goes to the server as it is, so `--match` picks among its hosts."""
        if not (matchers and self.queries):
            return hosts
        selector = f"{{{','.join(map(str, (*matchers, Matcher(self.by, '!=', ''))))}}}"
        return self._values_of(self.by, (start_s - _SURVEY_S, end_s), selector) & {*hosts}

    def _values_of(self, label: str, span_s: tuple[float, float], among: object = "") -> set[str]:
        asked = {"start": span_s[0], "end": span_s[1], **({"match[]": among} if among else {})}
        return {*(self.api.ask(f"label/{label}/values", set[str] | None, **asked) or ())}

    def _range(self, column: str, query: str, times_s: Vector) -> dict[str, Vector]:
        step_s = round(times_s[1] - times_s[0], 3) if len(times_s) > 1 else self.interval_s
        values: dict[str, Vector] = defaultdict(lambda: np.full(len(times_s), math.nan))
        counts: dict[str, Vector] = defaultdict(lambda: np.zeros(len(times_s)))
        for series in self._answers(query, times_s, step_s):
            if not (host := series.metric.get(self.by)):
                lack = f"some series of {column} have no label {self.by!r}"
                self.complain(f"{lack}: see --by and --match")
                continue
            when_s, seen = series.samples()
            at = np.rint((when_s - times_s[0]) / step_s).astype(int).clip(0, len(times_s) - 1)
            counts[host][at] += 1
            values[host][at] = np.where(counts[host][at] > 1, math.nan, seen)
        if (most := max((int(each.max()) for each in counts.values()), default=0)) > 1:
            self.complain(f"{column} has no value: {columns.not_one_series(most)}")
        return values

    def _answers(self, query: str, times_s: Vector, step_s: float) -> list[QueriedSeries]:
        """In as many steps at a time as the server will take."""
        found: list[QueriedSeries] = []
        while len(times_s):
            page = times_s[: self._most_steps]
            # The server counts in milliseconds, and might drop a last step that it had rounded.
            span = {"start": f"{page[0]:.3f}", "end": f"{page[-1] + step_s / 4:.3f}"}
            try:
                found += self.api.results("query_range", query=query, step=step_s, **span)
                times_s = times_s[len(page) :]
            except TooLarge:
                if len(page) == 1:
                    raise
                self._most_steps = len(page) // 2
        return found
