"""`--source http://HOST:PORT/metrics`: one row for each scrape of an exporter."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from eigenwatch.node.sources import Scraping
from eigenwatch.node.sources.prometheus import columns
from eigenwatch.node.sources.prometheus.endpoint import Endpoint, FetchError, Response
from eigenwatch.node.sources.prometheus.exposition import Exposition, Labels
from eigenwatch.node.sources.prometheus.expressions import AGGREGATIONS, Term, evaluate
from eigenwatch.node.sources.sampling import SampledSource

MAX_SCRAPE_BYTES = 64 << 20
_FAILURES_TOLD = 3
"""So many in a row are a fault. One missed scrape is worth only a line of log."""
_ACCEPT = "text/plain;version=0.0.4,application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1"

Series = Mapping[Labels, float]


class ExporterSource(SampledSource):
    def __init__(
        self, url: str, scraping: Scraping, interval_s: float, log: Callable[[str], None]
    ) -> None:
        super().__init__(interval_s)
        self._endpoint = Endpoint(url, scraping)
        self._definitions = columns.read_definitions(scraping.metrics)
        self._log = log
        self._logged, self._failures, self._doubts = "", 0, 0
        self._ends_lines = False
        self._before: dict[Term, Series] = {}
        self._peaks: dict[Term, Series] = {}
        """What each counter that now reads 0 has fallen from."""
        self._before_s = math.nan
        self._explained: set[Term] = set()

    def check(self, field: str) -> None:
        columns.resolve([field], self._definitions, ())

    def sample(self, fields: Sequence[str], now_s: float) -> dict[str, float] | None:
        exporter = f"the exporter at {self._endpoint.name}"
        try:
            row = self._row(fields, self._endpoint.get(_ACCEPT, MAX_SCRAPE_BYTES), now_s)
            self._failures, self.fault, said = 0, "", self.trouble
        except FetchError as error:
            row, said = None, f"{exporter} is down: {error}"
            self._failures += 1
            if self._failures >= _FAILURES_TOLD:
                self.fault = f"cannot scrape its exporter: {error}"
        if said != self._logged:
            self._log(said or f"{exporter} gives rows again")
            self._logged = said
        return row

    def _row(self, fields: Sequence[str], answer: Response, now_s: float) -> dict[str, float]:
        if answer.status != 200:
            raise FetchError(f"HTTP {answer.status}")
        text = answer.body.decode("utf-8-sig", "replace")
        if text.lstrip().startswith(("<", "{")):
            raise FetchError("it gives a page, not metrics; most exporters have them at /metrics")
        exposition = Exposition(text, answer.content_type)
        expressions = columns.resolve(fields, self._definitions, exposition.metrics)
        terms = columns.all_terms(expressions)
        try:
            series = exposition.series({term.metric for term in terms})
        except (ValueError, IndexError, OverflowError) as error:
            raise FetchError(f"its text cannot be read: {error!r:.100}") from error
        matched: dict[Term, Series] = {
            term: {k: v for k, v in series[term.metric].items() if term.accepts(dict(k))}
            for term in terms
        }
        if not (answer.framed or exposition.openmetrics):  # whose parser demands its last line
            self._check_whole(text, matched)
        values = {term: np.array([math.nan]) for term in terms}
        for term in (term for term in terms if exposition.declares(term.metric)):
            values[term][0], matched[term] = self._value(term, matched[term], exposition, now_s)
            if not matched[term] and term not in self._explained:
                self._explained.add(term)
                self._log(columns.no_such_series(term, [*map(dict, series[term.metric])]))
        self._before, self._before_s = matched, now_s
        row = {field: float(evaluate(each, values)[0]) for field, each in expressions.items()}
        empty = {field: each for field, each in expressions.items() if math.isnan(row[field])}
        if lacked := [t for t in columns.all_terms(empty) if not exposition.declares(t.metric)]:
            lack = columns.no_such_metric(lacked[0].metric, exposition.metrics)
            self.trouble = f"at {self._endpoint.name} {lack}"
        return row

    def _check_whole(self, text: str, matched: Mapping[Term, Series]) -> None:
        """The format ends its last line, though some exporters never do. A cut between two lines
        leaves no mark, so a series is believed to be gone only once several pages have lacked it.
        """
        ended = text.endswith("\n")
        self._ends_lines |= ended
        lacks = any(self._before.get(term, {}).keys() - now.keys() for term, now in matched.items())
        self._doubts = (self._doubts + 1) % _FAILURES_TOLD if ended and lacks else 0
        if self._doubts or ended != self._ends_lines:
            raise FetchError("its answer seems to be cut short")

    def _value(
        self, term: Term, series: Series, exposition: Exposition, now_s: float
    ) -> tuple[float, Series]:
        """NaN where it is unknown; and the series, as the next scrape is to compare with them.

        Counters become rates, series by series, and a new series has none yet. One that fell leaves
        the term unknown, at the next scrape too, and again if it leaps from 0 back to where it was.
        """
        values = list(series.values())
        if columns.is_counter(term, exposition.types) and term.aggregation != "count":
            before, span_s = self._before.get(term, {}), now_s - self._before_s
            peaks = self._peaks.get(term, {})
            self._peaks[term] = {
                k: peaks.get(k) or before.get(k, 0) for k, v in series.items() if not v
            }
            series = {k: math.nan if v < before.get(k, v) else v for k, v in series.items()}
            values = [
                math.nan if 0 < peaks.get(k, 0) <= v else (v - before[k]) / span_s
                for k, v in series.items()
                if k in before
            ]
        if not values:
            return 0.0 if term.zero_if_unmatched and not series else math.nan, series
        with np.errstate(all="ignore"):
            return float(AGGREGATIONS[term.aggregation](np.array(values))), series
