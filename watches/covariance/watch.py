"""The watch on a fleet's mean and covariance."""

from itertools import pairwise
from typing import ClassVar, cast

import numpy as np

from eigenwatch.models.arrays import LARGEST_VALUE, Matrix, Vector
from eigenwatch.models.moments import Eigenstate, Moments
from eigenwatch.models.transforms import Transform, WarmUpRows
from eigenwatch.models.windows import Window
from eigenwatch.models.zone import Zone
from eigenwatch.protocol import limits
from eigenwatch.protocol.conditions import Context, Reporter
from eigenwatch.protocol.events import Event, NodeShare, Notice, Warned
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Collected, Host, Ruling, Watch
from eigenwatch.protocol.wire.records import drawing_zone, expect_size
from eigenwatch.system.errors import InputError
from eigenwatch.watches.covariance.comparison import Comparison
from eigenwatch.watches.covariance.conditions.baseline import BaselineReporter
from eigenwatch.watches.covariance.conditions.moves import MovesReporter
from eigenwatch.watches.covariance.eigen_paper.leading import LeadingZone
from eigenwatch.watches.covariance.events import Alert, Cause, ModelBuilt, StayersChange
from eigenwatch.watches.covariance.lean import Lean
from eigenwatch.watches.covariance.noise import automatic_tolerance, sampling_noise
from eigenwatch.watches.covariance.whitened import (
    DEFAULT_FRACTION,
    FRACTIONS,
    SMALLEST_SPREAD,
    Floor,
    WhitenedZone,
    before_change,
    leading_directions,
)
from eigenwatch.watches.covariance.window import MomentsStatistic
from eigenwatch.watches.host.conditions import HostReporter
from eigenwatch.watches.host.self_check import SelfCheck

CHECKS = {"covariance": 1.0, "leading": np.inf}
"""The ways to check a model, each with the limit of its tolerance."""
DEFAULT_TOLERANCE = 0.25
_LEAST_TOLERANCE = 1e-5
_SENSITIVITIES = 0.01, 100.0
_BLOCKS = 10
_NOISES_TO_ALERT = 2
_LARGEST_TO_ADD = 100.0
"""Beside a greater divergence, rounding would swamp the other directions."""
ALERT_FRACTION = 1 / 3
"""The least divergence that rebuilds the model, as a fraction of the tolerance."""
STAYERS_ALERT_FRACTION = 1 / 2
"""Higher, because a change of members collects without the data having asked for it."""


