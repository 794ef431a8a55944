"""The paper's Figures 2 to 4, with bootstrap error bars."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eigenwatch.models.arrays import Vector
from eigenwatch.plane.analysis import QUANTITIES, PlaneMeasured

FIGURES = "figure2_pc1.png", "figure3_pc1_pc2.png", "figure4_normal.png"
_STYLE = {
    # Column names are the user's text: a $ or an _ in one is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
}
_INK, _FAINT = "#1f4e79", "#8a8a8a"
_DENSITY = "log₁₀ mean density (galaxies per (c/H₀)³)"


def draw_figures(paths: Sequence[Path], plane: PlaneMeasured) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = _variance(plane, "pc1"), _variance(plane, "pc1_pc2"), _normal(plane)
        for path, figure in zip(paths, figures, strict=True):
            figure.savefig(path, dpi=130, pil_kwargs={"compress_level": 3})


def _variance(plane: PlaneMeasured, quantity: str) -> Figure:
    figure = _page(plane, width=7, height=4.8)
    figure.subplots_adjust(left=0.12, right=0.97, top=0.92, bottom=0.22)
    _plot_trend(figure.subplots(), plane, quantity)
    return figure


def _normal(plane: PlaneMeasured) -> Figure:
    figure = _page(plane, width=11.5, height=6)
    figure.subplots_adjust(left=0.07, right=0.96, top=0.94, bottom=0.16, hspace=0.3)
    upper, both, lower = figure.subplot_mosaic("ub;lb").values()
    positions, theta, theta_errors = _plot_trend(upper, plane, "theta")
    _, phi, phi_errors = _plot_trend(lower, plane, "phi")
    upper.set_xlabel("")
    both.errorbar(phi, theta, theta_errors, phi_errors, "none", ecolor=_FAINT, lw=0.7)
    both.set(xlabel=lower.get_ylabel(), ylabel=upper.get_ylabel())
    both.set_title("Direction of the plane's normal in each bin")
    figure.colorbar(both.scatter(phi, theta, 45, positions, zorder=3), label=lower.get_xlabel())
    return figure


def _page(plane: PlaneMeasured, width: float, height: float) -> Figure:
    """With a footnote, so that a figure passed on alone still says what it shows."""
    figure, names = Figure((width, height)), ", ".join(map(_short, plane.columns))
    note = (
        f"{plane.galaxies:,} galaxies in {len(plane.bins)} bins; PCA of "
        f"{'standardized ' * plane.standardized}{names}. Bars: 1σ, bootstrap. {plane.caveat}"
    )
    figure.text(0.015, 0.015, textwrap.fill(note, int(width * 15)), size=8, color="#555555")
    return figure


def _plot_trend(axes: Axes, plane: PlaneMeasured, quantity: str) -> tuple[Vector, Vector, Vector]:
    """Returns the bins' positions, values and errors."""
    (_, label, scale), trend = QUANTITIES[quantity], plane.trends[quantity]
    positions = np.array([each.mean if plane.bin_by else each.log_density for each in plane.bins])
    values, errors = np.transpose([each.measured(quantity) for each in plane.bins])
    axes.errorbar(positions, values, errors, fmt="o", color=_INK, ms=4, elinewidth=1)
    axes.set(xlabel=f"Mean {_short(plane.bin_by)}" if plane.bin_by else _DENSITY, ylabel=label)
    if trend.slope is not None:
        ends, slope = positions[[0, -1]], scale * trend.slope
        axes.plot(ends, values.mean() + slope * (ends - positions.mean()), "--", color=_FAINT)
        per = "unit" if plane.bin_by else "dex"
        axes.set_title(f"Trend {slope:+.3g} per {per}, permutation p = {trend.p_value:.3f}")
    return positions, values, errors


def _short(name: str) -> str:
    printable = "".join(filter(str.isprintable, name))
    return printable if len(printable) <= 40 else printable[:39] + "…"
