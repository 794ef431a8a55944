"""`eigenwatch plane` on as many generated galaxies as the paper had, against Delaunay alone.

    python benchmarks/papers/plane.py

The command is timed whole, from the start of Python to its exit, on a CSV file. The baseline is
the one call scipy.spatial.Delaunay(points) on the same positions, with nothing around it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.plane.geometry import directions, distance

MOST_RATIO = 1.5
MOST_GB = 1.5
_GALAXIES_PER_GROUP = 40


def generate(path: Path, count: int) -> np.ndarray:
    """A quarter of the sky, with half of the galaxies in groups. Returns their positions."""
    random = np.random.default_rng(0)
    ra, dec = random.uniform(90, 270, count), np.degrees(np.arcsin(random.uniform(0, 0.99, count)))
    places = np.column_stack((ra, dec, 0.01 + 0.28 * random.beta(2.5, 4, count)))
    members = count // 2
    centres = random.integers(members, members + members // _GALAXIES_PER_GROUP, members)
    places[:members] = places[centres] + random.normal(size=(members, 3)) * [0.3, 0.3, 0.001]
    places = random.permutation(places).round(7)
    header = ",".join(("ra", "dec", "z", *COLUMNS))
    rows = np.hstack((places, galaxies(random, count)))
    np.savetxt(path, rows, "%.7f", ",", header=header, comments="")
    return directions(places[:, 0], places[:, 1]) * distance(places[:, 2])[:, None]


def time_delaunay(points: np.ndarray) -> tuple[float, float]:
    """Seconds on the clock and on the processor."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    Delaunay(points)
    return time.perf_counter() - wall_s, time.process_time() - cpu_s


def time_command(catalogue: Path, count: int, *options: str) -> tuple[float, float, float]:
    """The same, and the peak memory in GB."""
    columns = ["--ra=ra", "--dec=dec", "--redshift=z", f"--columns={','.join(COLUMNS)}"]
    command = [sys.executable, "-m", "eigenwatch", "plane", catalogue, *columns, "--json", *options]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start_s
    if status or json.loads(output)["galaxies"] < 0.9 * count:
        sys.exit("the command did not bin the galaxies")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--galaxies", type=int, default=155_650)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        catalogue = Path(folder, "generated.csv")
        points = generate(catalogue, options.galaxies)
        cases = {"analysis": [], "with --out": [f"--out={folder}/out"]}
        baseline, runs = [], {name: [] for name in cases}
        for _ in range(options.rounds):
            baseline.append(time_delaunay(points))
            for name, extra in cases.items():
                runs[name].append(time_command(catalogue, options.galaxies, *extra))

    base_wall_s, base_cpu_s = map(statistics.median, zip(*baseline, strict=True))
    print(f"{options.galaxies:,} generated galaxies, median of {options.rounds} rounds")
    print(f"{'Delaunay':12}{base_wall_s:6.2f} s       {base_cpu_s:6.2f} s of CPU")
    missed = False
    for name, measured in runs.items():
        wall_s, cpu_s, peak_gb = map(statistics.median, zip(*measured, strict=True))
        met = wall_s <= MOST_RATIO * base_wall_s and peak_gb < MOST_GB
        missed |= not met
        print(
            f"{name:12}{wall_s:6.2f} s {wall_s / base_wall_s:.2f}x {cpu_s:6.2f} s of CPU "
            f"{cpu_s / base_cpu_s:.2f}x  {peak_gb:.2f} GB  {'met' if met else 'MISSED'}"
        )
    print(f"Target: at most {MOST_RATIO}x on the clock, and under {MOST_GB} GB")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
