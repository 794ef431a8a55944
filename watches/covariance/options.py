"""The options that describe a covariance watch."""

from typing import Self

from eigenwatch.models.transforms import Transform
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option, split_names, split_pair
from eigenwatch.tables import TableFormat
from eigenwatch.watches.base import WHAT, KindOptions
from eigenwatch.watches.covariance.eigen_paper.peer import Peer
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.watch import CHECKS, CovarianceWatch
from eigenwatch.watches.covariance.whitened import DEFAULT_FRACTION

_TRAFFIC = ("disk_read", "disk_write", "net_in", "net_out")
_IDLE_BYTES_PER_S = 100_000
"""On a log scale, one packet on an idle card would be as large a step as any."""
_LEAST_SPREADS = {"cpu": 2, "memory": 0.25, "load": 0.1} | dict.fromkeys(_TRAFFIC, 0.5)


class CovarianceOptions(KindOptions):
    heading, advanced = "With --columns or --preset", True
    subjects = "columns", "preset"
    needing_subject = "rate", "clip", "log1p"

    preset: str | None = option(
        "node",
        "Watch a day of processor, memory, disks and network, from node_exporter or --source host.",
        heading=WHAT,
    )
    sensitivity: float = option("X", "How readily hosts page: 2 for more, 0.5 for fewer.", 1.0)
    rate: str | None = option("A,B", "Counters: watch how fast they rise.")
    log1p: str | None = option("A,B", "Columns with a long tail: watch log(1 + x).")
    clip: list[str] | None = option("A=LOW:HIGH", "Hold a column within bounds. Repeats.")
    least_spread: str | None = option(
        "A=X,B=Y", "Take a column to vary by at least this much, so that less is never news."
    )
    tolerance: str = option("E|auto", "How far the fleet may stray from its model.", "0.25")
    check: str = option("|".join(CHECKS), "What the tolerance bounds.", "covariance")
    floor: float = option(
        "FRACTION", "Directions with less of their columns' variance go unseen.", DEFAULT_FRACTION
    )
    resolution: float = option("X", "The spread assumed for a column that is constant.", 1e-6)
    bucket: float = option("SECONDS", "peer: the least time between a node's messages.", 0.5)
    mitigation: float = option("SECONDS", "peer: how long a flag stands before a rebuild.", 0.5)

    def watches(self, table_format: TableFormat) -> list[Watch]:
        return [self._with_preset()._watch()]

    def _with_preset(self) -> Self:
        if self.preset is None:
            return self
        if self.preset != "node":
            raise InputError(f"the only preset is node, not {self.preset!r}")
        columns = self.columns or ",".join(("cpu", "memory", *_TRAFFIC))
        known = [name for name in split_names(columns) if name in _LEAST_SPREADS]
        bursty = [name for name in known if name in _TRAFFIC]
        return self.or_else(
            columns=columns,
            window="1d",
            clip=[f"{name}={_IDLE_BYTES_PER_S}:" for name in bursty],
            log1p=",".join(bursty),
            least_spread=",".join(f"{name}={_LEAST_SPREADS[name]}" for name in known),
        )

    def _watch(self) -> Watch:
        window, span_s = self.window_size(len(self.column_names))
        strategies: dict[str, Strategy] = {
            "escrow": Escrow(),
            "lean": Lean(),
            "peer": Peer(self.bucket, self.mitigation),
        }
        usual = "lean" if self.check == "covariance" else "escrow"
        return CovarianceWatch(
            self.column_names,
            window,
            self._tolerance(),
            self.check,
            self.resolution,
            self.strategy_among(strategies, usual, "a covariance"),
            span_s=span_s,
            transforms=self._transforms(),
            floor=self.floor,
            sensitivity=self.sensitivity,
            least_spreads=self._least_spreads(),
        )

    def _tolerance(self) -> float | None:
        try:
            return None if self.tolerance == "auto" else float(self.tolerance)
        except ValueError:
            raise InputError(
                f"--tolerance takes a number or auto, not {self.tolerance!r}"
            ) from None

    def _transforms(self) -> tuple[Transform, ...]:
        """Sorted, so that the order of the flags makes no other watch."""
        counters, skewed = split_names(self.rate), split_names(self.log1p)
        form = "COLUMN=LOW:HIGH, with one bound or both"
        bounds = dict(split_pair("--clip", form, text, _bounds) for text in self.clip or ())
        return tuple(
            Transform(
                column, column in counters, *bounds.get(column, (None, None)), column in skewed
            )
            for column in sorted({*counters, *bounds, *skewed})
        )

    def _least_spreads(self) -> tuple[float, ...]:
        entries, columns = split_names(self.least_spread), self.column_names
        spreads = dict(split_pair("--least-spread", "COLUMN=NUMBER", e, float) for e in entries)
        for column in spreads.keys() - set(columns):
            raise InputError(f"--least-spread names {column!r}, which is not among the --columns")
        return tuple(spreads.get(column, 0.0) for column in columns) if spreads else ()


def _bounds(text: str) -> tuple[float | None, float | None]:
    low, high = (float(bound) if bound.strip() else None for bound in text.split(":"))
    if low is None and high is None:
        raise ValueError("no bound")
    return low, high
