"""A chart of a host's columns against their bands, as it travels."""

import math
import zlib
from abc import abstractmethod

import numpy as np
from msgspec import Struct

from eigenwatch.models.arrays import Vector
from eigenwatch.protocol.wire.records import Line, Record

MAX_TRACE_POINTS = 240
MAX_CHARTED_COLUMNS = 24
_BAND_BITS = 7
"""A packed value is right to so many bits of its band's width, which is finer than it is drawn."""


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
    """Each point stands for several rows."""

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
