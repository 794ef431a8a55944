"""`--source http://HOST:PORT/metrics`: one row for each scrape of an exporter."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.endpoint import Endpoint, FetchError
from eigenwatch.node.sources.prometheus.exposition import Exposition
from eigenwatch.node.sources.prometheus.expressions import (
    Expression,
    Selector,
    Series,
    evaluate,
    names_in,
    selectors_of,
    series_of,
    spelt,
    summed,
    terms_of,
    zero_if_unmatched,
)
from eigenwatch.node.sources.prometheus.selection import SelectedSeries
from eigenwatch.node.sources.sampling import SampledSource

MAX_SCRAPE_BYTES = 64 << 20
_FAILURES_TOLD = 3
"""So many in a row are a fault. One missed scrape is worth only a line of log."""
_ACCEPT = "text/plain;version=0.0.4,application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1"
_ACCEPT_UTF8 = (
    "text/plain;version=1.0.0;escaping=allow-utf-8,"
    "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.7,"
    "text/plain;version=0.0.4;escaping=allow-utf-8;q=0.5,*/*;q=0.1"
)
"""Unless it is asked so, an exporter turns the dots in its names into underscores."""
_NO_METRICS = re.compile(r'\s*(<|\[|\{\s*(\}|"[^"]*"\s*:))')
"""How HTML and JSON begin."""
_HOST_LABELS = "instance", "exported_instance", "host", "hostname"


class ExporterSource(SampledSource):
    def __init__(
        self, url: str, scraping: Scraping, interval_s: float, log: Callable[[str], None]
    ) -> None:
        super().__init__(interval_s)
        self._endpoint = Endpoint(url, scraping)
        self._own = columns.read_definitions(scraping.metrics)
        self._log = log
        self._logged, self._failures, self._doubts, self._overruns = "", 0, 0, 0
        self._ends_lines = False
        self._selections: dict[Selector, SelectedSeries] = {}
        self._explained: set[object] = set()

    def check(self, field: str) -> None:
        self._resolve([field], {})

    def sample(self, fields: Sequence[str], now_s: float) -> dict[str, float] | None:
        exporter, began_s = f"the exporter at {self._endpoint.name}", time.monotonic()
        try:
            row = self._row(fields, now_s)
            self._failures, self.fault, said = 0, "", self.trouble
            self._check_pace(time.monotonic() - began_s)
        except FetchError as error:
            row, said = None, f"{exporter} is down: {error}"
            self._failures += 1
            if self._failures >= _FAILURES_TOLD:
                self.fault = f"cannot scrape its exporter: {error}"
        if said != self._logged:
            self._log(said or f"{exporter} gives rows again")
            self._logged = said
        return row

    def _resolve(
        self, fields: Sequence[str], metrics: Mapping[str, object]
    ) -> dict[str, Expression]:
        return columns.resolve(fields, columns.read_definitions(self.metrics) | self._own, metrics)

    def _row(self, fields: Sequence[str], now_s: float) -> dict[str, float]:
        page, expressions = self._scrape(fields, now_s)
        selected = {
            selector: series
            for selector, selection in self._selections.items()
            if page.declares(selector.metric) and (series := selection.values()) is not None
        }
        row = {}
        for field, expression in expressions.items():
            try:
                values = {term: self._value(term, selected) for term in terms_of(expression)}
                row[field] = float(evaluate(expression, values))
            except ValueError as error:
                row[field], self.trouble = math.nan, f"{field} has no value: {error}"
            lacked = [s for s in selectors_of(expression) if not page.declares(s.metric)]
            if lacked and math.isnan(row[field]):
                lack = columns.no_such_metric(lacked[0].metric, page.metrics)
                self.trouble = f"at {self._endpoint.name} {lack}"
            self._check_matches(expression, page)
        return row

    def _check_matches(self, expression: Expression, page: Exposition) -> None:
        """A mistyped label is a trouble. A well host may lack a value, such as code="500"."""

        def matches(selector: Selector) -> object:
            if selector in self._selections:
                return self._selections[selector].readings
            return any(map(selector.accepts, page.series(selector.metric)))

        for selector, mistyped in columns.unmatched(expression, matches):
            if page.declares(selector.metric) and (self._is_news(selector) or mistyped):
                text = columns.no_such_series(selector, [*page.series(selector.metric)])
                if mistyped:
                    self.trouble = self.trouble or text
                else:
                    self._log(text)

    def _scrape(
        self, fields: Sequence[str], now_s: float
    ) -> tuple[Exposition, dict[str, Expression]]:
        """Brings the selections up to date, unless it raises FetchError."""
        names = (name for each in self._resolve(fields, {}).values() for name in names_in(each))
        accept = _ACCEPT if all(spelt(name) == name for name in names) else _ACCEPT_UTF8
        asked_s, (answer, body) = time.time(), self._endpoint.get(accept, MAX_SCRAPE_BYTES)
        if answer.status != 200:
            raise FetchError(f"HTTP {answer.status}")
        text = body.decode("utf-8-sig", "replace")
        if _NO_METRICS.match(text):
            raise FetchError("it gives a page, not metrics; most exporters have them at /metrics")
        page = Exposition(text, answer.content_type, asked_s)
        if page.openmetrics and not page.marks_end:
            raise FetchError("its answer was cut short")
        expressions = self._resolve(fields, page.metrics)
        try:
            selections = {
                selector: SelectedSeries(selector, page, now_s, self._selections.get(selector))
                for selector in selectors_of(*expressions.values())
            }
        except ValueError as error:
            raise FetchError(f"its text cannot be read: {error!s:.100}") from error
        framed = answer.content_length is not None or "Transfer-Encoding" in answer.headers
        if not (framed or page.marks_end):  # so a connection that broke looks like the end
            self._check_whole(text, selections)
        self._selections = selections
        return page, expressions

    def _check_whole(self, text: str, selections: Mapping[Selector, SelectedSeries]) -> None:
        """The format ends its last line, though some exporters never do. A cut between two lines
        leaves no mark, so a series is believed to be gone only once several pages have lacked it.
        """
        ended = text.endswith("\n")
        self._ends_lines |= ended
        both = selections.keys() & self._selections.keys()
        lacks = any(self._selections[s].readings.keys() - selections[s].readings for s in both)
        self._doubts = (self._doubts + 1) % _FAILURES_TOLD if ended and lacks else 0
        if self._doubts or ended != self._ends_lines:
            raise FetchError("its answer seems to be cut short")

    def _value(self, term: Expression, selected: Mapping[Selector, Series]) -> float:
        """NaN where it is unknown. Raises ValueError where it is no one number."""
        for selector in selectors_of(term):
            self._check_one_host(selector, bare=selector == term)
        if not all(selector in selected for selector in selectors_of(term)):
            return math.nan
        with np.errstate(all="ignore"):
            series = series_of(summed(term), selected)
        if len(series) > 1:
            raise ValueError(columns.not_one_series(len(series)))
        return next(iter(series.values()), 0.0 if zero_if_unmatched(term) else math.nan)

    def _check_one_host(self, selector: Selector, bare: bool) -> None:
        """Only `instance` surely names a host, and only a written aggregate means to pool them."""
        pairs = {pair for labels in self._selections[selector].readings for pair in labels}
        for label in _HOST_LABELS:
            hosts = sorted(value for name, value in pairs if name == label)
            if len(hosts) < 2:
                continue
            text = (
                f"{selector} has several values of {label}, and a node is one host. Pick one, as "
                f'in {{{label}="{hosts[0][:80]}"}}, or give the coordinator --prometheus'
            )
            if bare and label == "instance":
                raise ValueError(f"{text}; sum() adds them up")
            if self._is_news((selector, label)):
                self._log(f"{text}; for now they are pooled")

    def _check_pace(self, took_s: float) -> None:
        self._overruns = self._overruns + 1 if took_s > self.interval_s else 0
        if self._overruns >= _FAILURES_TOLD:
            text = f"a scrape takes {took_s:.2g} seconds, so rows come slower than --interval"
            self.trouble = self.trouble or text
            if self._is_news("pace"):
                self._log(text)

    def _is_news(self, subject: object) -> bool:
        news = subject not in self._explained
        self._explained.add(subject)
        return news
