"""Each host's past rows, from a Prometheus server's range queries."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from eigenwatch.models.arrays import Vector
from eigenwatch.models.table import Table
from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.endpoint import Endpoint, FetchError
from eigenwatch.node.sources.prometheus.expressions import Expression, Matcher, Term, evaluate
from eigenwatch.node.sources.sampling import check_interval
from eigenwatch.system.errors import EigenwatchError, InputError

TIME_COLUMN = "scraped at"
"""In a saved history. No selector has this name."""
MAX_POINTS = 10_000_000
"""For each host."""
_PAGE_POINTS = 2_000
"""A server refuses over 11,000 for a series, and limits the samples that one query loads."""
_MAX_ANSWER_BYTES = 512 << 20
_LOOKBACK_S = 300
"""As far as Prometheus itself looks for a series' last sample."""


@dataclass(frozen=True, slots=True)
class RangeQueries:
    endpoint: Endpoint
    by: str
    """The label that names a host."""
    matchers: tuple[Matcher, ...]
    start_s: float
    end_s: float
    interval_s: float

    def __post_init__(self) -> None:
        check_interval(self.interval_s)
        if not (self.by.isascii() and self.by.isidentifier()):
            raise InputError(f"--by takes the name of a label, such as instance, not {self.by!r}")
        if not 0 < self.end_s - self.start_s <= MAX_POINTS * self.interval_s:
            raise InputError(f"--since must be before --until, by at most {MAX_POINTS:,} intervals")

    def save(
        self,
        fields: Sequence[str],
        definitions: Mapping[str, Expression],
        path: Path,
        log: Callable[[str], None],
    ) -> None:
        """As one Parquet table, in which the column `by` names each row's host."""
        schema = pa.schema(
            dict.fromkeys((*fields, TIME_COLUMN), pa.float64()) | {self.by: pa.string()}
        )
        rows = 0
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for host, table in self._tables(fields, definitions, log):
                rows += (count := len(table[TIME_COLUMN]))
                writer.write(pa.record_batch({**table, self.by: [host] * count}, schema))
        if not rows:
            raise InputError(f"{self.endpoint.name} has no such series in that time")

    def _tables(
        self,
        fields: Sequence[str],
        definitions: Mapping[str, Expression],
        log: Callable[[str], None],
    ) -> Iterator[tuple[str, Table]]:
        """A host and some of its rows, oldest first. A host has none while it gives no metric."""
        span = {"start": self.start_s, "end": self.end_s}
        metrics = set(self._ask("label/__name__/values", **span))
        types = {name: about[0]["type"] for name, about in self._ask("metadata").items() if about}
        expressions = columns.resolve(fields, definitions, metrics)
        terms = columns.all_terms(expressions)
        absent = {term: np.array([1.0 if term.metric in metrics else math.nan]) for term in terms}
        for field, expression in expressions.items():
            lacking = [t for t in columns.all_terms({field: expression}) if t.metric not in metrics]
            if lacking and np.isnan(evaluate(expression, absent)[0]):
                lack = columns.no_such_metric(lacking[0].metric, metrics)
                raise InputError(f"at {self.endpoint.name} in that time {lack}")
        for term in terms:
            if term.matchers and term.metric in metrics:
                series = self._ask("series", **span, **{"match[]": self._select(term, False)})
                if not any(map(term.accepts, series)):
                    log(columns.no_such_series(term, series))
        queries = {term: self._query(term, columns.is_counter(term, types)) for term in terms}
        for times_s in self._pages():
            values = {term: self._range(query, times_s) for term, query in queries.items()}
            for host in sorted({host for of_term in values.values() for host in of_term}):
                own = {term: values[term][host] for term in terms}
                seen = ~np.isnan(list(own.values())).all(axis=0)
                table = {field: evaluate(each, own)[seen] for field, each in expressions.items()}
                yield host, table | {TIME_COLUMN: times_s[seen]}

    def _pages(self) -> Iterator[Vector]:
        """On whole multiples of the interval, so that a second replay sees the same rows."""
        first = math.ceil(self.start_s / self.interval_s)
        end = math.floor(self.end_s / self.interval_s) + 1
        for start in range(first, end, _PAGE_POINTS):
            yield (
                np.arange(start, min(start + _PAGE_POINTS, end), dtype=np.float64) * self.interval_s
            )

    def _select(self, term: Term, matched: bool = True) -> str:
        return replace(term, matchers=self.matchers + (term.matchers if matched else ())).selector

    def _query(self, term: Term, counter: bool) -> str:
        """What `TermReader` computes, in PromQL, so that one series for each host travels."""
        chosen, count = self._select(term), f"count by ({self.by})"
        query = f"{term.aggregation} by ({self.by}) ({chosen})"
        if counter and term.aggregation != "count":
            last, lately = f"{chosen}[{_LOOKBACK_S}s]", f"{chosen}[{self.interval_s * 3e3:.0f}ms]"
            query = (
                f"{term.aggregation} by ({self.by}) (irate({last}) and {chosen})"
                f" unless {count} (idelta({last}) < 0 or resets({lately}) > 0)"
            )
        if term.zero_if_unmatched and term.matchers:
            query += f" or (0 * {count} ({self._select(term, False)}) unless {count} ({chosen}))"
        return query

    def _range(self, query: str, times_s: Vector) -> dict[str, Vector]:
        span = {"start": times_s[0], "end": times_s[-1], "step": self.interval_s}
        values: dict[str, Vector] = defaultdict(partial(np.full, len(times_s), math.nan))
        for series in self._ask("query_range", query=query, **span)["result"]:
            if self.by not in series["metric"]:
                raise InputError(f"some series have no label {self.by!r}: see --by and --match")
            when_s, seen = np.array(series["values"], float).T
            at = np.rint((when_s - times_s[0]) / self.interval_s).astype(int)
            values[series["metric"][self.by]][at] = seen
        return values

    def _ask(self, route: str, **query: object) -> Any:
        server = f"the Prometheus server at {self.endpoint.name}"
        try:
            answer = self.endpoint.get(
                "application/json", _MAX_ANSWER_BYTES, f"/api/v1/{route}", **query
            )
        except FetchError as error:
            raise EigenwatchError(f"cannot read {server}: {error}") from error
        try:
            said = json.loads(answer.body)
            if said["status"] == "success":
                return said["data"]
            cause = " ".join(said["error"].split())[:300]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.endpoint.name} is no Prometheus server: "
                f"/api/v1/{route} gives no result (HTTP {answer.status})"
            ) from None
        raise InputError(f"{server} refused: {cause}")
