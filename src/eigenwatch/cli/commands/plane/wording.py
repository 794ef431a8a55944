"""The events of `eigenwatch plane`, for programs or for people."""

import json
import sys
from collections.abc import Iterator

from eigenwatch.plane.analysis import QUANTITIES, BinResult, PlaneMeasured
from eigenwatch.plane.epochs import BinsStreamed
from eigenwatch.plane.resampling import PERMUTATIONS
from eigenwatch.plane.sample import REASONS
from eigenwatch.protocol.events import to_json
from eigenwatch.system.phrases import counted

_FIT = "a", "b", "c", "scatter"


def show(event: PlaneMeasured | BinsStreamed, as_json: bool) -> None:
    for warning in event.warnings if isinstance(event, PlaneMeasured) else ():
        print(f"Warning: {warning}.", file=sys.stderr)
    if as_json:
        print(json.dumps(to_json(event)), flush=True)
    else:
        lines = _plane(event) if isinstance(event, PlaneMeasured) else _stream(event)
        print(*lines, sep="\n", flush=True)


def _plane(event: PlaneMeasured) -> Iterator[str]:
    yield f"{event.rows:>9,} rows"
    for reason, count in event.dropped.items():
        yield f"{-count:>9,} {REASONS[reason]}"
    yield f"{event.galaxies:>9,} galaxies binned by {event.bin_by or 'density'}"
    if event.photometric_redshifts:
        yield f"{event.photometric_redshifts:>9,} of those fitted have a photometric redshift"

    radius, sigma, brightness = event.columns
    yield f"\nThe plane of {event.fitted:,} galaxies: {radius} = a {sigma} + b {brightness} + c"
    fits = [
        [method, *(_measured(fit[name], fit.get(f"{name}_error"), 3) for name in _FIT)]
        for method, fit in event.fits.items()
    ]
    yield from _table(["fit", *_FIT], fits)
    scaled = "standardized" if event.standardized else "unscaled"
    yield f"\nPrincipal components of the {scaled} variables (± is 1σ, by bootstrap)"
    position = f"mean {event.bin_by}" if event.bin_by else "log density"
    header = ["bin", "count", position, "median z", *(each[0] for each in QUANTITIES.values())]
    yield from _table(header, [_bin(n, each) for n, each in enumerate(event.bins, 1)])
    yield from _trends(event)
    yield f"\n{event.caveat}"
    if event.standardized:
        yield "Standardized, θ and φ also move when a spread changes and the plane itself does not."
    if event.files:
        yield "\nWrote " + "\n      ".join(event.files)


def _bin(number: int, each: BinResult) -> list[str]:
    return [
        str(number),
        f"{each.count:,}",
        f"{each.mean:.4g}" if each.mean is not None else f"{each.log_density:.2f}",
        "-" if each.median_redshift is None else f"{each.median_redshift:.4f}",
        *(_measured(*each.measured(name), 2 if "pc" in name else 1) for name in QUANTITIES),
    ]


def _trends(event: PlaneMeasured) -> Iterator[str]:
    if len(event.bins) > 1:
        per = f"unit of {event.bin_by}" if event.bin_by else "dex of density"
        yield f"\nTrends per {per} (two-sided p, from {PERMUTATIONS} permutations)"
        rows = [
            [label, f"{scale * trend.slope:+.3g}", f"{trend.p_value:.3f}"]
            for name, (label, _, scale) in QUANTITIES.items()
            if (trend := event.trends[name]).slope is not None
        ]
        yield from _table(["", "slope", "p"], rows)


def _stream(event: BinsStreamed) -> Iterator[str]:
    yield (
        f"\nThe bins as epochs, through {event.nodes:,} "
        f"{'simulated nodes' if event.simulated else 'node processes'} "
        f"({event.strategy}, {event.check} check, tolerance {event.tolerance:g})\n"
        "The cluster's model at the end of each epoch, against the central one"
    )
    yield from _table(
        ["bin", "rebuilds", "divergence", "PC1 error", "normal error°", "PC1+2 %", "central %"],
        [
            [
                str(each.bin),
                str(each.alerts),
                f"{each.divergence:.3f}",
                f"{each.eigenvector_error:.4f}",
                f"{each.normal_error_degrees:.2f}",
                *(f"{100 * sum(side[:2]):.2f}" for side in (each.variance, each.central_variance)),
            ]
            for each in event.bins
        ],
    )
    yield (
        f"{event.rows:,} rows took {event.messages:,} messages ({event.bytes:,} bytes) "
        f"and {counted(event.collections, 'collection')}."
    )


def _measured(value: float | None, error: float | None, places: int) -> str:
    if value is None:
        return "-"
    return f"{value:.{places}f}" + ("" if error is None else f" ±{error:.{places}f}")


def _table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        yield "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
