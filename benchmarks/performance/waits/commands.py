"""Commands, each from the start of Python to its exit. So are their baselines, but for Delaunay."""

from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay

from eigenwatch.plane.galaxy_stream import COLUMNS, galaxies
from eigenwatch.plane.geometry import directions, distance
from waits import inputs
from waits.bench import eigenwatch, empty_tab, python, row, shared, visit

WEEK_ROWS = 7 * inputs.DAY_ROWS
DRIFT = "--drift=*", "--baseline=reference.parquet", "--window=1000"
RATIO = "--ratio=failed,served", "--threshold=0.03", "--window=1000"
_GALAXIES_PER_GROUP = 40


def read(*files):
    return python(f"import pyarrow.parquet as pq; [pq.ParquetFile(f).read() for f in {files}]")


@row("`--help`", "", "Python")
def show_help(bench):
    return bench.time(eigenwatch("--help")), python("")


@shared
def backtest(bench, command, hosts, rows):
    inputs.fleet_metrics(hosts, rows).to_parquet(file := f"{command}-{hosts}-{rows}.parquet")
    job = eigenwatch(command, file, "--by=host", "--time=time", "--out", Path(file).stem)
    return bench.time(job), read(file)


@row("`simulate`, covariance", "4 hosts", "reading")
def many_hosts(bench):
    return backtest(bench, "simulate", 4 * bench.scale, WEEK_ROWS)


@row("`simulate`, longer", "7 days", "reading")
def many_weeks(bench):
    return backtest(bench, "simulate", 4, WEEK_ROWS * bench.scale)


@row("Report page", "4 hosts", "tab")
def report(bench):
    backtest(bench, "simulate", hosts := 4 * bench.scale, WEEK_ROWS)
    url = Path(f"simulate-{hosts}-{WEEK_ROWS}", "report.html").absolute().as_uri()
    return bench.time(visit(bench, url, "#map")), empty_tab(bench)


@row("`run`, covariance", "1 day", "reading")
def run_days(bench):
    return backtest(bench, "run", 4, inputs.DAY_ROWS * bench.scale)


@shared
def requests(bench):
    inputs.requests(5_000, seed=1).to_parquet("reference.parquet")
    inputs.requests(10_000 * bench.scale, change=True).to_parquet("requests.parquet")
    return "requests.parquet"


def _replay(command, title, watch):
    @row(f"`{command}`, {title}", "10,000 rows", "reading")
    def replay(bench):
        job = eigenwatch(command, requests(bench), "--nodes=4", *watch, "--out=report")
        return bench.time(job), read(requests(bench))


for _command in ("simulate", "run"):
    _replay(_command, "drift", DRIFT)
    _replay(_command, "threshold", RATIO)


@row("`compare`", "100,000 rows", "reading")
def compare(bench):
    for seed, file in enumerate(files := ("before.parquet", "after.parquet")):
        inputs.requests(100_000 * bench.scale, seed).to_parquet(file)
    return bench.time(eigenwatch("compare", *files, "--out=compared.html")), read(*files)


@row("`plane`", "15,565 galaxies", "Delaunay")
def plane(bench):
    """Tenfold is the paper's size. A quarter of the sky, with half of the galaxies in groups."""
    random, count = np.random.default_rng(0), 15_565 * bench.scale
    ra, dec = random.uniform(90, 270, count), np.degrees(np.arcsin(random.uniform(0, 0.99, count)))
    places = np.column_stack((ra, dec, 0.01 + 0.28 * random.beta(2.5, 4, count)))
    members = count // 2
    centres = random.integers(members, members + members // _GALAXIES_PER_GROUP, members)
    places[:members] = places[centres] + random.normal(size=(members, 3)) * [0.3, 0.3, 0.001]
    places = random.permutation(places).round(7)
    rows, header = np.hstack((places, galaxies(random, count))), f"ra,dec,z,{','.join(COLUMNS)}"
    np.savetxt("sky.csv", rows, "%.7f", ",", header=header, comments="")
    points = directions(places[:, 0], places[:, 1]) * distance(places[:, 2])[:, None]
    columns = "--ra=ra", "--dec=dec", "--redshift=z", f"--columns={','.join(COLUMNS)}"
    job = eigenwatch("plane", "sky.csv", *columns, "--out=plane")
    return bench.time(job), lambda: Delaunay(points)
