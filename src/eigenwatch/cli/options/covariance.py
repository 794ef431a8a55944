"""The options that describe a covariance watch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eigenwatch.cli.options.windows import WindowOptions
from eigenwatch.models.transforms.columns import Transform
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import split_names
from eigenwatch.watches.covariance.eigen_paper.peer import Peer
from eigenwatch.watches.covariance.escrow import Escrow
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.maths.checks import CHECKS
from eigenwatch.watches.covariance.maths.floor import DEFAULT_FRACTION
from eigenwatch.watches.covariance.watch import CovarianceWatch

if TYPE_CHECKING:
    _Tolerance = str | float
else:
    _Tolerance = str  # typer takes no unions


@dataclass(frozen=True, kw_only=True)
class CovarianceOptions(WindowOptions):
    rate: Annotated[
        str | None, Option(metavar="A,B", help="Counters: watch how fast they rise.")
    ] = None
    clip: Annotated[
        list[str] | None, Option(metavar="A=LOW:HIGH", help="Hold a column within bounds. Repeats.")
    ] = None
    log1p: Annotated[
        str | None, Option(metavar="A,B", help="Columns with a long tail: watch log(1 + x).")
    ] = None
    tolerance: Annotated[
        _Tolerance,
        Option(metavar="E|auto", help="How far the fleet may stray from the model unreported."),
    ] = "0.25"
    check: Annotated[str, Option(metavar="|".join(CHECKS), help="What the tolerance bounds.")] = (
        "covariance"
    )
    resolution: Annotated[
        float, Option(metavar="X", help="The spread assumed for a column that is constant.")
    ] = 1e-6
    floor: Annotated[
        float,
        Option(
            metavar="FRACTION",
            help="The share of a column's variance below which a direction is not resolved.",
        ),
    ] = DEFAULT_FRACTION
    least_spread: Annotated[
        str | None,
        Option(
            metavar="A=X,B=Y",
            help="Take a column to vary by at least this much, so that less is never news.",
        ),
    ] = None
    sensitivity: Annotated[
        float, Option(metavar="X", help="How readily hosts page: 2 for more pages, 0.5 for fewer.")
    ] = 1.0
    bucket: Annotated[
        float, Option(metavar="SECONDS", help="peer: the least time between a node's messages.")
    ] = 0.5
    mitigation: Annotated[
        float, Option(metavar="SECONDS", help="peer: how long a flag stands before a rebuild.")
    ] = 0.5

    def covariance_watch(self) -> Watch:
        window, span_s = self.window_size(len(self.column_names))
        strategies: dict[str, Strategy] = {
            "escrow": Escrow(),
            "lean": Lean(),
            "peer": Peer(self.bucket, self.mitigation),
        }
        default = "lean" if self.check == "covariance" else "escrow"
        return CovarianceWatch(
            self.column_names,
            window,
            _read_tolerance(str(self.tolerance)),
            self.check,
            self.resolution,
            self.strategy_among(strategies, "a covariance", default),
            span_s=span_s,
            transforms=self.transforms(),
            floor=self.floor,
            sensitivity=self.sensitivity,
            least_spreads=_read_spreads(self.least_spread or "", self.column_names),
        )

    def transforms(self) -> tuple[Transform, ...]:
        """Sorted, so that the order of the flags makes no other watch."""
        counters, skewed = split_names(self.rate or ""), split_names(self.log1p or "")
        bounds = dict(map(_read_clip, self.clip or ()))
        return tuple(
            Transform(
                column, column in counters, *bounds.get(column, (None, None)), column in skewed
            )
            for column in sorted({*counters, *bounds, *skewed})
        )


def _read_tolerance(text: str) -> float | None:
    try:
        return None if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"--tolerance takes a number or auto, not {text!r}") from None


def _read_spreads(text: str, columns: tuple[str, ...]) -> tuple[float, ...]:
    pairs = [pair.rpartition("=") for pair in split_names(text)]
    try:
        spreads = {column.strip(): float(spread) for column, _, spread in pairs}
    except ValueError:
        raise InputError(f"--least-spread takes COLUMN=NUMBER,..., not {text!r}") from None
    for column in spreads.keys() - set(columns):
        raise InputError(f"--least-spread names {column!r}, which is not among the --columns")
    return tuple(spreads.get(column, 0.0) for column in columns) if spreads else ()


def _read_clip(text: str) -> tuple[str, tuple[float | None, float | None]]:
    column, _, bounds = text.rpartition("=")
    try:
        low, high = (float(bound) if bound.strip() else None for bound in bounds.split(":"))
    except ValueError:
        low = high = None
    if not column or (low is None and high is None):
        raise InputError(f"--clip takes COLUMN=LOW:HIGH, with one bound or both, not {text!r}")
    return column.strip(), (low, high)
