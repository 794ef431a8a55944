"""The events `plane` and `stream`. A figure that is not known is None."""

import dataclasses
import math

import numpy as np
from msgspec import Struct

from eigenwatch.plane.fit.analysis import Analysis
from eigenwatch.plane.fit.components import PlaneFit
from eigenwatch.protocol.events import Event

CAVEAT = "Selection effects and measurement errors are not corrected."

Fits = dict[str, dict[str, float | None]]
"""The fields of each method's `PlaneFit`."""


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


class TrendResult(Struct, frozen=True):
    slope: float | None
    p_value: float | None


class PlaneMeasured(Event, tag="plane", frozen=True):
    rows: int
    dropped: dict[str, int]
    fitted: int
    galaxies: int
    photometric_redshifts: int
    columns: list[str]
    bin_by: str | None
    standardized: bool
    fits: Fits
    bins: list[BinResult]
    trends: dict[str, TrendResult]
    warnings: list[str]
    caveat: str
    files: list[str] | None = None


class EpochResult(Struct, frozen=True):
    """A cluster's model at the end of one bin's epoch, against a PCA of all its galaxies."""

    bin: int
    galaxies: int
    alerts: int
    divergence: float
    eigenvector_error: float
    normal_error_degrees: float
    variance: list[float]
    central_variance: list[float]


class BinsStreamed(Event, tag="stream", frozen=True):
    nodes: int
    simulated: bool
    strategy: str
    check: str
    tolerance: float
    window: int
    bins: list[EpochResult]
    rows: int
    collections: int
    messages: int
    bytes: int


def plane_event(analysis: Analysis) -> PlaneMeasured:
    sample = analysis.sample
    return PlaneMeasured(
        rows=len(sample.key),
        dropped={reason: int(mask.sum()) for reason, mask in sample.dropped.items()},
        fitted=int(sample.selected.sum()),
        galaxies=sum(map(len, analysis.members)),
        photometric_redshifts=int((sample.photometric & sample.selected).sum()),
        columns=list(sample.names),
        bin_by=sample.bin_by,
        standardized=analysis.standardize,
        fits=_fits(analysis.fits),
        bins=[_bin(analysis, index) for index in range(len(analysis.members))],
        trends={name: TrendResult(t.slope, t.p_value) for name, t in analysis.trends.items()},
        warnings=analysis.warnings,
        caveat=CAVEAT,
    )


def _bin(analysis: Analysis, index: int) -> BinResult:
    sample, rows = analysis.sample, analysis.members[index]
    position = float(analysis.positions[index])
    return BinResult(
        count=len(rows),
        log_density=None if sample.bin_by else position,
        mean=position if sample.bin_by else None,
        median_redshift=_known(np.median(sample.redshift[rows])),
        variance=analysis.components.variance[index].tolist(),
        normal=analysis.components.normal[index].tolist(),
        theta=float(analysis.trends["theta"].values[index]),
        phi=float(analysis.trends["phi"].values[index]),
        errors={name: float(trend.errors[index]) for name, trend in analysis.trends.items()},
        fits=_fits(analysis.bin_fits[index]),
    )


def _fits(fits: dict[str, PlaneFit]) -> Fits:
    return {
        method: {name: _known(value) for name, value in dataclasses.asdict(fit).items()}
        for method, fit in fits.items()
    }


def _known(value: float | np.floating) -> float | None:
    return float(value) if math.isfinite(value) else None
