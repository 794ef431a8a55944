"""What a host finds in its own rows, the evidence for it, and the coordinator's answers."""

import math
import zlib
from abc import abstractmethod
from collections.abc import Hashable

import numpy as np
from msgspec import Struct

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.monitor.watch import CheckRequest
from eigenwatch.protocol.tree import HostNews
from eigenwatch.protocol.wire.records import Line, Record

MAX_TRACE_POINTS = 240
MAX_CHARTED_COLUMNS = 24
_BAND_BITS = 7
"""A packed value is right to so many bits of its band's width, which is finer than it is drawn."""

MOVED, GAPS, FROZEN, SILENT = KINDS = "moved", "gaps", "frozen", "silent"
MAX_NAMED_COLUMNS = 256
MAX_SHARED_VALUES = 1 << 17


class Series(Struct, frozen=True):
    """One column's means at each point of a trace, and the band in which they were expected."""

    name: str
    seen: Line
    low: Line
    high: Line


class AnyTrace(Record):
    @abstractmethod
    def unpacked(self) -> "Trace": ...


class Trace(AnyTrace, tag="trace"):
    """A chart of a host's columns against their bands. Each point stands for several rows."""

    rows: Line
    times_s: Vector | None
    series: tuple[Series, ...]

    def __post_init__(self) -> None:
        lines = [line for one in self.series for line in (one.seen, one.low, one.high)]
        if any(line is not None and len(line) != len(self.rows) for line in (self.times_s, *lines)):
            raise ValueError("a trace's lines differ in length")
        if len(self.rows) > MAX_TRACE_POINTS or len(self.series) > MAX_CHARTED_COLUMNS:
            raise ValueError("too large a trace")

    def unpacked(self) -> "Trace":
        return self

    def packed(self) -> "PackedTrace":
        lines = [self.rows] if self.times_s is None else [self.rows, self.times_s]
        for one in self.series:
            width = float(np.fmin.reduce(one.high - one.low))
            step = 2.0 ** (math.frexp(width)[1] - _BAND_BITS) if 0 < width < math.inf else 0
            own = one.seen, one.low, one.high
            lines += (np.round(line / step) * step if step else line for line in own)
        planes = np.concatenate(lines, dtype="<f8").view(np.uint8).reshape(-1, 8).T
        names = tuple(one.name for one in self.series)
        return PackedTrace(names, self.times_s is not None, zlib.compress(planes.tobytes()))


class PackedTrace(AnyTrace, tag="packed"):
    """A tenth of the size: rounding leaves most bytes zero, and like bytes are put together."""

    names: tuple[str, ...]
    dated: bool
    planes: bytes

    def __post_init__(self) -> None:
        self.unpacked()

    def unpacked(self) -> Trace:
        axes = 1 + self.dated
        most = 8 * MAX_TRACE_POINTS * (axes + 3 * MAX_CHARTED_COLUMNS)
        try:
            planes = np.frombuffer(zlib.decompressobj().decompress(self.planes, most), np.uint8)
        except zlib.error as error:
            raise ValueError("a trace that cannot be unpacked") from error
        lines = planes.reshape(8, -1).T.copy().view("<f8").reshape(axes + 3 * len(self.names), -1)
        series = map(Series, self.names, lines[axes::3], lines[axes + 1 :: 3], lines[axes + 2 :: 3])
        return Trace(lines[0], lines[1] if self.dated else None, tuple(series))


class Moment(Struct, frozen=True):
    row: int
    """How many rows the host had read for this watch."""
    time_s: float | None = None
    """Since 1970, by the time column or else the host's clock. A replay may have neither."""


class Deviation(Struct, frozen=True):
    """In the column's units, or its rate's. For gaps, the share of rows that lack it."""

    name: str
    share: float
    expected: float
    seen: float
    severity: float = 0.0
    """Its own worst, where 1 would page by itself. Such a column is a condition of its own."""
    mean_severity: float = 0.0
    """Its mean strength for as long as the trouble has lasted, by which hosts are ranked."""


