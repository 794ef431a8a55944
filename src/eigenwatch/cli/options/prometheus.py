"""The options for reading Prometheus metrics: from an exporter, or from a server's history."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from eigenwatch.node.sources import Scraping
from eigenwatch.system.durations import parse_duration
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option


@dataclass(frozen=True, kw_only=True)
class ScrapeOptions(OptionGroup):
    heading = "Reading Prometheus metrics"
    metric: list[str] | None = option("NAME=SELECTOR", "A column made of metrics. Repeats.")
    scrape_token: str | None = option("TEXT", "A bearer token for the exporter or server.")
    scrape_token_file: Path | None = option("FILE", "Read that token from here, at each request.")
    scrape_timeout: float | None = option(
        "SECONDS", "For an answer. Default: 10, or from a server 120."
    )

    def scraping(self, usual_timeout_s: float = 10) -> Scraping:
        timeout_s = usual_timeout_s if self.scrape_timeout is None else self.scrape_timeout
        return Scraping(self.metric or (), timeout_s, self.scrape_token, self.scrape_token_file)


@dataclass(frozen=True, kw_only=True)
class HistoryOptions(ScrapeOptions):
    prometheus: str | None = option("URL", "Replay from this Prometheus server, not files.")
    since: str = option("AGE|TIME", "From 7d ago, say, or from 2025-03-01T12:00Z.", "1d")
    until: str = option("AGE|TIME", "Up to then.", "0s")
    interval: float = option("SECONDS", "Between the server's rows.", 60)
    match: str | None = option("LABELS", 'Only the series with these, as in job="web".')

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
