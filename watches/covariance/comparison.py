"""How two sets of a watch's rows differ: in which columns, and how far, as a log variance ratio."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenwatch.models.arrays import Matrix, Vector, is_positive, lower_inverse, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events import ColumnShare, MovedCorrelation
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.covariance.whitened import FRACTIONS, Floor, WhitenedZone

_LARGEST_LEVEL = 100.0

_TOP_PAIRS = 3


class Ratios(NamedTuple):
    rise: float
    fall: float
    falling: Vector
    """The direction that fell most, scaled so that its variance before was 1."""


def ratios(before: Moments, after: Moments, floor: Vector) -> Ratios:
    was, now = _floored(before, after, floor)
    whiten = lower_inverse(np.asarray(np.linalg.cholesky(was), np.float64))
    values, vectors = np.linalg.eigh(whiten @ now @ whiten.T)
    # Next to a huge rise, the smallest eigenvalue is only rounding.
    values = values.clip(min=max(values[-1] * 1e-12, 1e-300))
    return Ratios(float(np.log(values[-1])), float(-np.log(values[0])), vectors[:, 0] @ whiten)


def exceeds(before: Moments, after: Moments, floor: Vector, level: float) -> bool:
    """Whether either ratio passes `level`. It needs no eigenvalues, and so costs far less."""
    was, now = _floored(before, after, floor)
    factor = np.exp(min(level, _LARGEST_LEVEL))
    return not (is_positive(factor * was - now) and is_positive(factor * now - was))


def log_ratio(before: Moments, after: Moments, floor: Floor) -> float:
    """The largest log variance ratio along any direction, whichever way it went.

    >>> rows = np.array([[-1.0], [1.0]])
    >>> [round(log_ratio(Moments.of(rows), Moments.of(rows * k), Floor()), 1) for k in (2, 0.5)]
    [1.4, 1.4]
    """
    both = ratios(before, after, floor.gauged(before).of(before))
    return max(both.rise, both.fall)


def _floored(before: Moments, after: Moments, floor: Vector) -> tuple[Matrix, Matrix]:
    """A shift of the mean counts as variance about the old mean."""
    shift, diagonal = after.mean - before.mean, np.diag(floor)
    return before.covariance + diagonal, after.covariance + diagonal + shift[:, None] * shift


def correlation(covariance: Matrix) -> Matrix:
    """A constant column correlates with nothing."""
    spread = np.sqrt(covariance.diagonal().clip(min=0))
    spread[spread == 0] = np.inf
    scaled: Matrix = covariance / spread / spread[:, None]
    return scaled.clip(-1, 1)


@dataclass(frozen=True, slots=True)
class Comparison:
    columns: tuple[str, ...]
    floor: Floor
    fixed_tolerance: float | None = None
    """Stands in for the tolerance of a check that has units."""
    logged: tuple[str, ...] = ()
    """The columns whose moments are those of logarithms."""

    def severity(self, before: Moments, after: Moments) -> float:
        return log_ratio(before, after, self.floor)

    def tolerance(self, model: ModelBuilt) -> float:
        """Without units."""
        return self.fixed_tolerance or model.tolerance

    def column_shares(
        self, before: Moments, after: Moments, floor: Floor | None = None
    ) -> list[ColumnShare]:
        zone = WhitenedZone(before, 1.0, floor or self.floor)
        return self.shares_of(zone.change(zone.embed(after.pack())[1:]), before, after)

    def shares_of(self, change: Matrix, before: Moments, after: Moments) -> list[ColumnShare]:
        """The columns' parts in the squared size of the whitened change, the largest first.

        A column takes the change in its mean and variance, and half that in each covariance.
        """
        squares = (change / (np.abs(change).max() or 1.0)) ** 2
        shares = squares[1:].sum(axis=1) + squares[0, 1:]
        shares /= shares.sum() or 1.0
        means = np.array([before.mean, after.mean]).T.tolist()
        spreads = np.sqrt([before.variances, after.variances]).T.tolist()
        columns = map(ColumnShare, self.columns, shares.tolist(), means, spreads)
        return sorted(columns, key=lambda column: -column.share)

    def correlations(self, before: Moments, after: Moments) -> list[MovedCorrelation]:
        """The pairs of columns whose correlation changed most."""
        was, now, width = correlation(before.scatter), correlation(after.scatter), len(self.columns)
        moves, moved = np.where(np.tri(width, dtype=bool), -1, np.abs(now - was)), []
        for _ in range(min(_TOP_PAIRS, triangle_size(width - 1))):
            pair = divmod(int(moves.argmax()), width)
            moves[pair], names = -1, [self.columns[at] for at in pair]
            moved.append(MovedCorrelation(names, [was.item(pair), now.item(pair)]))
        return moved

    def below_floor(self, model: Moments) -> str | None:
        """In words, the columns that agree too closely for the floor, if any do."""
        if not (found := WhitenedZone(model, 1.0, self.floor).below_floor()):
            return None
        ratio, shares = found
        tied = [self.columns[at] for at in np.argsort(-shares)[:4] if shares[at] > shares.max() / 9]
        needed = ratio * self.floor.fraction
        if len(tied) < 2:
            return None  # a column that varies only in its last digits
        advice = "they agree to the last digits, so one of them could be left out"
        if needed >= 10 * FRACTIONS[0]:
            advice = f"--floor {10 ** np.floor(np.log10(needed) - 1):g} would resolve it"
        return (
            f"a combination of {', '.join(tied[:-1])} and {tied[-1]} varies less than the floor "
            f"({self.floor.fraction:g} of their variance), so a change in it is seen only once it "
            f"nears that: {advice}"
        )
