"""What users wait for, through every interface: at a usual size, at ten times that, and a baseline.

A row is a function of a `Bench`. It generates its input at `bench.scale` times the usual size,
and returns its time and its baselines, which are jobs. The fastest of these is shown.
"""

import re

from results import Results

from waits import commands, fleet, library, maps
from waits.bench import ROWS, Bench

HEADER = "Milliseconds", "Input", "Usual", "Tenfold", "Baseline"
TENFOLD = 10


def _ms(seconds: float) -> str:
    return f"{float(f'{1e3 * seconds:.2g}'):,g}"


def measure(earlier: Results | None = None, only: str = "", processor: bool = False) -> Results:
    """Rows whose titles do not match `only` keep their `earlier` figures."""
    found = {cells[0]: cells for cells in (earlier.rows if earlier else ())}
    order = []
    for group in (commands, library, fleet, maps):
        order += (rows := [row for row in ROWS if row.run.__module__ == group.__name__])
        chosen = [row for row in rows if re.search(only, row.title.replace("`", ""))]
        with Bench(1, processor) as bench:
            usual_s = [row.run(bench)[0] for row in chosen]
        with Bench(TENFOLD, processor) as bench:
            for row, small_s in zip(chosen, usual_s, strict=True):
                large_s, *baselines = row.run(bench)
                baseline = f"{_ms(min(map(bench.time, baselines)))}, {row.baseline}"
                found[row.title] = row.title, row.size, _ms(small_s), _ms(large_s), baseline
                print(*found[row.title], sep=" | ", flush=True)
    return Results(HEADER, [found[row.title] for row in order if row.title in found])
