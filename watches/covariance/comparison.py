"""How two sets of a watch's rows differ: by how much, and in which columns."""

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.arrays import Matrix, triangle_size
from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events import ColumnShare, MovedCorrelation
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.covariance.maths.floor import FRACTIONS, Floor
from eigenwatch.watches.covariance.maths.severity import log_ratio
from eigenwatch.watches.covariance.maths.whitened import WhitenedZone

_TOP_PAIRS = 3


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
