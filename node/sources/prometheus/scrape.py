"""`--source http://HOST:PORT/metrics`: one row for each scrape of an exporter."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.endpoint import Endpoint, FetchError
from eigenwatch.node.sources.prometheus.exposition import Exposition
from eigenwatch.node.sources.prometheus.expressions import Expression, Term, evaluate
from eigenwatch.node.sources.prometheus.rates import TermReader
from eigenwatch.node.sources.sampling import SampledSource

MAX_SCRAPE_BYTES = 64 << 20
_FAILURES_TOLD = 3
"""The coordinator hears of so many in a row. One missed scrape is worth only a line of log."""
_ACCEPT = "text/plain;version=0.0.4,application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1"


class ExporterSource(SampledSource):
    """A failed scrape gives an incomplete row, so that the node counts it and carries on."""

    def __init__(
        self, url: str, scraping: Scraping, interval_s: float, log: Callable[[str], None]
    ) -> None:
        super().__init__(interval_s)
        self._endpoint = Endpoint(url, scraping)
        self._definitions = columns.read_definitions(scraping.metrics)
        self._log = log
        self._logged, self._failures = "", 0
        self._readers: dict[Term, TermReader] = {}
        self._explained: set[Term] = set()

    def check(self, field: str) -> None:
        columns.resolve([field], self._definitions, ())

    def sample(self, fields: Sequence[str], now_s: float) -> tuple[dict[str, float], str]:
        try:
            exposition = self._scrape()
            expressions = columns.resolve(fields, self._definitions, exposition.metrics)
            row, trouble = self._row(expressions, exposition, now_s)
        except FetchError as error:
            row, trouble = {}, f"the exporter at {self._endpoint.name} is down: {error}"
        if trouble != self._logged:
            self._log(trouble or f"the exporter at {self._endpoint.name} gives rows again")
            self._logged = trouble
        self._failures = self._failures + 1 if trouble else 0
        return row, trouble if self._failures >= _FAILURES_TOLD else ""

    def _scrape(self) -> Exposition:
        answer = self._endpoint.get(_ACCEPT, MAX_SCRAPE_BYTES)
        if answer.status != 200:
            raise FetchError(f"HTTP {answer.status}")
        text = answer.body.decode("utf-8-sig", "replace")
        if text.lstrip().startswith(("<", "{")):
            raise FetchError("it gives a page, not metrics; most exporters have them at /metrics")
        return Exposition(text, answer.content_type)

    def _row(
        self, expressions: Mapping[str, Expression], exposition: Exposition, now_s: float
    ) -> tuple[dict[str, float], str]:
        """The row, and what is wrong if a column lacks its metric."""
        terms = columns.all_terms(expressions)
        try:
            series = exposition.series({term.metric for term in terms})
        except (ValueError, IndexError, OverflowError) as error:
            raise FetchError(f"its text cannot be read: {error!r:.100}") from error
        self._readers = {term: self._readers.get(term) or TermReader(term) for term in terms}
        values = {}
        for term, reader in self._readers.items():
            matched = {k: v for k, v in series[term.metric].items() if term.accepts(dict(k))}
            value = reader.value(matched, columns.is_counter(term, exposition.types), now_s)
            declared = exposition.declares(term.metric)
            values[term] = np.array([value if declared else math.nan])
            if declared and not matched and term not in self._explained:
                self._explained.add(term)
                self._log(columns.no_such_series(term, [*map(dict, series[term.metric])]))
        row = {field: float(evaluate(each, values)[0]) for field, each in expressions.items()}
        empty = {field: each for field, each in expressions.items() if math.isnan(row[field])}
        for term in columns.all_terms(empty):
            if not exposition.declares(term.metric):
                lack = columns.no_such_metric(term.metric, exposition.metrics)
                return row, f"at {self._endpoint.name} {lack}"
        return row, ""
