"""Every host's rows for a stretch of time, from a Prometheus server's range queries."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from eigenwatch.models.arrays import Vector
from eigenwatch.models.table import Table
from eigenwatch.node.sources.prometheus import api, columns
from eigenwatch.node.sources.prometheus.endpoint import Endpoint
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

TIME_COLUMN = "scraped at"
"""No selector has this name."""
MAX_POINTS = 10_000_000
"""For each host."""
_PAGE_STEPS, _PAGE_POINTS = 2_000, 500_000
"""A server refuses over 11,000 steps, and its answer takes some 30 bytes for each point."""
_SURVEY_STEPS = 20
"""For how long what was learnt of the server is trusted."""
_SURVEY_S = 4 * columns.LOOKBACK_S
"""How far back a survey looks for samples, at least."""


@dataclass(frozen=True, slots=True)
class _Survey:
    """How to ask for some columns during some time."""

    asked: object
    start_s: float
    end_s: float
    queries: Queries
    expressions: dict[str, Expression]
    """Of the columns that are no `--query`."""


@dataclass(slots=True)
class Server:
    """Its methods block. They raise FetchError for what may pass, and else InputError."""

    endpoint: Endpoint
    by: str
    """The label that names a host."""
    matchers: tuple[Matcher, ...]
    interval_s: float
    definitions: Mapping[str, Expression]
    queries: Mapping[str, str]
    """The columns that are PromQL of the user's own."""
    complaints: dict[str, None] = field(default_factory=dict)
    """Why some series were left out of the latest `rows`."""
    _survey: _Survey | None = None
    _most_steps: int = _PAGE_STEPS

    def __post_init__(self) -> None:
        check_interval(self.interval_s)
        if not re.fullmatch(r"[^\W\d][\w.-]*", self.by):
            raise InputError(f"--by takes the name of a label, such as instance, not {self.by!r}")
        if twice := sorted(self.queries.keys() & self.definitions.keys()):
            raise InputError(f"both --metric and --query define {twice[0]!r}")

    @property
    def name(self) -> str:
        return self.endpoint.name

    def check(
        self, fields: Sequence[str], start_s: float, end_s: float, log: Callable[[str], None]
    ) -> None:
        """Raises InputError if these columns cannot be had from the server in that time."""
        if not 0 < end_s - start_s <= MAX_POINTS * self.interval_s:
            raise InputError(f"--since must be before --until, by at most {MAX_POINTS:,} intervals")
        span, self.complaints = {"start": start_s, "end": end_s}, {}
        metrics = api.ask(self.endpoint, "label/__name__/values", set[str], **span)
        expressions = self._resolve(fields, metrics)
        for expression in expressions.values():
            self._check_metrics(expression, metrics)
        for name in (name for name in fields if name in self.queries):
            steps_s = (math.ceil((end_s - start_s) / n) for n in (_SURVEY_STEPS, _PAGE_STEPS))
            probes = (np.arange(end_s, start_s, -step_s, dtype=float)[::-1] for step_s in steps_s)
            if not any(
                self._range(name, self.queries[name], at) or self.complaints for at in probes
            ):
                raise InputError(f"--query {name} has no result at {self.name} in that time")
        survey = self._surveyed(fields, end_s, end_s, self.matchers)
        self._columns(survey, (), np.array([end_s]))
        if self.complaints:
            raise InputError(next(iter(self.complaints)))
        whole = {Selector(s.metric, self.matchers) for s in selectors_of(expressions.values())}
        if whole and not any(self._hosts_of(each, **span) for each in whole):
            raise InputError(
                f"{self.name} has no such series in that time, or no label {self.by!r}"
            )
        doubted = [one for each in expressions.values() for one in columns.needed(each)]
        for one, label in (p for each in expressions.values() for p in columns.needed_labels(each)):
            labelled = Selector(one.metric, (*self.matchers, Matcher(label, "!=", "")))
            if one not in doubted and not self._hosts_of(labelled, **span):
                doubted.append(one)
        for one in dict.fromkeys(doubted):
            if one.metric in metrics and not self._hosts_of(survey.queries.select(one), **span):
                match = {"match[]": Selector(one.metric, self.matchers)}
                series = api.ask(self.endpoint, "series", list[dict[str, str]], **span, **match)
                log(columns.no_such_series(one, series))

    def rows(
        self, fields: Sequence[str], times_s: Vector, hosts: Collection[str] | None = None
    ) -> dict[str, Table]:
        """At evenly spaced times: each field, with NaN where a host lacks it, and `TIME_COLUMN`.

        A host has no row where it has no fresh sample.
        """
        matchers, self.complaints = self.matchers, {}
        if hosts is not None:
            matchers += (any_of(self.by, hosts),)
        survey = self._surveyed(fields, times_s[0], times_s[-1], matchers)
        values, lacked = self._columns(survey, fields, times_s), np.full(len(times_s), math.nan)
        tables: dict[str, Table] = {}
        for host in sorted({host for of_one in values.values() for host in of_one}):
            own = {key: of_one.get(host, lacked) for key, of_one in values.items()}
            if (seen := ~np.isnan(list(own.values())).all(axis=0)).any():
                own |= {name: evaluate(each, own) for name, each in survey.expressions.items()}
                tables[host] = {f: own[f][seen] for f in fields} | {TIME_COLUMN: times_s[seen]}
        return tables

    def hosts(
        self, fields: Sequence[str], at_s: float, labels: Sequence[str]
    ) -> dict[str, dict[str, str]]:
        """Those that have a series of any field then, each with those of the labels that it has.

        Where a host's series disagree, it is the value that sorts first.
        """
        survey = self._surveyed(fields, at_s, at_s, self.matchers)
        metrics = sorted({each.metric for each in selectors_of(survey.expressions.values())})
        sources = [str(Selector(metric, self.matchers)) for metric in metrics]
        sources += [self.queries[name] for name in fields if name in self.queries]
        kept = ",".join(map(spelt, {self.by, *labels}))
        found: dict[str, list[dict[str, str]]] = defaultdict(list)
        # A query's result may have lost the labels, which the host's `up` still has.
        for source in (*sources, up := Selector("up", self.matchers)):
            query = f"count by ({kept}) ({source}\n)"
            for one in api.results(self.endpoint, "query", query=query, time=at_s):
                if (host := one.metric.get(self.by)) and (source is not up or host in found):
                    found[host].append(one.metric)
        return {
            host: {k: min(seen) for k in labels if (seen := [s[k] for s in found[host] if k in s])}
            for host in self._matching(found, self.matchers, at_s, at_s)
        }

    def save(self, fields: Sequence[str], start_s: float, end_s: float, path: Path) -> None:
        """As one Parquet table, in which the column `by` names each row's host.

        Rows fall on whole multiples of the interval, so that a second replay sees the same.
        """
        import pyarrow as pa
        import pyarrow.parquet

        kinds = dict.fromkeys((*fields, TIME_COLUMN), pa.float64()) | {self.by: pa.string()}
        schema, rows = pa.schema(kinds), 0
        first, end = math.ceil(start_s / self.interval_s), math.floor(end_s / self.interval_s) + 1
        fleet = len(self.hosts(fields, end_s, ())) or 1
        steps = min(_PAGE_STEPS, _PAGE_POINTS // fleet + 1)
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for step in range(first, end, steps):
                times_s = np.arange(step, min(step + steps, end), dtype=float) * self.interval_s
                for host, table in self.rows(fields, times_s).items():
                    rows += (count := len(table[TIME_COLUMN]))
                    writer.write(pa.record_batch({**table, self.by: [host] * count}, schema))
                if self.complaints:
                    raise InputError(next(iter(self.complaints)))
        if not rows:
            raise InputError(f"{self.name} has no such series in that time")

    def _resolve(self, fields: Sequence[str], metrics: Collection[str]) -> dict[str, Expression]:
        ours = [name for name in fields if name not in self.queries]
        return columns.resolve(ours, self.definitions, metrics)

    def _check_metrics(self, expression: Expression, metrics: Collection[str]) -> None:
        lacking = [each for each in selectors_of([expression]) if each.metric not in metrics]
        values = {
            term: np.array([math.nan if {*selectors_of([term])} & {*lacking} else 1.0])
            for term in terms_of([expression])
        }
        if lacking and np.isnan(evaluate(expression, values)[0]):
            lack = columns.no_such_metric(lacking[0].metric, [*metrics, *self.queries])
            raise InputError(f"at {self.name} in that time {lack}")

    def _surveyed(
        self, fields: Sequence[str], start_s: float, end_s: float, matchers: tuple[Matcher, ...]
    ) -> _Survey:
        asked, known = ([*fields], {**self.definitions}, [*self.queries], matchers), self._survey
        if known and known.asked == asked and known.start_s <= start_s and end_s <= known.end_s:
            return known
        self._most_steps = min(2 * self._most_steps, _PAGE_STEPS)  # it may only have been busy
        span = {"start": start_s - _SURVEY_S, "end": end_s}
        metrics = api.ask(self.endpoint, "label/__name__/values", set[str], **span)
        about = api.ask(self.endpoint, "metadata", dict[str, list[dict[str, object]]])
        types = {(name, str(one.get("type"))) for name, each in about.items() for one in each}
        expressions = self._resolve(fields, metrics)
        paces_s = {
            metric: self._paces_s(Selector(metric, matchers), end_s - span["start"], end_s)
            for metric in {"up", *(each.metric for each in selectors_of(expressions.values()))}
        }
        queries = Queries(self.by, matchers, self.interval_s, metrics, types, paces_s)
        until_s = end_s + _SURVEY_STEPS * self.interval_s
        self._survey = _Survey(asked, start_s, until_s, queries, expressions)
        return self._survey

    def _paces_s(self, selector: Selector, span_s: float, end_s: float) -> dict[str, float]:
        """From the fullest series of each job, since the scrape interval is a job's setting."""
        span, paces_s = f"[{duration(span_s)}]", {}
        fullest = f"topk by (job) (1, count_over_time({selector}{span}))"
        try:
            for one in api.results(self.endpoint, "query", query=fullest, time=end_s):
                labels = tuple(Matcher(name, "=", value) for name, value in one.metric.items())
                query = f"{replace(selector, matchers=labels)}{span}"
                for raw in api.results(self.endpoint, "query", query=query, time=end_s):
                    if len(times_s := raw.samples()[0]) > 1:
                        pace_s = float(np.median(np.diff(times_s)))
                        paces_s[one.metric.get("job", "")] = round(pace_s, 3)
        except api.TooLarge:
            if span_s < 2 * self.interval_s:
                raise
            return self._paces_s(selector, span_s / 2, end_s)
        return paces_s

    def _columns(
        self, survey: _Survey, fields: Sequence[str], times_s: Vector
    ) -> dict[object, dict[str, Vector]]:
        """Each host's values of each term, and of each of these fields that is a `--query`."""
        values: dict[object, dict[str, Vector]] = {}
        for name, expression in survey.expressions.items():
            for term in (term for term in terms_of([expression]) if term not in values):
                values[term] = self._range(name, survey.queries.of(term), times_s)
        for name in (name for name in fields if name in self.queries):
            found = self._range(name, survey.queries.while_scraped(self.queries[name]), times_s)
            hosts = self._matching(found, survey.queries.matchers, times_s[0], times_s[-1])
            values[name] = {host: found[host] for host in hosts}
        return values

    def _matching(
        self, hosts: Collection[str], matchers: tuple[Matcher, ...], start_s: float, end_s: float
    ) -> Collection[str]:
        """A `--query` goes to the server as it is, so `--match` picks among its hosts."""
        if not (matchers and self.queries):
            return hosts
        selector = f"{{{','.join(map(str, (*matchers, Matcher(self.by, '!=', ''))))}}}"
        return self._hosts_of(selector, start=start_s - _SURVEY_S, end=end_s) & {*hosts}

    def _hosts_of(self, selector: object, **span: float) -> set[str]:
        route, match = f"label/{self.by}/values", {"match[]": selector}
        return {*(api.ask(self.endpoint, route, set[str] | None, **span, **match) or ())}

    def _range(self, column: str, query: str, times_s: Vector) -> dict[str, Vector]:
        step_s = round(times_s[1] - times_s[0], 3) if len(times_s) > 1 else self.interval_s
        values: dict[str, Vector] = defaultdict(lambda: np.full(len(times_s), math.nan))
        counts: dict[str, Vector] = defaultdict(lambda: np.zeros(len(times_s)))
        for series in self._pages(query, times_s, step_s):
            if not (host := series.metric.get(self.by)):
                lack = f"some series of {column} have no label {self.by!r}: see --by and --match"
                self.complaints[lack] = None
                continue
            when_s, seen = series.samples()
            at = np.rint((when_s - times_s[0]) / step_s).astype(int).clip(0, len(times_s) - 1)
            counts[host][at] += 1
            values[host][at] = np.where(counts[host][at] > 1, math.nan, seen)
        if (most := max((int(each.max()) for each in counts.values()), default=0)) > 1:
            self.complaints[f"{column} has no value: {columns.not_one_series(most)}"] = None
        return dict(values)

    def _pages(self, query: str, times_s: Vector, step_s: float) -> list[api.Result]:
        """In as many steps at a time as the server will take."""
        found: list[api.Result] = []
        while len(times_s):
            page = times_s[: self._most_steps]
            # The server counts in milliseconds, and might drop a last step that it had rounded.
            span = {
                "start": f"{page[0]:.3f}",
                "end": f"{page[-1] + step_s / 4:.3f}",
                "step": step_s,
            }
            try:
                found += api.results(self.endpoint, "query_range", query=query, **span)
                times_s = times_s[len(page) :]
            except api.TooLarge:
                if len(page) == 1:
                    raise
                self._most_steps = len(page) // 2
        return found
