"""How two sets of a watch's rows differ: by how much, and in which columns."""

from dataclasses import dataclass

import numpy as np

from eigenwatch.models.moments import Moments
from eigenwatch.protocol.events.answers import ColumnShare, MovedCorrelation
from eigenwatch.watches.covariance.events import ModelBuilt
from eigenwatch.watches.covariance.maths.attribution import column_shares, moved_correlations
from eigenwatch.watches.covariance.maths.floor import FRACTIONS, Floor
from eigenwatch.watches.covariance.maths.severity import log_ratio
from eigenwatch.watches.covariance.maths.whitened import WhitenedZone


@dataclass(frozen=True, slots=True)
class Comparison:
    columns: tuple[str, ...]
    floor: Floor
    fixed_tolerance: float | None = None
    """Stands in for the tolerance of a check that has units."""
    sensitivity: float = 1.0
    """How readily hosts page."""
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
        """The one most to blame comes first."""
        zone = WhitenedZone(before, 1.0, floor or self.floor)
        shares = column_shares(zone.change(zone.embed(after.pack())[1:] / after.count))
        means = np.array([before.mean, after.mean])
        spreads = np.sqrt([before.variances, after.variances])
        return [
            ColumnShare(
                self.columns[at], float(shares[at]), means[:, at].tolist(), spreads[:, at].tolist()
            )
            for at in np.argsort(-shares, kind="stable")
        ]

    def correlations(self, before: Moments, after: Moments) -> list[MovedCorrelation]:
        return [
            MovedCorrelation([self.columns[first], self.columns[second]], [was, now])
            for first, second, was, now in moved_correlations(before.covariance, after.covariance)
        ]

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