class Finding(HostNews, tag="finding"):
    """All that is known of one trouble. Sent as it begins, changes and ends, until it is noted."""

    counts_as = "symptom_"
    episode: int
    """With `name` and `watch`, this names the trouble, across restarts too."""
    edition: int
    """A higher one replaces a lower."""
    kind: str
    severity: float
    """The worst so far, as a multiple of what it takes to page."""
    began: Moment
    found: Moment
    ended: Moment | None = None
    """When the host was last unwell. It is set only once the host has stayed well."""
    columns: tuple[Deviation, ...] = ()
    """The one most to blame comes first."""
    trace: AnyTrace | None = None
    """Left out while the last that was sent still stands."""
    settled: bool = False
    """Whether it ended because the host took a new level as normal."""
    shares_rows: bool = False
    calm_rows_left: int = 0
    """If the host is calm, after how many more such rows the trouble ends."""
    weight: int | None = None
    """Of a move: its ill columns' scores, summed over its rows, down to a power of two."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"unknown finding {self.kind[:40]!r}")
        if len(self.columns) > MAX_NAMED_COLUMNS:
            raise ValueError("too many columns")

    @property
    def slot(self) -> Hashable:
        return self.tag, self.name, self.watch, self.episode, self.trace is None


class OpenEpisodes(HostNews, tag="troubles"):
    """On joining the tree, after the findings: any other episode of this host and watch is over."""

    episodes: tuple[int, ...]


class Expected(HostNews, tag="expected"):
    """These columns have just changed plainly, as they do at this time. No answer is due."""

    counts_as = "symptom_"
    columns: tuple[str, ...]


class Noted(CheckRequest, tag="noted"):
    """Down to a host, which may forget this finding that has ended."""

    counts_as = "symptom_"
    episode: int
    edition: int


class Dismissal(CheckRequest, tag="dismissal"):
    """Down to a host: this was no trouble, and nor is the like. A repeat changes nothing."""

    counts_as = "symptom_"
    episode: int


class RowsWanted(CheckRequest, tag="rows wanted"):
    """Down to a host, which always answers."""

    counts_as = "symptom_"
    episode: int

    @property
    def key(self) -> Hashable:
        return self.watch, self.episode

    def unanswered(self, node: str) -> tuple["SharedRows"]:
        return (SharedRows(node, self.watch, self.episode, "it no longer has that watch"),)


class SharedRows(HostNews, tag="shared rows"):
    """The rows around the start of an episode, or why the host does not give them."""

    counts_as = "symptom_"
    episode: int
    refusal: str | None = None
    columns: tuple[str, ...] = ()
    first_row: int = 0
    times_s: Vector | None = None
    values: bytes = b""
    """Row after row of little-endian float64, with NaN for a gap."""

    @property
    def key(self) -> Hashable:
        return self.watch, self.episode

    def __post_init__(self) -> None:
        rows, surplus = divmod(len(self.values), 8 * max(len(self.columns), 1))
        if surplus or len(self.values) > 8 * MAX_SHARED_VALUES:
            raise ValueError("not whole rows, or too many")
        if self.times_s is not None and len(self.times_s) != rows:
            raise ValueError("not a time for each row")


class ChartWanted(CheckRequest, tag="chart wanted"):
    """Down to a host, which always answers. Times are the host's own."""

    counts_as = "symptom_"
    key: int
    columns: tuple[str, ...]
    span_s: float = 0.0
    began_s: float | None = None
    """In place of a span: the start of a trouble, which is drawn with what lies around it."""
    end_s: float | None = None
    """By default, the time of its latest row."""

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_CHARTED_COLUMNS:
            raise ValueError(f"a chart has at most {MAX_CHARTED_COLUMNS} columns")
        if not all(math.isfinite(s or 0) for s in (self.span_s, self.began_s, self.end_s)):
            raise ValueError("a chart's times must be finite")

    def unanswered(self, node: str) -> tuple["SharedChart"]:
        return (SharedChart(node, self.watch, self.key, "it keeps no history for that watch"),)


class SharedChart(HostNews, tag="shared chart"):
    counts_as = "symptom_"
    key: int
    refusal: str | None = None
    trace: Trace | None = None