class CovarianceWatch(Watch, tag="covariance"):
    """Its model is the packed moments, the eigenvector that checks agree on, and the tolerance."""

    takes_baseline: ClassVar[bool] = True
    columns: tuple[str, ...]
    window: int
    tolerance: float | None = DEFAULT_TOLERANCE
    """None calibrates it from the first windows."""
    check: str = "covariance"
    resolution: float = 1e-6
    strategy: Strategy = Lean()
    name: str = "covariance"
    span_s: float | None = None
    transforms: tuple[Transform, ...] = ()
    floor: float = DEFAULT_FRACTION
    """The share of a column's variance below which a direction is not resolved."""
    sensitivity: float = 1.0
    least_spreads: tuple[float, ...] = ()
    """One for each column, or none."""
    group: str | None = None

    def __post_init__(self) -> None:
        count = len(self.columns)
        if not 1 <= count <= limits.MAX_COLUMNS:
            raise InputError(f"a watch takes 1 to {limits.MAX_COLUMNS} columns, not {count}")
        limits.check_distinct_names(self.columns, "column")
        if self.window <= count:
            raise InputError(
                f"a window of {self.window} rows is too small for {count} columns: "
                f"it needs at least {count + 1}"
            )
        super().__post_init__()
        if self.check not in CHECKS:
            raise InputError(f"the check must be {' or '.join(CHECKS)}, not {self.check!r}")
        limit = CHECKS[self.check]
        if self.tolerance is None and self.check != "covariance":
            raise InputError(f"--tolerance auto needs --check covariance, not {self.check}")
        if self.tolerance is not None and not 0 < self.tolerance < limit:
            raise InputError(f"the tolerance must lie in (0, {limit:g}), not {self.tolerance:g}")
        if self.check == "covariance" and (self.tolerance or 1) < _LEAST_TOLERANCE:
            raise InputError(f"a tolerance under {_LEAST_TOLERANCE:g} cannot be told from rounding")
        spreads = self.least_spreads
        if len(spreads) not in (0, count) or not all(0 <= s <= LARGEST_VALUE for s in spreads):
            raise InputError(f"each --least-spread must lie between 0 and {LARGEST_VALUE:g}")
        for name, value, (least, most) in (
            ("resolution", self.resolution, (SMALLEST_SPREAD, LARGEST_VALUE)),
            ("floor", self.floor, FRACTIONS),
            ("sensitivity", self.sensitivity, _SENSITIVITIES),
        ):
            if not least <= value <= most:
                raise InputError(f"--{name} must lie between {least:g} and {most:g}, not {value:g}")

    @property
    def fields(self) -> tuple[str, ...]:
        return self.columns

    @property
    def statistic(self) -> MomentsStatistic:
        return MomentsStatistic(len(self.columns))

    @property
    def comparison(self) -> Comparison:
        fixed_tolerance = None if self.check == "covariance" else DEFAULT_TOLERANCE
        logged = tuple(transform.column for transform in self.transforms if transform.log1p)
        return Comparison(self.columns, self.floors, fixed_tolerance, logged)

    def reporters(self, context: Context) -> list[Reporter]:
        """Hosts come first, since what they have found the pooled model need not tell."""
        hosts = HostReporter(self.name, context)
        return [hosts, MovesReporter(self, context, hosts), BaselineReporter(self, context)]

    def host_check(self, host: Host) -> SelfCheck:
        return SelfCheck(self, host)

    def advice(self) -> WarmUpRows:
        return WarmUpRows(self.window)

    def zone(self, model: Vector) -> Zone:
        size = self.statistic.size
        expect_size(model, size + len(self.columns) + 1)
        # A model is judged in the zone that was drawn when it was built.
        if self.__dict__.get("drawn", (None,))[0] is not model:
            with drawing_zone():
                zone = self._zone(self.moments(model), model[size:-1], model[-1])
            self.__dict__["drawn"] = model, zone
        return cast("Zone", self.__dict__["drawn"][1])

    def blocks(self, window: Window) -> tuple[Vector, ...]:
        # They share a frame with three other statistics.
        count = min(_BLOCKS, limits.MAX_FRAME_BYTES // (8 * self.statistic.size) - 4)
        rows, empty = len(window), Moments.empty(len(self.columns))
        cuts = pairwise(rows * block // count for block in range(count + 1))
        stretches = (window.pieces(end - start, start) for start, end in cuts)
        return tuple(sum(map(Moments.of, pieces), empty).pack() for pieces in stretches)

    def judge(self, collected: Collected, model: Vector | None, announced: Event | None) -> Ruling:
        previous = announced if isinstance(announced, ModelBuilt) else None
        if model is None:
            return self._rebuild(collected, previous, "seed", *self._unresolved(collected.total))
        untold = previous.stayers if previous else None
        untold = None if untold and untold.alerted else untold
        if collected.stayers:
            return self._judge_stayers(collected, collected.stayers, model[-1], previous, untold)
        zone, total, tolerance = self.zone(model), collected.total, model[-1]
        divergence = zone.distance(offset := zone.embed(total)[1:] / total[0])
        if divergence < ALERT_FRACTION * tolerance and collected.error is None:
            return Ruling()
        known = zone.change(offset) if isinstance(zone, WhitenedZone) else None
        before, after = self.moments(model), self.moments(total)
        alert = self._alert(collected, divergence, tolerance, before, after, known)
        return self._rebuild(collected, previous, "alert", alert, stayers=untold)

    def _judge_stayers(
        self,
        collected: Collected,
        stayers: tuple[Vector, Vector],
        tolerance: float,
        previous: ModelBuilt | None,
        untold: StayersChange | None,
    ) -> Ruling:
        """Each change of members rebuilds the model, so small moves must be added up to be seen."""
        before, after = map(self.moments, stayers)
        if not (before.count and after.count):
            return self._rebuild(collected, previous, "membership", stayers=untold)
        zone = self._zone(before, Eigenstate.of(before.covariance).vectors[0], tolerance)
        offset = zone.embed(stayers[1])[1:] / after.count
        divergence, least, moved = zone.distance(offset), STAYERS_ALERT_FRACTION * tolerance, None
        if isinstance(zone, WhitenedZone):
            # A few survivors are noisier than the fleet. `leading` has no measure of that.
            least = max(least, _NOISES_TO_ALERT * (_noise_at(previous, after.count) or 0.0))
        if isinstance(zone, WhitenedZone) and divergence < _LARGEST_TO_ADD:
            change = zone.change(offset) + (untold.matrix if untold else 0.0)
            values, vectors = leading_directions(change)
            if len(values):
                divergence = abs(values[0])
                moved = StayersChange(values.tolist(), vectors.tolist(), bool(divergence >= least))
            if untold and divergence >= least:
                before = before_change(after, change, self.floors)
        if divergence < least:
            return self._rebuild(collected, previous, "membership", stayers=moved)
        alert = self._alert(collected, divergence, tolerance, before, after)
        alert = alert.replace(stayers_severity=self.comparison.severity(before, after))
        return self._rebuild(collected, previous, "alert", alert, stayers=moved)

    def _alert(
        self,
        collected: Collected,
        divergence: float,
        tolerance: float,
        before: Moments,
        after: Moments,
        change: Matrix | None = None,
    ) -> Alert:
        """`change` is the whitened one, if that is known already."""
        return Alert(
            float(divergence),
            float(tolerance),
            self.comparison.column_shares(before, after)
            if change is None
            else self.comparison.shares_of(change, before, after),
            self.comparison.correlations(before, after),
            [NodeShare(name, share) for name, share in collected.movers.items()],
        )

    def _unresolved(self, total: Vector) -> list[Notice]:
        text = self.check == "covariance" and self.comparison.below_floor(self.moments(total))
        return [Notice(text)] if text else []

    @property
    def floors(self) -> Floor:
        return Floor(self.floor, self.resolution, self.least_spreads)

    def moments(self, packed: Vector) -> Moments:
        return Moments.unpack(packed, len(self.columns))

    def _zone(self, moments: Moments, axis: Vector, tolerance: float) -> Zone:
        if self.check == "leading":
            return LeadingZone(moments, axis, float(tolerance))
        return WhitenedZone(moments, float(tolerance), self.floors)

    def _rebuild(
        self,
        collected: Collected,
        previous: ModelBuilt | None,
        cause: Cause,
        *first: Event,
        stayers: StayersChange | None = None,
    ) -> Ruling:
        total = self.moments(collected.total)
        state = Eigenstate.of(total.covariance, previous.eigenvectors if previous else None)
        noise, tolerance, warnings = self._calibrate(collected, previous, cause)
        model = ModelBuilt(
            cause,
            round(total.count),
            list(self.columns),
            total.mean,
            total.covariance,
            self.floors.of(total),
            state.values,
            state.vectors,
            float(tolerance),
            noise,
            error=collected.error or 0.0,
            transforms=list(self.transforms),
            stayers=stayers,
        )
        packed = np.concatenate((total.pack(), state.vectors[0], [tolerance]))
        return Ruling(packed, (*warnings, *first, model))

    def _calibrate(
        self, collected: Collected, previous: ModelBuilt | None, cause: str
    ) -> tuple[float | None, float, list[Event]]:
        """The noise, the tolerance and any warning. Windows that hold a change measure nothing."""
        noise = None
        if cause != "alert":
            noise = sampling_noise(list(map(self.moments, collected.blocks)), self.floors)
        if noise is None:
            noise = _noise_at(previous, collected.total[0])
        tolerance = self.tolerance or automatic_tolerance(noise)
        if previous:
            tolerance = min(tolerance, previous.tolerance)  # a promise is never loosened
        if previous or self.check != "covariance" or noise is None or noise <= tolerance:
            return noise, tolerance, []
        text = (
            f"two windows of {round(collected.total[0]):,} rows like these differ by about "
            f"{noise:.2g}, more than the tolerance of {tolerance:g}; unless that is a cycle "
            "which the window spans, rebuilds will be frequent: let it fill, or use a longer window"
        )
        return noise, tolerance, [Warned(text, noise=noise)]


def _noise_at(previous: ModelBuilt | None, rows: float) -> float | None:
    """The present model's noise, scaled to another number of rows."""
    if previous is None or previous.noise is None:
        return None
    return float(previous.noise * np.sqrt(previous.rows / rows))
