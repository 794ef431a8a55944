"""The Fundamental Plane in bins of equal count, with error bars and a test of each trend."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenwatch.models.arrays import Matrix, Vector
from eigenwatch.models.moments import Moments
from eigenwatch.plane.fit import resampling
from eigenwatch.plane.fit.components import SLOPES, Components, PlaneFit, degeneracy
from eigenwatch.plane.sample.galaxies import GalaxySample
from eigenwatch.system.errors import InputError

MOST_BINS = 200
FEWEST_PER_BIN = 10
_TIE_FRACTION = 0.1
"""Equal values that a bin's edge divides are worth a warning once they fill this much of a bin."""


@dataclass(frozen=True, slots=True)
class Trend:
    """One quantity across the bins."""

    values: Vector
    errors: Vector
    slope: float | None
    p_value: float | None


@dataclass(frozen=True, slots=True)
class Analysis:
    sample: GalaxySample
    standardize: bool
    fits: dict[str, PlaneFit]
    """Of the whole sample, which needs no density and so includes the boundary."""
    members: list[NDArray[np.intp]]
    """Each bin's rows of the catalogue."""
    positions: Vector
    """The log of each bin's mean density, or its mean of the column that replaces density."""
    components: Components
    bin_fits: list[dict[str, PlaneFit]]
    trends: dict[str, Trend]
    warnings: list[str]


def check_bins(bins: int) -> None:
    if not 1 <= bins <= MOST_BINS:
        raise InputError(f"--bins must be 1 to {MOST_BINS}, not {bins}")


def analyse(sample: GalaxySample, bins: int, standardize: bool, seed: int) -> Analysis:
    random = np.random.default_rng(seed)
    members = _equal_count_bins(sample, bins)
    selected = sample.variables[sample.selected]
    whole = _moments(selected, sample.names, "the sample")
    whole_redrawn = resampling.bootstrap(resampling.deal([selected], random), random)[:, 0]
    groups = [sample.variables[rows] for rows in members]
    moments = [_moments(rows, sample.names, f"bin {n}") for n, rows in enumerate(groups, 1)]
    packets = resampling.deal(groups, random)
    redrawn = resampling.bootstrap(packets, random)

    means = np.array([sample.key[rows].mean() for rows in members])
    positions = means if sample.bin_by else np.log10(means)
    overall = Components.of(whole.covariance, standardize)
    covariances = np.array([each.covariance for each in moments])
    components = Components.of(covariances, standardize, overall.normal)
    trends = _trends(
        positions,
        components,
        Components.of(redrawn, standardize, components.normal),
        Components.of(resampling.permute(packets, random), standardize, overall.normal),
        float(overall.phi),
    )
    fits = _fits(whole, whole_redrawn)
    bin_fits = [_fits(each, redrawn[:, n]) for n, each in enumerate(moments)]
    warnings = sample.warnings + _divided_ties(sample, members)
    return Analysis(
        sample, standardize, fits, members, positions, components, bin_fits, trends, warnings
    )


def _equal_count_bins(sample: GalaxySample, bins: int) -> list[NDArray[np.intp]]:
    rows = np.flatnonzero(sample.selected & np.isfinite(sample.key))
    if len(rows) < bins * FEWEST_PER_BIN:
        advice = f"; try --bins {len(rows) // FEWEST_PER_BIN}" * (len(rows) >= FEWEST_PER_BIN)
        raise InputError(
            f"{len(rows):,} galaxies are too few for --bins {bins}, at {FEWEST_PER_BIN} or more "
            f"to a bin ({sample.account()}){advice}"
        )
    if bins > 1 and not np.ptp(sample.key[rows]):
        raise InputError(
            f"every galaxy has the same {sample.bin_by or 'density'}, so no bin differs"
        )
    # A catalogue is sorted by something, so its order must not decide between equal values.
    rows = np.random.default_rng(0).permutation(rows)
    return np.array_split(rows[np.argsort(sample.key[rows], kind="stable")], bins)


def _divided_ties(sample: GalaxySample, members: list[NDArray[np.intp]]) -> list[str]:
    keys = sample.key[np.concatenate(members)]
    edges = np.cumsum([len(rows) for rows in members[:-1]], dtype=np.intp)
    ties = [(int((keys == keys[at]).sum()), keys[at]) for at in edges if keys[at] == keys[at - 1]]
    count, value = max(ties, default=(0, 0.0))
    if count < max(FEWEST_PER_BIN, _TIE_FRACTION * len(members[0])):
        return []
    return [
        f"{count:,} galaxies have {sample.bin_by or 'density'} = {value:g} and were dealt between "
        "bins at random; if that value means 'missing', leave them out with --where"
    ]


def _moments(rows: Matrix, names: tuple[str, ...], where: str) -> Moments:
    moments = Moments.of(rows)
    if cause := degeneracy(moments.covariance, names):
        raise InputError(f"{where} defines no plane: {cause}")
    return moments


def _fits(moments: Moments, redrawn: Matrix) -> dict[str, PlaneFit]:
    return {method: PlaneFit.of(method, moments, redrawn) for method in SLOPES}


def _trends(
    positions: Vector, observed: Components, redrawn: Components, permuted: Components, phi: float
) -> dict[str, Trend]:
    values, errors, chance = (_quantities(each, phi) for each in (observed, redrawn, permuted))
    return {
        name: Trend(
            values[name],
            errors[name].std(axis=0, ddof=1),
            *(
                resampling.trend(positions, values[name], chance[name])
                if np.ptp(positions)
                else (None, None)
            ),
        )
        for name in values
    }


def _quantities(components: Components, central_phi: float) -> dict[str, Vector]:
    """What the paper plots in its Figures 2 to 4."""
    return {
        "pc1": components.variance[..., 0],
        "pc1_pc2": components.variance[..., :2].sum(axis=-1),
        "theta": components.theta,
        # The cut of the azimuth goes opposite the sample's own, where no bin is likely to cross it.
        "phi": (components.phi - central_phi + 180) % 360 - 180 + central_phi,
    }
