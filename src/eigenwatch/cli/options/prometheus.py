"""The options for reading Prometheus metrics: from an exporter, or from a server's history."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from eigenwatch.models.arrays import Table
from eigenwatch.node.sources import Scraping
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import OptionGroup, option
from eigenwatch.system.times import parse_duration

if TYPE_CHECKING:
    from eigenwatch.node.sources.prometheus.history import Server


class ScrapeOptions(OptionGroup):
    heading = "Reading Prometheus metrics"
    metric: list[str] | None = option("NAME=SELECTOR", "A column made of metrics. Repeats.")
    scrape_token: str | None = option("TEXT", "A bearer token for the exporter or server.")
    scrape_token_file: Path | None = option("FILE", "Read that token from here, at each request.")
    scrape_timeout: float | None = option(
        "SECONDS", "For an answer. Default: 10, or from a server 120."
    )

    def metrics(self) -> tuple[str, ...]:
        """Checked here, so that no node is sent one that it cannot read."""
        if self.metric:
            from eigenwatch.node.sources.prometheus.columns import read_definitions

            read_definitions(self.metric)
        return tuple(self.metric or ())

    def scraping(self, usual_timeout_s: float = 10) -> Scraping:
        timeout_s = usual_timeout_s if self.scrape_timeout is None else self.scrape_timeout
        return Scraping(self.metric or (), timeout_s, self.scrape_token, self.scrape_token_file)


class ServerOptions(ScrapeOptions):
    prometheus: str | None = option("URL", "Take the rows from this Prometheus server.")
    query: list[str] | None = option("NAME=PROMQL", "A column that it computes. Repeats.")
    since: str | None = option("AGE|TIME", "From 7d ago, say, or from 2025-03-01T12:00Z.")
    interval: float = option("SECONDS", "Between the server's rows.", 60)
    match: str | None = option("LABELS", 'Only the series with these, as in job="web".')

    def server(self, by: str) -> "Server":
        from eigenwatch.node.sources.prometheus import api, columns, expressions, history

        return history.Server(
            api.ServerApi(self.prometheus or "", self.scraping(120)),
            by,
            expressions.parse_matchers(self.match or ""),
            self.interval,
            columns.read_definitions(self.metric or ()),
            columns.read_named(self.query or (), "--query", "NAME=PROMQL"),
        )

    def start_s(self, now_s: float, usual: str) -> float:
        return _moment_s("--since", self.since or usual, now_s)


class HistoryOptions(ServerOptions):
    until: str = option("AGE|TIME", "Up to then. Without --since, from a day ago.", "0s")

    def rows(
        self, by: str, fields: Sequence[str], log: Callable[[str], None]
    ) -> tuple[str, Iterator[tuple[str, Table]]]:
        """The server's name, and its hosts with their rows."""
        server, now_s = self.server(by), time.time()
        span_s = self.start_s(now_s, "1d"), _moment_s("--until", self.until, now_s)
        server.check(fields, *span_s, log)
        return server.api.name, server.history(fields, *span_s)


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
