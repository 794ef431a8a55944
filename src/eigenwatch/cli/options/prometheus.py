"""The options for reading Prometheus metrics: from an exporter, or from a server's history."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from eigenwatch.node.sources import Scraping
from eigenwatch.system.durations import parse_duration
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup


@dataclass(frozen=True, kw_only=True)
class ScrapeOptions(OptionGroup):
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME=SELECTOR", help="A column of Prometheus metrics. Repeats."),
    ] = None
    scrape_token: Annotated[
        str | None, Option(metavar="TEXT", help="A bearer token for the exporter or server.")
    ] = None
    scrape_token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read that token from here, at each request.")
    ] = None
    scrape_timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="For an answer. Default: 10, or from a server 120."),
    ] = None

    def scraping(self, usual_timeout_s: float = 10) -> Scraping:
        timeout_s = usual_timeout_s if self.scrape_timeout is None else self.scrape_timeout
        return Scraping(self.metric or (), timeout_s, self.scrape_token, self.scrape_token_file)


@dataclass(frozen=True, kw_only=True)
class HistoryOptions(ScrapeOptions):
    prometheus: Annotated[
        str | None, Option(metavar="URL", help="Replay from this Prometheus server, not files.")
    ] = None
    since: Annotated[
        str, Option(metavar="AGE|TIME", help="From 7d ago, say, or from 2025-03-01T12:00Z.")
    ] = "1d"
    until: Annotated[str, Option(metavar="AGE|TIME", help="Up to then.")] = "0s"
    interval: Annotated[float, Option(metavar="SECONDS", help="Between the server's rows.")] = 60
    match: Annotated[
        str | None, Option(metavar="LABELS", help='Only the series with these, as in job="web".')
    ] = None

    def download(
        self, by: str, fields: Sequence[str], path: Path, log: Callable[[str], None]
    ) -> str:
        """Write the server's rows to a Parquet file, and return the server's name."""
        from eigenwatch.node.sources.prometheus import columns, endpoint, expressions, history

        scraping, now_s = self.scraping(120), time.time()
        server = endpoint.Endpoint(self.prometheus or "", scraping)
        matchers = expressions.parse_matchers(self.match or "")
        span_s = _moment_s("--since", self.since, now_s), _moment_s("--until", self.until, now_s)
        past = history.RangeQueries(server, by, matchers, *span_s, self.interval)
        past.save(fields, columns.read_definitions(scraping.metrics), path, log)
        return server.name


def _moment_s(flag: str, text: str, now_s: float) -> float:
    if (age_s := parse_duration(text)) is not None:
        return now_s - age_s
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{flag} takes an age like 7d, or a time like 2025-03-01T12:00Z, not {text!r}"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
