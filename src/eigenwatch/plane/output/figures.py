"""The paper's Figures 2 to 4, with bootstrap error bars."""

import textwrap
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eigenwatch.plane.fit.analysis import Analysis
from eigenwatch.plane.output.events import CAVEAT

FILES = ("figure2_pc1.png", "figure3_pc1_pc2.png", "figure4_normal.png")
_QUANTITIES = {
    "pc1": ("Variance in PC1 (%)", 100),
    "pc1_pc2": ("Variance in PC1 + PC2 (%)", 100),
    "theta": ("θ (degrees)", 1),
    "phi": ("φ (degrees)", 1),
}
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
_DPI = 130


def draw_figures(folder: Path, analysis: Analysis) -> None:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = _variance(analysis, "pc1"), _variance(analysis, "pc1_pc2"), _normal(analysis)
        for name, figure in zip(FILES, figures, strict=True):
            figure.savefig(folder / name, dpi=_DPI, pil_kwargs={"compress_level": 3})


def _variance(analysis: Analysis, quantity: str) -> Figure:
    figure = _page(analysis, width=7, height=4.8)
    figure.subplots_adjust(left=0.12, right=0.97, top=0.92, bottom=0.22)
    _plot_trend(figure.subplots(), analysis, quantity)
    return figure


def _normal(analysis: Analysis) -> Figure:
    figure = _page(analysis, width=11.5, height=6)
    grid = figure.add_gridspec(2, 2, left=0.07, right=0.96, top=0.94, bottom=0.16, hspace=0.3)
    upper, lower = figure.add_subplot(grid[0, 0]), figure.add_subplot(grid[1, 0])
    _plot_trend(upper, analysis, "theta")
    _plot_trend(lower, analysis, "phi")
    upper.set_xlabel("")
    both = figure.add_subplot(grid[:, 1])
    theta, phi = analysis.trends["theta"], analysis.trends["phi"]
    both.errorbar(phi.values, theta.values, theta.errors, phi.errors, "none", ecolor=_FAINT, lw=0.7)
    dots = both.scatter(phi.values, theta.values, 45, analysis.positions, zorder=3)
    both.set(xlabel=_QUANTITIES["phi"][0], ylabel=_QUANTITIES["theta"][0])
    both.set_title("Direction of the plane's normal in each bin")
    figure.colorbar(dots, label=_position_label(analysis))
    return figure


def _page(analysis: Analysis, width: float, height: float) -> Figure:
    """With a footnote, so that a figure passed on alone still says what it shows."""
    figure = Figure((width, height))
    names = ", ".join(map(_short, analysis.sample.names))
    note = (
        f"{sum(map(len, analysis.members)):,} galaxies in {len(analysis.members)} bins; PCA of "
        f"{'standardized ' * analysis.standardize}{names}. Bars: 1σ, bootstrap. {CAVEAT}"
    )
    figure.text(0.015, 0.015, textwrap.fill(note, int(width * 15)), size=8, color="#555555")
    return figure


def _plot_trend(axes: Axes, analysis: Analysis, quantity: str) -> None:
    label, scale = _QUANTITIES[quantity]
    trend, positions = analysis.trends[quantity], analysis.positions
    values = scale * trend.values
    axes.errorbar(positions, values, scale * trend.errors, fmt="o", color=_INK, ms=4, elinewidth=1)
    axes.set(xlabel=_position_label(analysis), ylabel=label)
    if trend.slope is not None:
        ends = np.array([positions.min(), positions.max()])
        slope = scale * trend.slope
        axes.plot(ends, values.mean() + slope * (ends - positions.mean()), "--", color=_FAINT)
        per = "unit" if analysis.sample.bin_by else "dex"
        axes.set_title(f"Trend {slope:+.3g} per {per}, permutation p = {trend.p_value:.3f}")


def _position_label(analysis: Analysis) -> str:
    if analysis.sample.bin_by:
        return f"Mean {_short(analysis.sample.bin_by)}"
    return "log₁₀ mean density (galaxies per (c/H₀)³)"


def _short(name: str) -> str:
    printable = "".join(filter(str.isprintable, name))
    return printable if len(printable) <= 40 else printable[:39] + "…"
