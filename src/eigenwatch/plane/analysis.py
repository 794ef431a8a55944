"""The Fundamental Plane in bins of equal count, with error bars and a test of each trend."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from eigenwatch.plane import resampling
from eigenwatch.plane.components import Components, Fits, known, plane_fits, plane_moments
from eigenwatch.plane.sample import Sample
from eigenwatch.protocol.events import Event
from eigenwatch.system.errors import InputError

FEWEST_PER_BIN = 10
QUANTITIES = {
    "pc1": ("PC1 %", "Variance in PC1 (%)", 100),
    "pc1_pc2": ("PC1+2 %", "Variance in PC1 + PC2 (%)", 100),
    "theta": ("θ°", "θ (degrees)", 1),
    "phi": ("φ°", "φ (degrees)", 1),
}
"""What the paper plots in its Figures 2 to 4: each one's short and long label, and their scale."""
_TIE_FRACTION = 0.1
"""Equal values that a bin's edge divides are worth a warning once they fill this much of a bin."""

Members = list[NDArray[np.intp]]
"""Each bin's rows of the catalogue."""


class BinResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    count: int
    log_density: float | None = None
    mean: float | None = None
    """Of the column that takes the place of density."""
    median_redshift: float | None
    variance: list[float]
    normal: list[float]
    theta: float
    phi: float
    errors: dict[str, float]
    fits: Fits

    def measured(self, name: str) -> tuple[float, float]:
        """One of the QUANTITIES and its error, at the scale of its labels."""
        values = {"pc1": self.variance[0], "pc1_pc2": sum(self.variance[:2])}
        values |= {"theta": self.theta, "phi": self.phi}
        return QUANTITIES[name][2] * values[name], QUANTITIES[name][2] * self.errors[name]


class Trend(Struct, frozen=True):
    slope: float | None
    p_value: float | None


class PlaneMeasured(Event, tag="plane", frozen=True):
    """A figure that is not known is None."""

    rows: int
    dropped: dict[str, int]
    fitted: int
    galaxies: int
    photometric_redshifts: int
    columns: list[str]
    bin_by: str | None
    standardized: bool
    fits: Fits
    """Of the whole sample, which needs no density and so includes the boundary."""
    bins: list[BinResult]
    trends: dict[str, Trend]
    warnings: list[str]
    caveat: str
    files: list[str] | None = None


def analyse(sample: Sample, members: Members, standardize: bool, seed: int) -> PlaneMeasured:
    random, fitted = np.random.default_rng(seed), sample.fitted()
    whole = plane_moments(galaxies := sample.variables[fitted], sample.names, "the sample")
    whole_redrawn = resampling.bootstrap(resampling.deal([galaxies], random), random)
    groups = [sample.variables[rows] for rows in members]
    moments = [plane_moments(rows, sample.names, f"bin {n}") for n, rows in enumerate(groups, 1)]
    packets = resampling.deal(groups, random)
    redrawn, permuted = resampling.bootstrap(packets, random), resampling.permute(packets, random)

    overall = Components.of(whole.covariance, standardize)
    found = Components.of(np.array([m.covariance for m in moments]), standardize, overall.normal)
    # The cut of the azimuth goes opposite the sample's own, where no bin is likely to cross it.
    values = found.quantities(azimuth := float(overall.quantities()["phi"]))
    spread = Components.of(redrawn, standardize, found.normal).quantities(azimuth)
    chance = Components.of(permuted, standardize, overall.normal).quantities(azimuth)
    means = np.array([sample.key[rows].mean() for rows in members])
    positions = means if sample.bin_by else np.log10(means)
    bins = [
        BinResult(
            count=len(rows),
            log_density=None if sample.bin_by else float(positions[n]),
            mean=float(positions[n]) if sample.bin_by else None,
            median_redshift=known(np.median(sample.redshift[rows])),
            variance=found.variance[n].tolist(),
            normal=found.normal[n].tolist(),
            theta=float(values["theta"][n]),
            phi=float(values["phi"][n]),
            errors={name: float(draws[:, n].std(ddof=1)) for name, draws in spread.items()},
            fits=plane_fits(moments[n], redrawn[:, n]),
        )
        for n, rows in enumerate(members)
    ]
    return PlaneMeasured(
        rows=len(fitted),
        dropped=sample.dropped(),
        fitted=int(fitted.sum()),
        galaxies=sum(map(len, members)),
        photometric_redshifts=int(sample.photometric[fitted].sum()),
        columns=list(sample.names),
        bin_by=sample.bin_by,
        standardized=standardize,
        fits=plane_fits(whole, whole_redrawn[:, 0]),
        bins=bins,
        trends={n: Trend(*resampling.trend(positions, values[n], chance[n])) for n in values},
        warnings=sample.catalogue.warnings + _divided_ties(sample, members),
        caveat="Selection effects and measurement errors are not corrected.",
    )


def equal_count_bins(sample: Sample, bins: int) -> Members:
    rows = np.flatnonzero(sample.fitted() & np.isfinite(sample.key))
    if len(rows) < bins * FEWEST_PER_BIN:
        advice = f"; try --bins {len(rows) // FEWEST_PER_BIN}" * (len(rows) >= FEWEST_PER_BIN)
        raise InputError(
            f"{len(rows):,} galaxies are too few for --bins {bins}, at {FEWEST_PER_BIN} or more "
            f"to a bin ({sample.account()}){advice}"
        )
    if bins > 1 and not np.ptp(sample.key[rows]):
        raise InputError(f"every galaxy has the same {sample.key_name}, so no bin differs")
    # A catalogue is sorted by something, so its order must not decide between equal values.
    rows = np.random.default_rng(0).permutation(rows)
    return np.array_split(rows[np.argsort(sample.key[rows], kind="stable")], bins)


def _divided_ties(sample: Sample, members: Members) -> list[str]:
    keys = sample.key[np.concatenate(members)]
    edges = np.cumsum([len(rows) for rows in members[:-1]], dtype=np.intp)
    ties = [(int((keys == keys[at]).sum()), keys[at]) for at in edges if keys[at] == keys[at - 1]]
    count, value = max(ties, default=(0, 0.0))
    if count < max(FEWEST_PER_BIN, _TIE_FRACTION * len(members[0])):
        return []
    return [
        f"{count:,} galaxies have {sample.key_name} = {value:g} and were dealt between "
        "bins at random; if that value means 'missing', leave them out with --where"
    ]
