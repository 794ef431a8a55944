"""Scores a replay's incidents against the outages that the user knows of."""

import math
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from eigenwatch.protocol.conditions import account_for, foremost
from eigenwatch.protocol.events import Event, OnEvent, Summary
from eigenwatch.protocol.incidents import Backtest, Incident, KnownOutage
from eigenwatch.system.errors import InputError
from eigenwatch.system.times import iso_date, seconds_of
from eigenwatch.tables import TIME, TableFormat, read_tables
from eigenwatch.tables.names import as_label, find_fields
from eigenwatch.tables.reader import read_whole

MOST_OUTAGES = 100_000
_SLACK_ROWS = 10
"""A page this soon after an outage's end still catches it."""


@dataclass(frozen=True, slots=True)
class Outage:
    """Its ends are seconds since 1970, or in a replay without times, rows."""

    start: float
    end: float
    node: str | None


def read_outages(path: str, data_format: TableFormat, nodes: Collection[str]) -> list[Outage]:
    """Times that carry no zone are in that of the data."""
    own = TableFormat(timezone=data_format.timezone)
    starts, ends = (_read_ends(path, end, own, bool(data_format.time)) for end in ("start", "end"))
    hosts = [""] * len(starts)
    if find_fields(["node"], read_whole(path, ("start", "end"), own)[0].schema.names):
        tables = read_tables(path, (), own, text_fields=["node"])
        hosts = [as_label(cell) for table in tables for cell in table["node"]]
    if not len(starts) == len(ends) == len(hosts):
        raise InputError(f"{path}: it has lines that are neither outages nor empty")
    outages: list[Outage] = []
    for start, end, host in zip(starts, ends, hosts, strict=True):
        which = f"{path}: outage {len(outages) + 1}"
        if math.isnan(start) and math.isnan(end) and not host:
            continue  # a spreadsheet's empty row
        if not -math.inf < start <= end < math.inf:
            raise InputError(f"{which} needs a start, and an end no earlier")
        if host and host not in nodes:
            raise InputError(f"{which} is of {host!r}, which is not replayed")
        outages.append(Outage(start, end, host or None))
    return outages


def _read_ends(path: str, name: str, own: TableFormat, dated: bool) -> list[float]:
    fields, own = ((), replace(own, time=(name,))) if dated else ((name,), own)
    values: list[float] = []
    try:
        for table in read_tables(path, fields, own):
            values += table[TIME if dated else name].tolist()
            if len(values) > MOST_OUTAGES:
                raise InputError(f"{path}: it lists more than {MOST_OUTAGES:,} outages")
    except InputError as error:
        cause = str(error).partition(": pass --")[0]  # those options are for the data
        unit = "times like 2024-01-31 13:00" if dated else "rows, since the replay has no --time"
        raise InputError(f"{cause} (an outage's start and end are {unit})") from None
    return values


class Scoring:
    """Passes a replay's events on, and puts a backtest before its summary."""

    def __init__(self, outages: list[Outage], step_rows: int, dated: bool, show: OnEvent) -> None:
        self._outages, self._step_rows, self._dated, self._show = outages, step_rows, dated, show
        self._pages: dict[tuple[int, str | None], float] = {}
        """When each incident first named each node. None stands for the whole fleet."""
        self._places: dict[int, float] = {}
        """The time or the row of some steps."""

    def __call__(self, event: Event) -> None:
        step = event.step or 0
        place = seconds_of(event.time) if self._dated else step * self._step_rows
        if place is not None and step:
            self._places[step] = place
        if isinstance(event, Incident) and event.change != "closed" and place is not None:
            for node in _named(event):
                self._pages.setdefault((event.incident, node), place)
        if isinstance(event, Summary):
            self._show(self._score().replace(step=event.step, time=event.time))
        self._show(event)

    def _score(self) -> Backtest:
        """Only an outage's first page is useful. A repeat counts against, as a false one does."""
        pages = sorted(self._pages.items(), key=lambda page: page[1])
        slack, known, inside = self._slack(), [], set()
        for outage in self._outages:
            during = [
                (incident, place - outage.start)
                for (incident, node), place in pages
                if outage.start <= place <= outage.end + slack
                and (node == outage.node or None in (node, outage.node))
            ]
            inside |= {incident for incident, _ in during}
            start, end = ((self._dated and iso_date(at)) or at for at in (outage.start, outage.end))
            known.append(KnownOutage(start, end, outage.node, *next(iter(during), (None, None))))
        incidents = {incident for incident, _ in self._pages}
        useful = {outage.incident for outage in known if outage.incident}
        delays = [outage.delay for outage in known if outage.delay is not None]
        precision, recall = len(useful) / max(len(incidents), 1), len(delays) / max(len(known), 1)
        return Backtest(
            known,
            len(delays),
            len(incidents),
            sorted(incidents - inside),
            sorted(inside - useful),
            precision,
            recall,
            statistics.harmonic_mean([precision, recall]) * 1.0,
            statistics.median(delays) if delays else None,
        )

    def _slack(self) -> float:
        """Ten rows, or a step if that is longer."""
        steps = pairwise(sorted(self._places.items()))
        lengths = [(late[1] - early[1]) / (late[0] - early[0]) for early, late in steps]
        return max(statistics.median(lengths or [0.0]), 0.0) * max(_SLACK_ROWS / self._step_rows, 1)


def _named(incident: Incident) -> Iterator[str | None]:
    first = [node.name for node in incident.nodes[:1]]
    if incident.cause != "node" and not account_for(first, incident.nodes):
        yield None
    yield from foremost(incident.nodes)
    yield from (episode.node for episode in incident.episodes)
